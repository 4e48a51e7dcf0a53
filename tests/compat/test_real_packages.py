"""The same scripts on AllenNLP 0.9's own code and on ours: its command, seqvec and flair."""

import h5py
import numpy as np
import pytest
import torch

from bench.packages import installed
from flash_elmo.cli import main
from flash_elmo.formats.text import SAMPLE
from tests.compat.helpers import elmo_arguments, python, read_output
from tests.helpers import ROOT, assert_close

pytestmark = pytest.mark.slow

EMBEDDER = """
import sys, torch
from allennlp.commands.elmo import ElmoEmbedder
from allennlp.modules.elmo import Elmo, batch_to_ids

name, *files = sys.argv[1:]
a, b = ["a", "cat", "sat"], ["猫" * 30, "<S>", ""]

def calls(embedder, elmo):
    arrays = [embedder.embed_sentence(a), embedder.embed_sentence([])]
    arrays += embedder.embed_batch([b, [], a + b])
    arrays += embedder.embed_sentences(iter([a, b, a, b, []]), 2)
    padded, mask = embedder.batch_to_embeddings([a, ["b"]])
    mixed = elmo(batch_to_ids([a, a + b]))["elmo_representations"]
    return [x if x.size else x.shape[:2] for x in arrays], padded, mask, str(mask.dtype), mixed

models = ElmoEmbedder(*files), Elmo(*files, 2, dropout=0.0, scalar_mix_parameters=[1, 0, -1])
results = [calls(*models)]
torch.save(models, name + "-models.pt")
results.append(calls(*torch.load("theirs-models.pt", weights_only=False)))
torch.save(results, name + ".pt")
"""

FLAIR = """
import sys, torch
from flair.data import Sentence
from flair.embeddings.legacy import ELMoEmbeddings

name, options, weights = sys.argv[1:]

def embed(model):
    sentences = [Sentence("The grass is green ."), Sentence("Berlin is big")]
    model.embed(sentences)
    return torch.stack([token.embedding for sentence in sentences for token in sentence])

results = []
for mode in ("all", "top", "average"):
    model = ELMoEmbeddings(options_file=options, weight_file=weights, embedding_mode=mode)
    results += [model.embedding_length, embed(model)]
    torch.save(model, f"{name}-{mode}.pt")
    for saver in (name, "theirs"):
        results.append(embed(torch.load(f"{saver}-{mode}.pt", weights_only=False)))
torch.save(results, name + ".pt")
"""


def on_allennlp(*arguments, cwd, path=()):
    path = [installed("allennlp==0.9.0"), ROOT, *path]
    python("-m", "tests.compat.allennlp_09", *arguments, cwd=cwd, path=path)


def both_results(script, files, folder, path=()):
    (folder / "script.py").write_text(script, encoding="utf-8")
    on_allennlp("script.py", "theirs", *files, cwd=folder, path=path)
    python("-m", "flash_elmo.compat", "script.py", "ours", *files, cwd=folder, path=path)
    return [torch.load(folder / f"{name}.pt", weights_only=False) for name in ("ours", "theirs")]


def test_every_method_of_the_embedder_and_the_pickles(odd, tmp_path):
    for ours, theirs in zip(*both_results(EMBEDDER, odd, tmp_path), strict=True):
        assert ours[3] == theirs[3]
        assert_close(ours[:3] + ours[4:], theirs[:3] + theirs[4:])


@pytest.mark.parametrize(
    "flags", ["--all", "--top --use-sentence-keys", "--average --forget-sentences"]
)
def test_the_command(odd, tmp_path, flags):
    lines = [line for line in SAMPLE.read_text("utf-8").splitlines() if "/" not in line]
    text, old, new = (tmp_path / name for name in ("in.txt", "old.hdf5", "new.hdf5"))
    text.write_text("\n".join([*lines, " two  spaces\t猫 "]), encoding="utf-8")
    flags = [*flags.split(), "--batch-size", "8"]
    (tmp_path / "run.py").write_text("from allennlp.commands import main; main()")
    on_allennlp("run.py", *elmo_arguments(odd, text, old, *flags), cwd=tmp_path)
    assert main(elmo_arguments(odd, text, new, *flags)) == 0
    assert_close(read_output(new)[0], read_output(old)[0])
    assert read_output(new)[1] == read_output(old)[1]
    with h5py.File(new) as ours, h5py.File(old) as theirs:
        for key, dataset in theirs.items():
            assert ours[key].shape == dataset.shape
            assert ours[key].id.get_type() == dataset.id.get_type()
    against = ["--against", str(old), "--text", str(text), "--batch-size", "8"]
    assert main(["validate", "--model", str(odd[0].parent), *against]) == 0


@pytest.mark.parametrize("flags", ["--layer all", "--protein"])
def test_seqvec(odd_folder, tmp_path, monkeypatch, flags):
    seqvec = installed("seqvec==0.4.1")
    rng = np.random.default_rng(0)
    proteins = ["".join(rng.choice(list("ACDEFGHIKLMNPQRSTVWY"), n)) for n in range(5, 90, 7)]
    (tmp_path / "in.fasta").write_text("".join(f">sp|P{len(x)}|X\n{x}\n" for x in proteins))
    flags = [*flags.split(), "-i", "in.fasta", "--model", odd_folder, "--batchsize", "150"]
    on_allennlp(seqvec / "bin" / "seqvec", *flags, "-o", "old.h5", cwd=tmp_path, path=[seqvec])
    monkeypatch.setenv("PATH", str(seqvec / "bin"), prepend=":")
    python("-m", "flash_elmo.compat", "seqvec", *flags, "-o", "new.h5", cwd=tmp_path, path=[seqvec])
    ours, theirs = (read_output(tmp_path / name)[0] for name in ("new.h5", "old.h5"))
    assert len(ours) == len(proteins)
    assert_close(ours, theirs)


def test_flair_embeds_saves_and_loads_what_it_saved_on_allennlp(odd, tmp_path):
    flair = installed("flair==0.15.1", dependencies=True)
    ours, theirs = both_results(FLAIR, odd, tmp_path, path=[flair])
    assert ours[::4] == [114, 38, 38]
    assert_close(ours, theirs)
