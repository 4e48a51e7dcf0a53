"""AllenNLP's names and pickles on our classes. Each test that needs them starts an interpreter."""

import pickle

import pytest
import torch

from flash_elmo import ElmoEmbedder, batch_to_ids, compat
from flash_elmo.compat.allennlp_names import NAMES
from tests.compat.helpers import python
from tests.helpers import TEXT, assert_close, assert_identical

SCRIPT = """
import multiprocessing, pickle, sys
import allennlp.commands.elmo
from allennlp.modules.elmo import Elmo, batch_to_ids
from simple_elmo import ElmoModel

def embed(files):
    return allennlp.commands.elmo.ElmoEmbedder(*files).embed_sentence(["a", "cat"])

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        vectors = pool.apply(embed, [sys.argv[1:3]])
    with open("result", "wb") as file:
        pickle.dump((vectors, Elmo.__module__, ElmoModel.__module__, sys.argv[3:]), file)
    sys.exit(7)
"""

UNPICKLE = """
import pickle, sys, torch
from flash_elmo import compat
from flash_elmo.modules import weight_cache
compat.install()
compat.install()
results = []
for model, inputs in torch.load("theirs.pt", weights_only=False):
    results.append((model(*inputs), model))
    assert weight_cache.holds(model._elmo_lstm._elmo_lstm)
torch.save(results, "ours.pt")
import importlib.util
assert importlib.util.find_spec("allennlp.training") is None
for line in "import allennlp.training", "from allennlp.modules import FeedForward":
    try:
        exec(line)
    except ModuleNotFoundError as error:
        print(error)
try:
    compat.install(real=True)
except RuntimeError as error:
    print(error)
"""


def test_a_script_with_spawned_workers_keeps_its_arguments_and_status(odd, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    extra = ["--help", "--", "two words"]
    done = python("-m", "flash_elmo.compat", "script.py", *odd, *extra, cwd=tmp_path, check=False)
    assert done.returncode == 7, done.stderr
    vectors, *rest = pickle.loads((tmp_path / "result").read_bytes())
    assert_identical(vectors, ElmoEmbedder(*odd).embed_sentence(["a", "cat"]))
    assert rest == ["flash_elmo.elmo", "flash_elmo.compat.simple_elmo", extra]


def test_an_unknown_command(monkeypatch, capsys):
    from flash_elmo.compat.__main__ import main

    monkeypatch.setattr("sys.argv", ["compat", "no-such-command"])
    with pytest.raises(SystemExit, match="2"):
        main()
    assert "'no-such-command' is neither a file nor a command" in capsys.readouterr().err


def test_real_without_the_right_allennlp_says_how_to_install_it(tmp_path):
    (tmp_path / "allennlp").mkdir()
    (tmp_path / "allennlp" / "__init__.py").touch()
    (about := tmp_path / "allennlp-0.9.0.dist-info").mkdir()
    (about / "METADATA").write_text("Name: allennlp\nVersion: 0.9.0\n")
    command = "-m", "flash_elmo.compat", "--real", "python", "-c", "import allennlp"
    error = python(*command, cwd=about, path=[tmp_path], check=False).stderr
    assert "needs AllenNLP 2.10.1, but 0.9.0 is installed" in error and "pip install" in error


def test_install_refuses_to_mix_with_the_real_allennlp(allennlp):
    with pytest.raises(RuntimeError, match="allennlp itself is already imported"):
        compat.install()


def test_pickles_of_allennlp_2_10_go_on_from_their_state_on_our_kernels(allennlp, odd, tmp_path):
    ids, cached = batch_to_ids(TEXT[:3]), torch.tensor([[1, 2], [2, 0]])
    arguments = [
        ({"scalar_mix_parameters": [0.3, -1, 2]}, [ids]),
        ({"do_layer_norm": True, "keep_sentence_boundaries": True}, [ids]),
        ({"vocab_to_cache": ["@@PADDING@@", "red", "fox"]}, [ids[:2, :2], cached]),
    ]
    models = [(allennlp.Elmo(*odd, 2, **each).eval(), inputs) for each, inputs in arguments]
    for model, _ in models:
        model(ids)
    torch.save(models, tmp_path / "theirs.pt")
    module, name, too_late = python("-c", UNPICKLE, cwd=tmp_path).stdout.splitlines()
    assert "no allennlp.training" in module and "no allennlp.modules.FeedForward" in name
    assert all("pip install --no-deps allennlp==2.10.1" in line for line in (module, name))
    assert "install(real=True) before that" in too_late
    results = torch.load(tmp_path / "ours.pt", weights_only=False)
    for (found, ours), (theirs, inputs) in zip(results, models, strict=True):
        assert_close(found, theirs(*inputs))
        assert_close(ours(*inputs), theirs(*inputs))
        assert_identical(ours.state_dict(), theirs.state_dict())
        homes = {type(module).__module__ for module in ours.modules()}
        assert not any("allennlp" in home for home in homes)


def test_a_mix_that_was_pickled_before_torch_1_12():
    old = NAMES["modules.scalar_mix"]["ScalarMix"](2, initial_scalar_parameters=[1, -1])
    tensors = [torch.ones(3), torch.zeros(3)]
    wanted = old(tensors)
    del old.scalar_parameters._size
    assert_identical(pickle.loads(pickle.dumps(old))(tensors), wanted)


def test_a_class_that_is_only_for_pickles_says_so():
    with pytest.raises(NotImplementedError, match=r"Embedding only to load pickles.*--real"):
        NAMES["modules.token_embedders.embedding"]["Embedding"](8, 2)
