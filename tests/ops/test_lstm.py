import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from flash_elmo.backends.reference import ReferenceStack
from flash_elmo.engine.layers import Steps
from flash_elmo.engine.sentences import Sentences
from tests.helpers import assert_identical, assert_within, exact, on, randn
from tests.ops.weights import stack_weights


def check(backend, weights, lengths):
    cells, width = weights.layers[0][0].projection.shape
    vectors = randn(11, width)
    sentences = Sentences(np.arange(sum(lengths)) * 7 % 11, np.array(lengths))
    state = tuple(randn(2, len(lengths), 2 * size, scale=0.5) for size in (width, cells))
    layers, final = backend.stack(on(backend, weights)).run(
        on(backend, vectors), sentences, on(backend, state)
    )
    wanted, wanted_final = ReferenceStack(exact(weights)).run(vectors, sentences, state)
    for ours, theirs in zip([*layers, *final], [*wanted, *wanted_final], strict=True):
        assert_within(ours, theirs, backend.precision)
    return wanted_final


@pytest.mark.parametrize(
    "cells, width, lengths",
    [(1, 1, [3]), (83, 19, [5, 0, 9, 1, 9]), (128, 64, [4]), (270, 70, list(range(1, 15)))],
)
def test_lstm_matches_reference(backend, cells, width, lengths):
    check(backend, stack_weights(cells, width), lengths)


def test_both_clips_fire(backend):
    h, c = check(backend, stack_weights(40, 12), [6, 7])
    assert (h.abs().max(), c.abs().max()) == (0.7, 0.9)


def test_no_clips_and_no_skip_connections(backend):
    h, c = check(backend, stack_weights(40, 12, (math.inf, math.inf), skip=False), [6, 7])
    assert h.abs().max() > 0.7 and c.abs().max() > 0.9


def test_state_crosses_windows_and_groups_of_rows(backend):
    backend.max_rows, backend.max_tokens = 3, 5
    check(backend, stack_weights(20, 9), [7, 2, 12, 1, 3, 3, 8])


@pytest.mark.parametrize("threads", [1, 3, 7])
def test_threads_that_do_not_divide_the_cells(cpu_backend, set_threads, threads):
    set_threads(threads)
    check(cpu_backend, stack_weights(200, 9), [2] * 50 + [3] * 25)


def test_nan_in_one_sentence_shows_there_and_nowhere_else(backend):
    vectors = randn(2, 9)
    vectors[1, 4] = torch.nan
    stack = backend.stack(on(backend, stack_weights(20, 9)))
    sentences = Sentences(np.array([0, 0, 1]), np.array([2, 1]))
    layers, _ = stack.run(on(backend, vectors), sentences, stack.zero)
    layers = torch.as_tensor(layers)
    assert layers[1:, 2].isnan().all() and layers[:, :2].isfinite().all()


@given(st.integers(8, 150), st.integers(8, 70), st.lists(st.integers(0, 5), max_size=14))
def test_any_shape(backend, cells, width, lengths):
    check(backend, stack_weights(cells, width), [2, *lengths])


def test_an_identity_projection_is_not_packed(cpu_backend):
    weights = stack_weights(70, 70, (0.9, 0.3))
    layers = tuple(tuple(x._replace(projection=torch.eye(70)) for x in y) for y in weights.layers)
    h, _ = check(cpu_backend, weights._replace(layers=layers), [5, 2, 3])
    assert h.abs().max() == 0.3
    assert cpu_backend.lstm(*layers[0]).native.describe()["projected"] == 0


def test_from_inputs_is_the_product_and_then_the_steps(backend):
    check_from_inputs(backend, [7, 3, 2, 2])


def test_input_products_are_the_same_in_the_step_and_in_windows(cpu_backend):
    check_from_inputs(cpu_backend, [70, 30] + [3] * 100 + [1])


def check_from_inputs(backend, sizes):
    layer = backend.lstm(*on(backend, stack_weights(20, 70)).layers[0])
    x, rng = backend.place(on(backend, randn(2, sum(sizes), 70))), np.random.default_rng(0)
    slots = np.stack([np.zeros(sizes[0], np.int64), rng.permutation(sizes[0])])
    steps = [Steps(rng.permutation(sum(sizes)), np.array(sizes), slots) for _ in range(2)]
    states = [on(backend, (randn(2, sizes[0], 70), randn(2, sizes[0], 20))) for _ in range(2)]
    states = list(map(backend.place, states))
    gates = [f(x[d], backend.empty(sum(sizes), f.width)) for d, f in enumerate(layer.inputs)]
    assert_identical(
        [layer.from_inputs(x, steps, x, *states[0]), *states[0]],
        [layer(gates, steps, x, *states[1]), *states[1]],
    )
