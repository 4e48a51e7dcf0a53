"""The biLM inside an AllenNLP archive, whose weights are saved from AllenNLP's own class."""

import io
import json
import os
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from flash_elmo import batch_to_ids, load
from flash_elmo.checkpoints.published import MODELS
from flash_elmo.checkpoints.reopening import reopen
from flash_elmo.cli import main
from tests.checkpoints.files import assert_same_model, write_folder, write_tar, write_zip
from tests.helpers import DATA, TEXT, assert_close

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TINY = DATA / "tiny"
OPTIONS = (TINY / "options.json").read_bytes()
TANH = OPTIONS.replace(b"relu", b"tanh")
GONE = "https://gone.invalid/elmo_options.json"


def saved(state, **options):
    torch.save(state, file := io.BytesIO(), **options)
    return file.getvalue()


def files_of(state, named=GONE, **options):
    config = {"model": {"embedders": [{"options_file": str(named), "weight_file": "/gone"}]}}
    return {"config.json": json.dumps(config).encode(), "weights.th": saved(state, **options)}


@pytest.fixture
def tuned(allennlp):
    """AllenNLP's biLM, with weights that no file has."""
    bilm = allennlp._ElmoBiLm(TINY / "options.json", TINY / "weights.hdf5")
    noise = torch.Generator().manual_seed(0)
    for weight in bilm.parameters():
        weight.add_(0.1 * torch.randn(weight.shape, generator=noise))
    return bilm


@pytest.fixture
def state(tuned):
    return {"head.weight": torch.ones(2)} | tuned.state_dict(prefix="embedder._elmo._elmo_lstm.")


def assert_gives(source, bilm):
    bilm._elmo_lstm.reset_states()
    wanted = torch.cat(bilm(batch_to_ids(TEXT[:1]))["activations"])[:, 1:-1]
    assert_close(load(source).embed(TEXT[:1])[0], wanted.numpy())


@pytest.mark.parametrize("pack", [write_tar, write_folder, write_zip])
def test_without_options_the_user_must_ask_for_the_published_ones(tmp_path, tuned, state, pack):
    path = pack(tmp_path / "model", files_of(state, f"{GONE}?token=TOKEN"))
    with pytest.raises(ValueError, match=f"names {GONE}\\. .*--model original,model.tar.gz"):
        load(path)
    for source in ("original", path), f"original,{path}", f"5.5b, {path}":
        assert_gives(source, tuned)


@pytest.mark.parametrize(
    "named", [MODELS["seqvec"][0], "/gone/elmo_2x1024_128_2048cnn_1xhighway_options.json"]
)
def test_a_configuration_that_names_published_options(tmp_path, tuned, state, named):
    assert_gives(write_tar(tmp_path / "model", files_of(state, named)), tuned)


def test_options_that_nobody_has_seen_are_downloaded(tmp_path, tuned, state, server, monkeypatch):
    tuned._token_embedder._options["char_cnn"]["activation"] = "tanh"
    monkeypatch.setitem(MODELS, "basque", (server.offer("/options.json", TANH), server.url("/w")))
    assert_gives(("basque", write_tar(tmp_path / "model", files_of(state))), tuned)


def test_what_was_stored_with_assumed_options_reopens(tmp_path, state, server):
    path = write_tar(tmp_path / "model", files_of(state))
    url, hashing = server.offer("/m.tgz", path.read_bytes()), partial(load, sha256=True)
    stored = hashing(("original", path)).sha256
    for source, download in (str(path), False), (url, True), (url, False):
        assert reopen(source, stored, hashing, download).sha256 == stored
    assert reopen(str(path), "another", hashing) is None and len(server.requests) == 1


@pytest.mark.parametrize("pack", [write_tar, write_folder])
@pytest.mark.parametrize("place", ["0.x", "included", "named", "given"])
def test_the_options_are_taken_from_the_archive_or_the_user(tmp_path, tuned, state, pack, place):
    tuned._token_embedder._options["char_cnn"]["activation"] = "tanh"
    (own := tmp_path / "own.json").write_bytes(TANH)
    files = {
        "0.x": files_of(state, TINY / "options.json", _use_new_zipfile_serialization=False)
        | {"fta/model.embedder.elmo.options_file": TANH},
        "included": files_of(state) | {"elmo_options.json": TANH},
        "named": files_of(state, own),
        "given": files_of(state) | {"elmo_options.json": OPTIONS},
    }
    path = pack(tmp_path / "model", files[place])
    assert_gives(f"{own},{path}" if place == "given" else path, tuned)


