"""Shared steps change no bit, and each is taken once."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flash_elmo import load
from flash_elmo.backends import cpu
from flash_elmo.backends.cpu.backward import CpuBackend
from flash_elmo.checkpoints import seeded
from tests.command import embedded, every_format, write_text
from tests.helpers import TEXT, TINY, assert_identical, counted_steps

WEIGHTS = seeded.checkpoint(TINY).weights()


@pytest.fixture
def steps(monkeypatch):
    return counted_steps(monkeypatch)


@settings(max_examples=100)
@given(
    st.lists(st.lists(st.sampled_from("abc"), max_size=7), min_size=1, max_size=25),
    st.integers(1, 9),
    st.integers(9, 60),
)
def test_each_beginning_and_each_ending_is_read_once(steps, sentences, max_rows, max_tokens):
    backend = CpuBackend(cpu.targets()[0], "fp32")
    backend.max_rows, backend.max_tokens = max_rows, max_tokens
    engine = backend.engine(WEIGHTS)
    alone = [engine.embed_batch([sentence])[0] for sentence in sentences]
    steps.clear()
    assert_identical(engine.embed_batch(sentences), alone)
    ends = [{tuple(s[::way][: n + 1]) for s in sentences for n in range(len(s))} for way in (1, -1)]
    assert np.sum([[0, 0], *steps], axis=0).tolist() == [2 * len(each) for each in ends]
    assert np.max([[0], *steps][bool(steps) :]) <= max_tokens


def test_a_window_grows_with_the_threads_and_in_int8(set_threads, monkeypatch):
    def tokens(precision, threads):
        set_threads(threads)
        return CpuBackend(cpu.targets()[0], precision).engine(WEIGHTS).stack.max_tokens

    token_work = 2 * 2 * 9 * TINY.cells * TINY.width
    monkeypatch.setattr("flash_elmo.backends.cpu.forward._WINDOW_WORK", 100 * token_work)
    assert [tokens("fp32", n) for n in (1, 2, 4, 64)] == [200, 200, 400, CpuBackend.max_tokens]
    assert tokens("int8", 2) == 400


def test_copies_in_different_batches_run_once_and_share_no_memory(odd_folder, steps):
    model, protein = load(odd_folder), list("MKTAYIAKQR" * 30)
    model.embed([["warm"]])
    steps.clear()
    found = model.embed([protein] * 300)
    assert np.sum(steps) == 300 * 2 * 2
    assert_identical(found[::99], model.embed([protein]) * 4)
    assert not np.shares_memory(found[0], found[1])


@every_format
@pytest.mark.parametrize("flags", [[], ["--stateful"]])
@pytest.mark.parametrize("layer", [0, 1])
def test_layers_above_the_one_asked_for_do_not_run(tmp_path, steps, ending, flags, layer):
    source = write_text(tmp_path / "in.txt", [[f"{i}", *x] for i, x in enumerate(TEXT * 3)])
    whole = embedded(source, tmp_path / f"all.{ending}", *flags)
    steps.clear()
    embedded(source, tmp_path / f"two.{ending}", *flags, "--layers", 2)
    both = np.sum(steps)
    steps.clear()
    found = embedded(source, tmp_path / f"one.{ending}", *flags, "--layers", layer)
    assert_identical(found, {key: layers[layer] for key, layers in whole.items()})
    assert np.sum(steps) == both * layer / 2
