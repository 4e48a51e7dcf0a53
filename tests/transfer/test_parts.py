import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from flash_elmo import load
from flash_elmo.checkpoints.sources import read_with_softmax
from flash_elmo.training.corpus import read_corpus
from flash_elmo.transfer.bilms import Frozen, Tunable
from flash_elmo.transfer.crf import Crf
from flash_elmo.transfer.fitting import fit_heads
from flash_elmo.transfer.head import Head, HeadShape, Standardiser
from flash_elmo.transfer.labelled import Example
from flash_elmo.transfer.loop import shuffled_batches
from flash_elmo.transfer.options import FitOptions
from flash_elmo.transfer.schemes import CLASSES, TAGS
from flash_elmo.transfer.spans import SpanPredictor, choose_spans
from flash_elmo.transfer.tasks import Task
from flash_elmo.transfer.ulmfit import layered
from tests.helpers import assert_close, randn

CPU = torch.device("cpu")
BATCH = [["The", "owl", "hooted", "."], ["cow"], ["The", "yak"]]


@given(st.lists(st.integers(1, 4), min_size=1, max_size=3), st.integers(0, 99))
def test_the_crf_agrees_with_trying_every_path(lengths, seed):
    crf = Crf(3)
    crf.load_state_dict(
        {k: randn(*x.shape, seed=seed + len(k)) for k, x in crf.state_dict().items()}
    )
    scores, tags = randn(sum(lengths), 3, seed=seed), (randn(sum(lengths)) * 9).long() % 3
    with torch.inference_mode():
        found = scores, tags, crf.best(scores, lengths), crf.probabilities(scores, lengths)
    loss = 0
    for own, right, best, chances in zip(*(x.split(lengths) for x in found), strict=True):
        length = len(own)
        paths = list(itertools.product(range(3), repeat=length))
        totals = torch.stack(
            [
                crf.first[path[0]]
                + own[range(length), path].sum()
                + sum(crf.transitions[pair] for pair in itertools.pairwise(path))
                + crf.last[path[-1]]
                for path in paths
            ]
        )
        assert tuple(best.tolist()) == paths[totals.argmax()]
        taken = torch.nn.functional.one_hot(torch.tensor(paths))
        assert_close(chances, (totals.softmax(0)[:, None, None] * taken).sum(0))
        loss -= totals.log_softmax(0)[paths.index(tuple(right.tolist()))]
    assert_close(crf.loss(scores, tags, lengths), loss)


def test_the_crf_makes_nothing_of_size_tags_squared_for_each_token_or_sentence():
    tags, lengths = 300, [40] + [2] * 200
    crf, scores, kept = Crf(tags), randn(sum(lengths), tags), {}
    crf.transitions.data = randn(tags, tags)

    def keep(x):
        kept[x.data_ptr()] = x
        return x

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda x: x):
        crf.probabilities(scores, lengths)
    assert 0 < sum(x.numel() for x in kept.values()) < 10 * (scores.numel() + tags**2)
    with torch.no_grad():  # so many sentences are decoded in parts
        alone = [crf.best(own, [len(own)]) for own in scores.split(lengths)]
        assert crf.best(scores, lengths).equal(torch.cat(alone))


def test_the_crf_stays_finite_where_a_move_is_all_but_forbidden():
    crf, scores = Crf(2), torch.tensor([[500.0, 0], [0, 1]], requires_grad=True)
    crf.transitions.data[0, 1] = -300
    loss = crf.loss(scores, torch.tensor([0, 0]), [2])
    loss.backward()
    assert abs(loss.item()) < 1e-3 and scores.grad.abs().max() < 1e-3


@pytest.mark.parametrize("kind", [CLASSES, TAGS])
def test_a_sentence_scores_the_same_alone_and_among_longer_ones(kind):
    head = Head(HeadShape(kind, ["a", "b"], ["the"], 3, 4, 5, True, True), 0.5).eval()
    batch = [BATCH[1], ["the"] * 70, *BATCH]
    layers = randn(3, 78, 4)
    parts = zip(batch, layers.split(list(map(len, batch)), dim=1), strict=True)
    together = head(batch, layers)
    assert_close(together, torch.cat([head([tokens], own) for tokens, own in parts]))


def test_a_pair_scores_the_same_alone_and_among_others():
    head = Head(HeadShape(CLASSES, ["a", "b"], ["the"], 3, 4, 5, True, True, pairs=True)).eval()
    batch, layers = [["the"] * 9, *BATCH], randn(3, 16, 4)
    alone = [head(batch[:2], layers[:, :13]), head(batch[2:], layers[:, 13:])]
    assert_close(head(batch, layers), torch.cat(alone))
    shared = [1] * 9 + [1, 0, 0, 0] + [0] + [0, 0]  # "The" is in the first pair's other text only
    assert head.comparer.overlaps(batch).equal(head.comparer.overlap.weight[shared])


