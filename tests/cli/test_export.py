"""`flash-elmo export`, run in ONNX Runtime against the engine."""

import json
import re

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bench.packages import installed
from flash_elmo import Elmo, batch_to_ids, load
from flash_elmo.checkpoints import seeded
from flash_elmo.cli import main
from tests.compat.helpers import python
from tests.helpers import DATA, ROOT, TEXT, TINY, assert_close


def exported(model, folder):
    assert main(["export", str(folder / "elmo.onnx"), "--model", str(model)]) == 0
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(folder / "elmo.onnx", options)


def assert_agree(session, model, batch, characters=50):
    (found,) = session.run(["layers"], {"ids": batch_to_ids(batch, characters).numpy()})
    assert found.shape[::2] == (len(batch), max(map(len, batch), default=0))
    for row, wanted in zip(found, model.embed(batch), strict=True):
        assert_close(row[:, : wanted.shape[1]], wanted)
        assert not row[:, wanted.shape[1] :].any()


@pytest.fixture(scope="module")
def pair(odd_folder, tmp_path_factory):
    return exported(odd_folder, tmp_path_factory.mktemp("onnx")), load(odd_folder)


@given(batch=st.lists(st.lists(st.text(max_size=20) | st.just("<S>"), max_size=9), max_size=5))
def test_any_batch_size_and_length(pair, batch):
    assert_agree(*pair, batch)


def test_a_trained_model_is_valid_onnx(tmp_path):
    assert_agree(exported("mini", tmp_path), load("mini"), TEXT[:5])
    onnx.checker.check_model(tmp_path / "elmo.onnx", full_check=True)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*untrained")
def test_the_published_size(tmp_path):
    assert_agree(exported("seeded:original", tmp_path), load("seeded:original"), TEXT[:6])


def test_other_options(tmp_path):
    options, _ = seeded.write(tmp_path / "model", TINY._replace(layers=3, highways=0))
    document = json.loads(options.read_text())
    document["lstm"] |= {"use_skip_connections": False, "cell_clip": None}
    document["char_cnn"] |= {"activation": "tanh", "max_characters_per_token": 10}
    options.write_text(json.dumps(document))
    assert_agree(exported(options.parent, tmp_path), load(options.parent), TEXT[:3], 10)


def test_refusals_leave_what_was_there(tmp_path, capsys):
    (output := tmp_path / "elmo.onnx").write_text("earlier")
    for flags, cause in [
        ([], "already exists"),
        (["--force", "--model", str(DATA / "manylangs")], "ELMoForManyLangs"),
    ]:
        assert main(["export", str(output), *flags]) == 2
        assert cause in capsys.readouterr().err
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.slow
def test_the_manual_spells_ids_and_the_example_joins_a_task_model(tmp_path):
    exported("mini", tmp_path)
    code = "\n".join(
        re.findall(r"```python\n(.*?)```", (ROOT / "docs/serving.md").read_text(), re.S)
    )
    code += f"""
import runpy, sys, torch
sys.argv[1:] = "elmo.onnx", "tagger.onnx"
head = runpy.run_path({str(ROOT / "examples/export_tagger.py")!r})["head"]
(scores,) = onnxruntime.InferenceSession("tagger.onnx").run(["scores"], dict(ids=ids))"""
    code += "\ntorch.save((sentences, ids, scores, head.state_dict()), 'result.pt')"
    python("-c", code, cwd=tmp_path, path=[installed("onnxscript", dependencies=True)])
    sentences, ids, scores, state = torch.load(tmp_path / "result.pt", weights_only=False)
    assert np.array_equal(ids, batch_to_ids(sentences))
    mini = ROOT / "src/flash_elmo/mini"
    elmo = Elmo(mini / "options.json", mini / "weights.hdf5", 1, dropout=0)
    (vectors,) = elmo(batch_to_ids(sentences))["elmo_representations"]
    wanted = vectors @ state["tags.weight"].T + state["tags.bias"]
    assert_close(scores, wanted.detach().numpy())