@pytest.mark.parametrize("compression", ["", "gz", "bz2", "xz"])
def test_an_archive_is_known_by_its_content(tmp_path, tuned, state, server, compression):
    path = write_tar(tmp_path / "model", files_of(state, TINY / "options.json"), compression)
    path = path.rename(tmp_path / f"{'9f' * 32}.{'c4' * 32}")  # as AllenNLP's cache names it
    url = server.offer("/get?id=3", path.read_bytes())
    for source in path, url, (TINY / "options.json", url):
        assert_gives(source, tuned)
    assert len(server.requests) == 1


def test_a_weight_file_is_known_by_its_content(tmp_path):
    for name in "9f.c4", "model.tar.gz":
        (path := tmp_path / name).write_bytes((TINY / "weights.hdf5").read_bytes())
        assert_same_model((TINY / "options.json", path), TINY)
        with pytest.raises(ValueError, match="only one of a model's files"):
            load(path)


@pytest.mark.parametrize(
    "config, encoding",
    [
        ('{"elmo": {"options_file": "own.json",},}', "utf-8"),
        ('{\r\n"options_file" :\t"http:\\/\\/gone.invalid\\/own.json"\r\n}', "utf-8-sig"),
        ('{"options_file": "own.json"}', "utf-16"),
        ("local n = 1;  # it's\n{options_file: 'own.json' /* , */, n: std.extVar('N')}", "utf-8"),
        ('{// "options_file": "other.json",\n options_file: "own.json"}', "utf-8"),
        ('{note: "options_file: \'other.json\',", options_file: "own.json"}', "utf-8"),
    ],
)
def test_the_configuration_is_jsonnet(tmp_path, tuned, state, config, encoding):
    tuned._token_embedder._options["char_cnn"]["activation"] = "tanh"
    files = {"config.json": config.encode(encoding), "own.json": TANH, "other.json": OPTIONS}
    assert_gives(write_tar(tmp_path / "model", files_of(state) | files), tuned)


@pytest.mark.parametrize("config", [b'{options_file: "own.json" + suffix}', b"\xff/*", b""])
def test_a_name_that_only_running_the_configuration_would_give(tmp_path, tuned, state, config):
    path = write_tar(tmp_path / "m", files_of(state) | {"config.json": config, "own.json": TANH})
    with pytest.raises(ValueError, match="does not hold its ELMo's options"):
        load(path)
    assert_gives((TINY / "options.json", path), tuned)


def test_copies_of_one_bilm_load_but_different_ones_do_not(tmp_path, tuned, state):
    state |= {name: x.clone() for name, x in tuned.state_dict(prefix="other.").items()}
    assert_gives(write_tar(tmp_path / "a", files_of(state, TINY / "options.json")), tuned)
    state["other._token_embedder._projection.bias"] += 1
    with pytest.raises(ValueError, match=r"different ELMos: embedder\._elmo\._elmo_lstm, other"):
        load(write_tar(tmp_path / "b", files_of(state)))


def test_refusals(tmp_path, state, odd):
    cut = {name: x for name, x in state.items() if "_projection.bias" not in name}
    for files, cause in [
        (files_of({"head.weight": torch.ones(2)}), "no ELMo in it"),
        (files_of(cut), "not laid out as AllenNLP's.*_projection.bias"),
        (files_of(state, odd[0]), "from the same model"),
        (files_of({"code": os.getcwd}), "weights.th in .* a pickle of tensors alone"),
        ({"tfhub_module.pb": b""}, "not AllenNLP's.*flash-elmo convert"),
    ]:
        with pytest.raises(ValueError, match=cause) as caught:
            load(path := write_tar(tmp_path / "model", files))
        assert str(path) in str(caught.value)


@given(share=st.floats(0, 1, exclude_max=True))
def test_an_archive_cut_off_anywhere(tmp_path, state, share):
    path = write_tar(tmp_path / "model", files_of(state))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(ValueError, match=r"model\.tar\.gz is incomplete"):
        load(path)


def test_an_output_cannot_replace_the_archive(tmp_path, state, capsys):
    folder = write_folder(tmp_path / "model", files_of(state))
    assert main(["export", str(folder / "weights.th"), "--model", str(folder), "--force"]) == 2
    assert "is an input too" in capsys.readouterr().err
