"""`flash-elmo train`, from a corpus to a model that others can load."""

import gzip
import json
import os
import re
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch

from flash_elmo import Elmo, batch_to_ids, load
from flash_elmo.checkpoints.sources import read_model, read_with_softmax
from flash_elmo.tensors import as_tensors
from flash_elmo.training.corpus import read_corpus
from flash_elmo.training.network import Network
from flash_elmo.training.trainer import Trainer
from flash_elmo.weights import tensors_of
from tests.command import on_linux, write_text
from tests.helpers import TEXT, assert_close, assert_identical
from tests.training.runs import arguments, parameters, prepare, toy_language, train, trained

BEST = 4 ** (1 / 5)
NEW_NOISES = {"hen": "clucked", "pig": "oinked", "bee": "buzzed", "rat": "squeaked"}


def perplexities(folder, sentences):
    return load(folder, stateful=True).total_score(sentences).perplexities()


def reported(capsys):
    last = capsys.readouterr().out.splitlines()[-1]
    return [float(x) for x in re.search(r"([\d.]+) forward, ([\d.]+) backward", last).groups()]


def test_both_directions_learn_all_that_there_is_to_know_and_no_more(toy):
    for perplexity in perplexities(toy, toy_language(2000, seed=1)):
        assert BEST - 0.01 < perplexity < BEST + 0.1


def test_the_state_is_carried_from_step_to_step(toy, tmp_path, monkeypatch):
    """While the weights stand still, the text has the same loss however it is cut into steps."""
    losses, forward = [], Network.forward
    monkeypatch.setattr(Network, "forward", lambda *x: losses.append(forward(*x)) or losses[-1])
    corpus = prepare(tmp_path, [tokens[::-1] for tokens in toy_language(16)])[0]
    still = "--from", toy, "--dropout", 0, "--learning-rate", 1e-12, "--force"
    for unroll in 12, 1:
        trained(tmp_path / "out", corpus, *still, "--unroll", unroll)
    whole, *steps = (loss.item() for loss in losses)
    assert len(steps) == 12 and sum(steps) == pytest.approx(whole, rel=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_allennlp_loads_the_output_and_gives_our_vectors(allennlp, tmp_path, dtype):
    out = tmp_path / "out"
    trained(out, *prepare(tmp_path, TEXT), "--dtype", dtype)
    files, ids = (str(out / "options.json"), str(out / "weights.hdf5")), batch_to_ids(TEXT[:5])
    assert_close(*(kind(*files, 1, dropout=0)(ids) for kind in (Elmo, allennlp.Elmo)))
    layers = torch.stack(allennlp._ElmoBiLm(*files)(ids[:1])["activations"])[:, 0]
    assert_close(torch.from_numpy(load(out).embed(TEXT[:1])[0]), layers[:, 1 : 1 + len(TEXT[0])])


def test_the_files_hold_the_model_that_was_measured(tmp_path, capsys):
    held = write_text(tmp_path / "held.txt", TEXT[20:])
    trained(tmp_path / "out", *prepare(tmp_path, TEXT[:20] * 2), "--heldout", held)
    assert reported(capsys) == pytest.approx(perplexities(tmp_path / "out", TEXT[20:]), abs=0.06)


def test_tokens_with_white_space_stay_out_of_the_vocabulary(tmp_path):
    corpus = read_corpus([["Ha Noi", "\u3000", "a\nb", "Hue", "now"]] * 2, tmp_path)
    assert corpus.commonest(2) == ["Hue", "now"]


def test_the_vocabulary_is_the_commonest_words_of_the_training_text_alone(tmp_path):
    text = [["b", "a", "<UNK>", "a"]] * 99 + [["held"] * 500, ["c", "c", "d", "d", "once"]]
    given = prepare(tmp_path, text)
    for most, words in [(3, "a b c"), (9, "a b c d")]:
        trained(tmp_path / "out", *given, "--vocabulary", most, "--epochs", 0.1, "--force")
        assert (tmp_path / "out/vocab.txt").read_text().split() == f"<S> </S> <UNK> {words}".split()


def test_a_corpus_as_users_save_it(tmp_path):
    corpus, *size = prepare(tmp_path, TEXT[:9])
    first, second = tmp_path / "1.txt", tmp_path / "2.txt.gz"
    lines = ["\t".join(tokens) + " \r\n\r\n" for tokens in TEXT[:9]]
    first.write_bytes("".join(lines[:4]).encode("utf-8-sig"))
    second.write_bytes(gzip.compress("".join(lines[4:]).strip().encode()))
    assert_identical(
        trained(tmp_path / "a", corpus, *size), trained(tmp_path / "b", first, second, *size)
    )


def test_raw_text(tmp_path):
    trained(tmp_path / "out", *prepare(tmp_path, [["Oh,", "no!"]] * 2), "--tokenize")
    assert (tmp_path / "out/vocab.txt").read_text().split()[3:] == ["Oh", ",", "no", "!"]


def test_adapting_keeps_the_words_and_adds_new_ones(toy, tmp_path):
    text = toy_language(1200, noises=NEW_NOISES)
    trained(tmp_path / "out", prepare(tmp_path, text)[0], "--from", toy)
    old, new = (read_with_softmax(x)[1].vocabulary.words for x in (toy, tmp_path / "out"))
    assert new[: len(old)] == old and set(new[len(old) :]) == {*NEW_NOISES, *NEW_NOISES.values()}
    assert max(perplexities(tmp_path / "out", text)) < BEST + 0.2


def test_adapting_reports_the_same_predictions_before_and_after(toy, tmp_path, capsys):
    """A step too small to matter changes no figure, although the vocabulary grows."""
    corpus = prepare(tmp_path, toy_language(200, noises=NEW_NOISES))[0]
    trained(tmp_path / "out", corpus, "--from", toy, "--epochs", "0.01", "--learning-rate", "1e-9")
    said = capsys.readouterr()
    before, after = (line.split("; ") for line in said.out.splitlines()[-2:] if "; " in line)
    assert before[0] == "before adapting" and before[1] == after[1]
    assert "Only 8 tokens are held out" in said.err


def test_shards_in_a_folder_or_by_a_pattern_train_as_one_file(tmp_path):
    text, shards = toy_language(30), tmp_path / "shards"
    corpus, *flags = prepare(tmp_path, text)
    (shards / "more").mkdir(parents=True)
    (shards / ".DS_Store").write_bytes(b"\0")
    write_text(shards / "a.txt", text[:20])
    write_text(shards / "more" / "b.csv", [["text"], *text[20:]])
    flags += "--heldout", write_text(shards / "dev.txt", text[:2]), "--force"
    wanted = trained(tmp_path / "out", corpus, *flags)
    for given in shards / "*", shards, shards:  # the last would meet its own output
        out = (shards if given == shards else tmp_path) / "out"
        assert all(map(np.array_equal, trained(out, given, *flags), wanted))
    assert train(tmp_path / "out", shards / "*.gz", *flags) == 2


def test_fasta_trains_on_residues(tmp_path):
    (tmp_path / "a.fasta").write_text(">p1 made up\nMKTAYIAK\n>p2 made up\nGGSAKMKT\n")
    trained(tmp_path / "out", tmp_path / "a.fasta", *prepare(tmp_path, [])[1:])
    assert set(read_with_softmax(tmp_path / "out")[1].vocabulary.words[3:]) == set("MKTAG")


def test_a_model_without_a_softmax_is_left_alone_until_the_new_one_has_begun(
    odd_folder, tmp_path, monkeypatch
):
    before, unchanged, advance = tensors_of(read_model(odd_folder)), [], Trainer.advance

    def watched(self, *rates):
        unchanged.append(all(map(torch.equal, self.network.body, as_tensors(tuple(before)))))
        return advance(self, *rates)

    monkeypatch.setattr(Trainer, "advance", watched)
    text = toy_language(400)
    trained(tmp_path / "out", prepare(tmp_path, text)[0], "--from", odd_folder)
    assert unchanged == [True] * 6 + [False] * 44
    assert max(perplexities(tmp_path / "out", text)) < 2


@pytest.mark.parametrize(
    "text, flags, message",
    [
        (b"\n \n", [], "The corpus has no tokens"),
        (b"a b\n\xe9\n", [], "corpus.txt, line 2, is not UTF-8"),
        (b"a b\n", ["--heldout", "corpus.txt"], "is in the corpus too"),
        (b"a b\n", ["--heldout", "absent.txt"], "absent.txt"),
        (b"a b\n", ["--size", "huge"], "--size must be mini"),
        (b"a b\n" * 99, ["--learning-rate", "1e30"], "diverged"),
    ],
)
def test_bad_input_leaves_no_model(tmp_path, monkeypatch, capsys, text, flags, message):
    monkeypatch.chdir(tmp_path)
    given = prepare(tmp_path, [])
    given[0].write_bytes(text)
    assert train("out", *given, *flags) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("out/[!.]*"))


