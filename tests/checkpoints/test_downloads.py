import hashlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from flash_elmo import Elmo, load
from flash_elmo.checkpoints import published, sources
from flash_elmo.checkpoints.downloads import path_of
from tests.checkpoints.files import assert_same_model, write_folder, write_zip
from tests.helpers import DATA, assert_identical


@pytest.fixture
def files(odd):
    return {path.name: path.read_bytes() for path in odd}


@pytest.fixture
def urls(server, files):
    return tuple(server.offer(f"/{name}", body) for name, body in files.items())


def cached(folder):
    """Without the hash that starts each name."""
    return sorted(path.name.partition("-")[2] for path in folder.iterdir())


def test_elmo_takes_urls_and_downloads_each_once(server, urls, odd, capsys):
    for _ in range(2):
        assert_identical(Elmo(*urls, 1).state_dict(), Elmo(*odd, 1).state_dict())
    assert server.requests == ["/options.json", "/weights.hdf5"]
    assert "100%" in capsys.readouterr().err


def test_pairs(urls, odd):
    for pair in (urls, ",".join(urls), f"{odd[0]},{urls[1]}", f"{urls[0]},{odd[1]}"):
        assert_same_model(pair, odd)


@pytest.mark.parametrize("path", ["/20/225.zip", "/get?id=1,2", "/a%2F..%2Fb/", "/" + "x" * 300])
def test_zip(server, files, odd, tmp_path, download_cache, path):
    assert_same_model(server.offer(path, write_zip(tmp_path / "m", files).read_bytes()), odd)
    assert len(cached(download_cache)) == 1


def test_files_of_one_name_stay_apart(server, urls, odd):
    load(urls)
    with pytest.raises(ValueError, match='has no "char_cnn'):
        load((server.offer("/other/options.json", b"{}"), odd[1]))


