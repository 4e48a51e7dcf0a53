import itertools

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy

from flash_elmo.checkpoints import seeded
from flash_elmo.checkpoints.softmax import SPECIAL, Softmax, Vocabulary
from flash_elmo.checkpoints.writer import datasets_of, options_of
from flash_elmo.training import corpus as corpus_module
from flash_elmo.training.batches import Batches
from flash_elmo.training.corpus import read_corpus
from flash_elmo.training.initial import softmax_for
from flash_elmo.training.optimizer import orthogonalised
from flash_elmo.training.recipe import Recipe, rates
from flash_elmo.training.sampled_softmax import (
    IGNORED,
    Sample,
    draw_sample,
    sampled_loss,
    sampling_chances,
)
from tests.helpers import TINY, assert_close, randn

SENTENCES = st.lists(
    st.lists(st.sampled_from(["a", "bb", "猫"]), min_size=1, max_size=4), min_size=1
)


@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 2), st.integers(1, 3))
@example(cells=6, width=6, highways=0, layers=1)  # projections between equal sizes
def test_writing_undoes_reading(cells, width, highways, layers):
    shape = seeded.Shape(cells, width, highways, 3, ((1, 2), (3, 4)), layers)
    weights = seeded.checkpoint(shape).weights()
    assert options_of(weights) == seeded.options(shape)
    assert_close(datasets_of(weights), seeded.datasets(shape))


@given(SENTENCES, st.integers(1, 4), st.integers(1, 5))
def test_each_row_reads_on_through_the_ring(tmp_path, monkeypatch, sentences, rows, steps):
    monkeypatch.setattr(corpus_module, "_CHUNK", 7)
    corpus = read_corpus(sentences, tmp_path)
    ring = [word for sentence in sentences for word in ("<S>", *sentence, "</S>")]
    assert corpus.counts.tolist() == [ring.count(word) for word in corpus.words]
    windows = [corpus.window(step, rows, steps) for step in range(len(ring))]
    read = np.concatenate([window[:, :-1] for window in windows], axis=1)
    ahead = np.concatenate([window[:, 1:] for window in windows], axis=1)
    assert (ahead == np.roll(read, -1, axis=1)).all()
    for direction, text in zip(read, (ring, ring[::-1]), strict=True):
        for row in range(rows):
            start = row * len(ring) // rows
            assert [corpus.words[i] for i in direction[:, row]] == (
                text[start:] + text[:start]
            ) * steps
    assert not list(tmp_path.iterdir())


def test_a_batch_predicts_what_follows_in_each_direction(tmp_path):
    corpus, vocabulary = read_corpus([["a", "rare"]], tmp_path), Vocabulary([*SPECIAL, "a"])
    recipe = Recipe(batch_size=1, unroll=4)
    batches = Batches(corpus, vocabulary, seeded.checkpoint(TINY).weights(), recipe)
    batch, count = batches.at(0, slice(None))
    assert batch.targets[:, :, 0].tolist() == [[3, 2, 1, IGNORED], [2, 3, 0, IGNORED]]
    assert count == 6


def test_dropout_has_its_rate_and_keeps_the_mean(tmp_path):
    corpus, weights = read_corpus([["a"]], tmp_path), seeded.checkpoint(TINY).weights()
    batches = Batches(corpus, Vocabulary(SPECIAL), weights, Recipe(batch_size=999, dropout=0.3))
    first, second = (batches.at(step, slice(None))[0].dropout for step in range(2))
    assert ((first == 0).float().mean(), first.mean()) == pytest.approx((0.3, 1), abs=0.02)
    assert not first.equal(second)


@given(st.lists(st.integers(1, 10**6), min_size=1, max_size=40), st.integers(1, 50))
def test_the_chances_add_up_and_follow_the_counts(counts, samples):
    chances = sampling_chances(np.sort(counts).astype(float), samples)
    assert chances.sum() == pytest.approx(min(samples, len(counts)))
    assert chances[0] > 0 and chances[-1] <= 1 and (np.diff(chances) >= 0).all()


def test_a_sample_of_every_word_gives_the_full_softmax():
    states, weight, bias = randn(4, 3), randn(6, 3, seed=1), randn(6, seed=2)
    targets = np.array([5, IGNORED, 0, 5])
    ours = sampled_loss(states, targets, weight, bias, Sample(np.arange(6), np.ones(6)))
    assert_close(
        ours, cross_entropy(states @ weight.T + bias, torch.tensor(targets), reduction="sum")
    )


def test_the_sampled_loss_is_least_at_the_true_probabilities():
    """The expected gradient, over every sample that could be drawn."""
    counts = np.array([40, 20, 10, 5, 3, 1, 1])
    chances, targets = sampling_chances(counts * 1.0, 3), np.arange(7).repeat(counts)
    bias = torch.tensor(counts).log().requires_grad_()
    for drawn in itertools.product([False, True], repeat=7):
        sample = Sample(np.flatnonzero(drawn), chances)
        loss = sampled_loss(torch.zeros(80, 1), targets, torch.zeros(7, 1), bias, sample)
        (loss * np.where(drawn, chances, 1 - chances).prod()).backward()
    assert_close(bias.grad, torch.zeros(7))


def test_each_word_is_drawn_with_its_chance():
    chances, rng = np.array([1, 0.5, 0.1]), np.random.default_rng(0)
    drawn = np.concatenate([draw_sample(chances, rng).words for _ in range(4000)])
    assert np.bincount(drawn) / 4000 == pytest.approx(chances, abs=0.03)


def test_new_words_share_what_was_unknown(tmp_path):
    old = Softmax(randn(4, 5), randn(4), Vocabulary([*SPECIAL, "a"]))
    new = softmax_for(read_corpus([list("abbbbccd")], tmp_path), 9, 5, old)
    assert new.vocabulary.words == (*SPECIAL, "a", "b", "c")
    before, after = ((x.weight @ randn(5) + x.bias).softmax(0) for x in (old, new))
    assert_close(after, before[[0, 1, 2, 3, 2, 2]] * torch.tensor([1, 1, 0.2, 1, 0.5, 0.3]))


@pytest.mark.parametrize("shape", [(8, 50), (50, 8), (1, 1)])
def test_orthogonalising_keeps_the_directions_and_evens_their_sizes(shape):
    u, _, v = torch.linalg.svd(randn(*shape), full_matrices=False)
    sizes = u.T @ orthogonalised(u * torch.logspace(0, -2, len(v)) @ v) @ v.T
    assert_close(sizes, sizes.diag().diag())
    assert sizes.diag().min() > 0.65 and sizes.diag().max() < 1.25
    assert not orthogonalised(torch.zeros(shape)).any()


def test_the_rate_rises_holds_and_falls():
    found = [rates(step, 10_000, False)[0] for step in (0, 99, 199, 5000, 7500, 9999)]
    assert found == pytest.approx([0.005, 0.5, 1, 1, 0.5, 0.0002])
