"""ELMoForManyLangs models, against that package's own outputs."""

import io
import json
import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

from flash_elmo import Elmo, load
from flash_elmo.checkpoints.sources import read_model
from flash_elmo.cli import main
from flash_elmo.diagnostics.validate import Validator
from tests.checkpoints import manylangs_peer
from tests.checkpoints.files import assert_same_model, write_folder, write_zip
from tests.checkpoints.manylangs_peer import CALLS, GOLDEN, STANDARD, tiny
from tests.helpers import assert_close

FILES = {path.name: path.read_bytes() for path in GOLDEN.iterdir()}
both = pytest.mark.parametrize("pack", [write_folder, write_zip])


def outputs(folder=GOLDEN):
    with np.load(folder / "outputs.npz") as stored:
        return list(stored.values())


def assert_matches_package(folder, **settings):
    model, wanted = load(folder, stateful=True, **settings), outputs(folder)
    assert_close([layers for batch in CALLS for layers in model.embed(batch)], wanted)
    assert_close(load(folder, **settings).embed(CALLS[0]), wanted[: len(CALLS[0])])


def as_json(document):
    return json.dumps(document).encode()


def saved(state):
    file = io.BytesIO()
    torch.save(state, file)
    return file.getvalue()


@pytest.mark.parametrize(
    "settings", [{"backend": "cpu"}, {"cache_mb": 0}, {"backend": "reference"}]
)
def test_golden(settings):
    assert_matches_package(GOLDEN, **settings)


@pytest.mark.slow
@pytest.mark.parametrize(
    "config",
    [tiny(), tiny(word_dim=0, n_highway=0, activation="tanh"), None],
    ids=["tiny", "characters alone", "published shape"],
)
def test_against_the_package(tmp_path, config):
    manylangs_peer.write(tmp_path, config)
    assert_matches_package(tmp_path)


def test_every_kernel(backend):
    for check in Validator(read_model(GOLDEN), CALLS[0]).check(backend):
        assert check.error.ok, check


def test_commands(tmp_path):
    model = str(write_zip(tmp_path / "144.zip", FILES))
    text, out = tmp_path / "in.txt", tmp_path / "out.hdf5"
    text.write_text(" ".join(CALLS[0][0]))
    assert main(["embed", str(text), str(out), "--model", model]) == 0
    with h5py.File(out) as file:
        assert_close(file["0"][...], outputs()[0])
    assert main(["validate", "--model", model, "--max-tokens", "30"]) == 0


def test_it_takes_a_task_model_but_cannot_be_trained(tmp_path, capsys):
    table = tmp_path / "a.tsv"
    table.write_text("label\ttext\nx\ta b\ny\tc\n")
    fit = ["fit", str(table), "--model", str(GOLDEN), "--epochs", "1"]
    assert main([*fit, "--out", str(tmp_path / "frozen")]) == 0
    assert main(["predict", str(tmp_path / "frozen"), str(table)]) == 0
    for command in ([*fit, "--ulmfit"], ["train", str(table), "--from", str(GOLDEN)]):
        assert main([*command, "--out", str(tmp_path / "out")]) == 2
        assert "ELMoForManyLangs model cannot be trained" in capsys.readouterr().err


def test_pickle():
    assert_close(pickle.loads(pickle.dumps(load(GOLDEN))).embed(CALLS[0]), outputs()[:3])


@both
@pytest.mark.parametrize("path", ["tiny.json", "/gone/tiny.json", r"C:\elmo\tiny.json"])
def test_top_folder_and_stale_config_path(tmp_path, pack, path):
    files = {**FILES, "config.json": as_json({"config_path": path})}
    assert_same_model(pack(tmp_path / "m", {f"zhs/{k}": x for k, x in files.items()}), GOLDEN)


def test_config_outside_the_folder(tmp_path):
    files = {**FILES, "config.json": as_json({"config_path": str(GOLDEN / "tiny.json")})}
    del files["tiny.json"]
    assert_same_model(write_folder(tmp_path, files), GOLDEN)


@both
def test_saved_again_on_windows_with_a_current_torch(tmp_path, pack):
    files = {**FILES, "encoder.pkl": saved(torch.load(GOLDEN / "encoder.pkl", weights_only=True))}
    for name in ("char.dic", "word.dic", "config.json", "tiny.json"):
        files[name] = b"\xef\xbb\xbf" + b"\r\n".join([*FILES[name].splitlines(), b"", b""])
    assert_same_model(pack(tmp_path / "m", files), GOLDEN)


def without_last_line(name):
    return b"\n".join(FILES[name].splitlines()[:-1])


@both
@pytest.mark.parametrize(
    "name, body, cause",
    [
        *((name, None, f"ELMoForManyLangs .* has no {name}") for name in FILES if "dic" in name),
        ("config.json", None, "ELMoForManyLangs .* has no config.json"),
        ("encoder.pkl", None, "ELMoForManyLangs .* has no encoder.pkl"),
        ("tiny.json", None, "names the config .*tiny.json. Copy"),
        ("config.json", b"{}", 'config.json has no "config_path"'),
        ("config.json", as_json({"config_path": STANDARD}), f"standard {STANDARD} calls for"),
        ("tiny.json", as_json(tiny(name="lstm")), '"token_embedder.name": "lstm".*"cnn"'),
        ("tiny.json", as_json({"encoder": {"name": "lstm"}}), '"encoder.name": "lstm".*"elmo"'),
        ("tiny.json", as_json(tiny(char_dim=0)), "word-level"),
        ("tiny.json", as_json(tiny(activation="gelu")), '"token_embedder.activation"'),
        ("tiny.json", as_json(tiny(n_highway=1)), "has highways._layers.1"),
        ("tiny.json", as_json(tiny(word_dim=0)), "projection.weight of shape"),
        ("encoder.pkl", FILES["encoder.pkl"][:7000], "encoder.pkl is incomplete"),
        ("encoder.pkl", b"", "encoder.pkl is incomplete"),
        ("encoder.pkl", saved([1, 2]), "not a pickle of tensors"),
        ("encoder.pkl", FILES["token_embedder.pkl"], "encoder.pkl has no forward_layer_0"),
        ("word.dic", without_last_line("word.dic"), r"word.dic with .* calls for \(9, 5\)"),
        ("char.dic", without_last_line("char.dic"), "char.dic .* has no <eow>"),
        ("word.dic", FILES["word.dic"].replace(b"9", b"99"), "do not run from 0 to 9"),
        ("word.dic", FILES["word.dic"].replace(b"fox\t", b"fox "), "Line 6 of .*word.dic"),
        ("char.dic", b"\xff" + FILES["char.dic"], "char.dic .* not UTF-8"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_refused(tmp_path, pack, name, body, cause):
    files = {k: x for k, x in {**FILES, name: body}.items() if x is not None}
    with pytest.raises((ValueError, FileNotFoundError), match=cause):
        load(pack(tmp_path / "m", files))


def test_code_in_a_pickle_is_not_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with pytest.raises(ValueError, match="not a pickle of tensors alone"):
        load(write_folder(tmp_path, {**FILES, "encoder.pkl": saved({"weight": Touch()})}))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("config", ["config.json", "tiny.json"])
def test_elmo_points_to_load(config):
    with pytest.raises(ValueError, match=r"ELMoForManyLangs model.*load\(\)"):
        Elmo(GOLDEN / config, GOLDEN / "encoder.pkl", 1)