def test_published_name(server, urls, odd, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(published.MODELS, "5.5B", urls)
    assert_same_model("5.5b", odd)
    assert len(server.requests) == 2


def test_mirrors_are_tried_in_order_and_the_good_one_is_remembered(
    server, files, odd, monkeypatch, tmp_path
):
    good = server.offer("/good.zip", write_zip(tmp_path / "m", files).read_bytes())
    mirrors = server.offer("/login.zip", b"<html>"), good, server.url("/unused.zip")
    monkeypatch.setitem(published.MODELS, "seqvec", (server.url("/o.json"), server.url("/w.hdf5")))
    monkeypatch.setitem(published.MIRRORS, "seqvec", mirrors)
    with pytest.warns(UserWarning, match="Trying another copy") as said:
        assert_same_model("SeqVec", odd)
    assert_same_model("seqvec", odd)
    assert server.requests == ["/o.json", "/login.zip", "/good.zip"] and len(said) == 2


def sums_of(files):
    return [published.Checksum("md5", hashlib.md5(body).hexdigest()) for body in files.values()]


def test_a_download_must_have_its_published_sum(
    server, urls, files, odd, monkeypatch, download_cache
):
    sound = files["weights.hdf5"]
    server.offer("/weights.hdf5", sound[:-100] + bytes(100))
    load(urls)  # as a release that checked nothing left it
    monkeypatch.setattr(published, "SUMS", dict(zip(urls, sums_of(files), strict=True)))
    for _ in range(2):
        with pytest.raises(ValueError, match=r"MD5 sum .* give its path.*discarded"):
            load(urls)
        assert "weights.hdf5" not in cached(download_cache)
    server.offer("/weights.hdf5", sound)
    assert_same_model(urls, odd)


def test_a_mirrors_files_must_have_the_sums(server, files, odd, monkeypatch, tmp_path):
    changed = files | {"options.json": files["options.json"] + b" "}
    bad, good = (
        server.offer(f"/{name}.zip", write_zip(tmp_path / name, content).read_bytes())
        for name, content in [("bad", changed), ("good", files)]
    )
    monkeypatch.setattr(published, "SUMS_IN_MIRRORS", dict.fromkeys([bad, good], sums_of(files)))
    with pytest.raises(ValueError, match=r"options\.json has the MD5 sum.*discarded"):
        load(bad)
    assert_same_model(good, odd)


@pytest.mark.parametrize("name", ["options.json", "weights.hdf5"])
def test_a_git_lfs_pointer_is_called_one(server, files, tmp_path, download_cache, name):
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 9\n" % (b"0" * 64)
    folder = write_folder(tmp_path / "m", files | {name: pointer})
    zipped = write_zip(tmp_path / "z", files | {name: pointer})
    pair = folder / "options.json", folder / "weights.hdf5"
    for source in folder, zipped, pair, folder / name, server.offer("/m.zip", pointer):
        with pytest.raises(ValueError, match=r"is a Git LFS pointer.*git lfs pull"):
            load(source)
    assert cached(download_cache) == []


def test_a_folder_goes_before_a_published_name(server, urls, files, odd, monkeypatch, tmp_path):
    monkeypatch.chdir(write_folder(tmp_path / "small", files).parent)
    monkeypatch.setitem(published.MODELS, "small", urls)
    assert_same_model("small", odd)
    assert not server.requests


def test_broken_connection_leaves_nothing(server, urls, odd, download_cache):
    server.broken.add("/weights.hdf5")
    with pytest.raises(OSError, match=f"Could not download {urls[1]}"):
        load(urls)
    assert cached(download_cache) == ["options.json"]
    server.broken.clear()
    assert_same_model(urls, odd)


def test_missing_file(server, download_cache):
    with pytest.raises(OSError, match=r"Could not download .*gone\.zip.*404"):
        load(server.url("/gone.zip"))
    assert cached(download_cache) == []


@pytest.mark.parametrize("name", ["options.json", "weights.hdf5"])
def test_error_page_in_place_of_a_file_is_not_kept(server, urls, files, odd, name):
    url = server.offer(f"/{name}", b"<html>Please log in</html>")
    with pytest.raises(ValueError, match=f"came from {url}, and has been discarded"):
        load(urls)
    server.offer(f"/{name}", files[name])
    assert_same_model(urls, odd)
    assert len(server.requests) == 3


def test_error_page_in_place_of_a_zip_is_not_kept(server, download_cache):
    with pytest.raises(ValueError, match=r"not a zip.*discarded"):
        load(server.offer("/225.zip", b"<html>Please log in</html>"))
    assert cached(download_cache) == []


def test_sound_json_or_hdf5_that_is_no_model_is_not_kept(server, urls, odd, download_cache):
    other = (DATA / "outputs/v1.hdf5").read_bytes()
    for at, body in enumerate([b'{"error": "quota"}', other]):
        url = server.offer("/other", body)
        with pytest.raises(ValueError, match=f"came from {url}, and has been discarded"):
            load((url, odd[1]) if at == 0 else (odd[0], url))
    assert cached(download_cache) == []


@pytest.mark.parametrize("name, inside", [("m.zip", "options.json"), ("m.tar.gz", "weights.hdf5")])
def test_an_archive_of_no_use_is_not_kept(server, files, tmp_path, download_cache, name, inside):
    url = server.offer(f"/{name}", write_zip(tmp_path / "m", {inside: files[inside]}).read_bytes())
    with pytest.raises((ValueError, FileNotFoundError), match=f"{url}, and has been discarded"):
        load(url)
    assert cached(download_cache) == []


def test_callers_at_the_same_time_download_once(server, urls):
    with ThreadPoolExecutor() as pool:
        list(pool.map(load, [urls] * 3))
    assert server.requests == ["/options.json", "/weights.hdf5"]


def test_mismatched_downloads_are_kept(server, urls, files, download_cache):
    server.offer("/options.json", files["options.json"].replace(b"83", b"84"))
    with pytest.raises(ValueError, match=f"same model.*came from {urls[1]}.*came from {urls[0]}"):
        load(urls)
    assert cached(download_cache) == ["options.json", "weights.hdf5"]


def test_a_zip_with_another_softmax_is_kept_and_still_embeds(server, tmp_path, download_cache):
    files = {path.name: path.read_bytes() for path in sources.files_of("builtin:mini")}
    files["vocab.txt"] += b"extra\n"
    url = server.offer("/m.zip", write_zip(tmp_path / "m", files).read_bytes())
    model = load(url)
    assert model.embed([["a"]])[0].shape[1] == 1
    with pytest.raises(ValueError, match="was not trained with"):
        model.score([["a"]])
    with pytest.raises(ValueError, match="was not trained with"):
        sources.read_with_softmax(url)
    assert server.requests == ["/m.zip"] and cached(download_cache) == ["m.zip"]


def test_a_fault_in_one_file_does_not_discard_the_other(urls):
    """The second file's own name holds the first's, so its error names both."""
    page = Path(f"{path_of(urls[0])}.hdf5")
    load(urls)
    page.write_text("<html>")
    with pytest.raises(ValueError, match="not an HDF5 file"):
        load((urls[0], page))
    assert path_of(urls[0]).exists()


def test_bad_options_stop_the_long_download(server, urls):
    server.offer("/options.json", b"{}")
    with pytest.raises(ValueError, match="has no"):
        load(urls)
    assert server.requests == ["/options.json"]


def test_other_schemes(server):
    with pytest.raises(ValueError, match="only http and https"):
        load(server.url("/m.zip").replace("http", "ftp"))


def test_local_models_do_not_import_the_downloader(odd_folder):
    code = "import sys, flash_elmo; flash_elmo.load(sys.argv[1]); sys.exit('pooch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, odd_folder], check=True)
