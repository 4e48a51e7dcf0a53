"""A URL's credentials and query reach the server, and nothing that is stored or shown."""

import pickle
import traceback

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flash_elmo import Elmo, ElmoEmbedder, load
from flash_elmo.checkpoints.sources import label
from flash_elmo.checkpoints.urls import without_secrets
from flash_elmo.cli import main
from tests.checkpoints.files import write_zip

QUERY = "?token=SECRET"


def private(url):
    return url.replace("://", "://SECRET:SECRET@") + QUERY


@pytest.fixture
def files(odd):
    return {path.name: path.read_bytes() for path in odd}


@pytest.fixture
def offer(server):
    def offer(path, body):
        server.offer(path + QUERY, body)
        return private(server.url(path))

    return offer


@pytest.fixture
def zipped(offer, files, tmp_path):
    return offer("/m.zip", write_zip(tmp_path / "m", files).read_bytes())


@pytest.mark.parametrize(
    "source, wanted",
    [
        ("http://u:p@h:80/a@b/m.zip?t=1#x", "http://h:80/a@b/m.zip"),
        ("https://u:p@ss@[::1]/m.zip#t", "https://[::1]/m.zip"),
        ("http://u:p/a?ss@h/m.zip", "http://h/m.zip"),
        ("http:/u:p@h/m.zip?t", "http:/h/m.zip"),
        ("http://h/o.json?a=1,2,http://u@h/w?t", "http://h/o.json,http://h/w"),
        ("gone,http://u:p@h/w?t", "gone,http://h/w"),
        ("original,http://u:p@h/w?t", "original,http://h/w"),
        (("http://h/o?t", "/my/w"), "http://h/o,/my/w"),
        ("/models/a@b?.zip", "/models/a@b?.zip"),
    ],
)
def test_labels(source, wanted):
    assert label(source) == label(wanted) == wanted


@given(st.text("ab1:,@%[", max_size=8), st.text("ab1:,@/?#=&", max_size=8))
def test_no_password_or_query_is_left(password, query):
    assert without_secrets(f"http://u:{password}@h/m?{query}") == "http://h/m"


def test_outputs_hold_no_secret(zipped, tmp_path, monkeypatch, capsys):
    (folder := tmp_path / "work").mkdir()
    monkeypatch.chdir(folder)
    (folder / "text").write_text("a b\n")
    for command in "embed text a.hdf5", "embed text a.npz", "embed text a.parquet", "pack a.h5":
        assert main([*command.split(), "--model", zipped]) == 0
    assert main(["score", "text", "--model", zipped]) == 2  # since it has no softmax
    stored = [file.read_bytes() for file in folder.rglob("*") if file.is_file()]
    assert len(stored) == 5 and not any(b"SECRET" in content for content in stored)
    said = "".join(capsys.readouterr())
    assert "/m.zip" in said and "SECRET" not in said


def test_pickles_hold_no_secret(zipped, offer, files, tmp_path):
    pair = [offer(f"/{name}", body) for name, body in files.items()]
    assert main(["pack", str(tmp_path / "a.h5"), "--model", zipped]) == 0
    packed = offer("/a.h5", (tmp_path / "a.h5").read_bytes())
    for model in load(zipped), load(packed), Elmo(*pair, 1), ElmoEmbedder(*pair):
        assert b"SECRET" not in pickle.dumps(model) and "SECRET" not in repr(model)


def test_errors_hold_no_secret(server, offer, files):
    server.broken.add(f"/broken.zip{QUERY}")
    options = offer("/o.json", files["options.json"].replace(b"83", b"84"))
    weights = offer("/w.hdf5", files["weights.hdf5"])
    for source in [
        private(server.url("/gone.zip")),
        private(server.url("/m.zip")).replace("http", "ftp"),
        offer("/broken.zip", bytes(99)),
        offer("/page.zip", b"<html>"),
        (options, weights),
        f"absent,{weights}",
        weights,
    ]:
        with pytest.raises((OSError, ValueError)) as caught:
            load(source)
        shown = "".join(traceback.format_exception(caught.value))
        assert "127.0.0.1" in shown and "SECRET" not in shown