@pytest.mark.parametrize(
    "flags", ["--epochs 0", "--epochs nan", "--dropout 1", "--seed -1", "--from x", "--unroll 0"]
)
def test_bad_flags(tmp_path, capsys, flags):
    with pytest.raises(SystemExit):
        train(tmp_path / "out", *prepare(tmp_path, TEXT), *flags.split())
    assert f"argument {flags.split()[0]}" in capsys.readouterr().err


def test_a_shape_without_clips_or_skips_keeps_its_options(tmp_path):
    given = prepare(tmp_path, TEXT[:3])
    options = json.loads(given[2].read_text())
    options["lstm"] |= {"cell_clip": None, "use_skip_connections": False, "n_layers": 3}
    options["char_cnn"] |= {"n_highway": 0, "activation": "tanh", "max_characters_per_token": 9}
    given[2].write_text(json.dumps(options))
    trained(tmp_path / "out", *given)
    assert json.loads((tmp_path / "out/options.json").read_text()) == options


@on_linux
@pytest.mark.slow
def test_two_processes_match_one(tmp_path, capsys):
    """With dropout and a sampled softmax. The last steps are resumed by one process."""
    held = write_text(tmp_path / "held.txt", TEXT[:5])
    given = *prepare(tmp_path, TEXT * 2), "--heldout", held, "--samples", 30, "--dropout", 0.2
    given += "--learning-rate", 0.002, "--resume"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}", "-m", "flash_elmo"]
    said = subprocess.check_output(
        [*torchrun, *arguments(tmp_path / "two", *given)],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        timeout=300,
        text=True,
    )
    assert_close(parameters(tmp_path / "two"), trained(tmp_path / "one", *given))
    assert said == capsys.readouterr().out
    assert_close(*(trained(tmp_path / name, *given, "--epochs", 1.3) for name in ("one", "two")))