def test_a_tag_depends_on_both_sides():
    head, layers = Head(HeadShape(TAGS, ["a", "b"], [], 1, 4, 5, False, False)), randn(1, 7, 4)
    head(BATCH, layers.requires_grad_())[1, 0].backward()
    assert layers.grad[0].any(dim=1).tolist() == [True] * 4 + [False] * 3


def test_features_are_standardised_and_a_constant_one_is_not_blown_up():
    sample = randn(2, 50, 4) * torch.tensor([1, 30])[:, None, None] + 7
    sample[:, :, 0] = 3
    (standardiser := Standardiser(2, 4)).measure(sample)
    found = standardiser(sample)
    assert found.mean(1).abs().max() < 1e-4
    assert (found[:, :, 1:].std(1, correction=0) - 1).abs().max() < 0.02
    floor = sample.var(1, correction=0).mean(1) / 100 + 1e-6
    assert_close(standardiser.scale[:, 0, 0], floor.rsqrt())


@pytest.mark.parametrize("width", [0, 4])
def test_the_scale_and_offset_of_a_layer_change_nothing(width):
    examples = [
        Example(tokens, [label], [i])
        for i, (tokens, label) in enumerate(zip(BATCH, "aba", strict=True))
    ]
    own = dict(zip(map(tuple, BATCH), randn(2, 7, width).split([4, 1, 2], dim=1), strict=True))

    def scores(scale, offset):
        def bilm(batch):
            return torch.cat([own[tuple(tokens)] for tokens in batch], dim=1) * scale + offset

        fitted = fit_heads([Task(CLASSES, examples, examples)], bilm, FitOptions(epochs=3), len)
        return fitted.heads[0].eval()(BATCH, bilm(BATCH))

    assert_close(scores(torch.tensor([[[2.0]], [[16.0]]]), 3), scores(1, 0))


def test_the_tunable_bilm_starts_as_the_frozen_one_and_has_its_loss(toy, tmp_path):
    known = BATCH[:2]
    bilm = Tunable(*read_with_softmax(toy), read_corpus(known, tmp_path), CPU)
    layers, top = bilm.read(known)
    assert_close(layers, Frozen(load(toy).embed, known, CPU)(known))
    total = load(toy)._language_model().total(known)
    wanted = -(total.forward + total.backward) / 2 / total.predictions
    assert bilm.language_loss(known, top, np.random.default_rng(0)).item() == pytest.approx(
        wanted, abs=1e-4
    )


def test_a_span_is_predicted_from_its_two_neighbours_alone():
    top = randn(6 + 7, 2 * 3).requires_grad_()
    states, places = SpanPredictor(3)(top, [4, 5], [[], [range(1, 3)]])
    assert places.tolist() == [8, 9] and not states[0].equal(states[1])
    states.sum().backward()
    assert top.grad.unflatten(1, (2, 3)).any(dim=2).nonzero().tolist() == [[7, 0], [10, 1]]


@given(st.integers(1, 30), st.integers(0, 99))
def test_spans_are_the_entities_and_phrases_inside_the_sentence(length, seed):
    first, *rest = choose_spans(length, [range(length)], np.random.default_rng(seed))
    assert first == range(length) and rest
    assert all(0 <= span.start < span.stop <= length for span in rest)


def test_the_rates_of_ulmfit():
    top, middle, low = (group.rate for group in layered([[], [], []], 1, 10, [0, 1, 2]))
    assert [top(done) for done in (0, 1, 5.5, 10)] == pytest.approx([1 / 32, 1, 33 / 64, 1 / 32])
    assert (middle(0.9), middle(1), low(1.9)) == pytest.approx((0, 1 / 2.6, 0))
    assert low(2) == pytest.approx(top(2) / 2.6**2)


@given(st.lists(st.integers(1, 90), min_size=1, max_size=3), st.integers(1, 5))
def test_an_epoch_has_every_example_of_every_task_once(counts, size):
    tasks = [[Example(["a"] * (i % 7), [], [n, i]) for i in range(c)] for n, c in enumerate(counts)]
    batches = shuffled_batches(tasks, size, np.random.default_rng(0))
    assert all(len(some) <= size and x.lines[0] == n for n, some in batches for x in some)
    assert sorted(x for _, some in batches for x in some) == sorted(itertools.chain(*tasks))
