"""Each backward kernel against the float64 reference, for every input and parameter."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.overrides import TorchFunctionMode

from flash_elmo import reference, threads
from flash_elmo.backends import gradients
from flash_elmo.backends.reference import ReferenceStack
from flash_elmo.backends.trainable import TrainableStack
from flash_elmo.characters import word_ids
from flash_elmo.checks.tolerance import FP32_LIMIT, RELATIVE_LIMITS, compare_gradients
from flash_elmo.engine.sentences import Sentences
from flash_elmo.weights import map_tensors, tensors_of
from tests.helpers import assert_identical, assert_within, exact, on, randn
from tests.ops.weights import conv_weights, highway_weights, stack_weights


class RoundedProducts(TorchFunctionMode):
    """Rounds both sides of each product as a GPU precision does, and leaves gradients alone.

    The reference then clips the same values and picks the same windows as the kernels. Otherwise,
    on inputs this small, one value on the other side of a clip would outweigh all the arithmetic.
    """

    def __init__(self, precision):
        super().__init__()
        self.dtype = {"fp32": torch.float64, "bf16": torch.bfloat16}.get(precision, torch.half)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__ in ("matmul", "conv1d"):
            args = *(x + (x.to(self.dtype) - x).detach() for x in args[:2]), *args[2:]
        return function(*args, **kwargs or {})


def results_and_gradients(function, given):
    given = map_tensors(lambda x: x.clone().requires_grad_(), given)
    outs = tensors_of(function(*given))
    grads = [randn(*out.shape, seed=i).to(out) for i, out in enumerate(outs)]
    return outs, torch.autograd.grad(outs, tensors_of(given), grads, materialize_grads=True)


def check(backend, ours, theirs, *given):
    outs, found = results_and_gradients(ours, on(backend, given))
    with RoundedProducts(backend.precision):
        wanted_outs, wanted = results_and_gradients(theirs, exact(given))
    for out, wanted_out in zip(outs, wanted_outs, strict=True):
        assert_within(out, wanted_out, backend.precision)
    assert [x.shape for x in found] == [x.shape for x in wanted]
    error = compare_gradients(found, wanted, backend.precision)
    assert error.relative <= RELATIVE_LIMITS.get(backend.precision, FP32_LIMIT), error
    return found


def check_conv(backend, ids, conv):
    return check(
        backend,
        lambda conv: gradients.char_conv(backend, ids, conv),
        lambda conv: reference.char_conv(torch.from_numpy(ids), conv),
        conv,
    )


def check_highway(backend, words, channels):
    return check(
        backend,
        lambda x, layer: gradients.highway(backend, x, layer),
        reference.highway,
        *(randn(words, channels), highway_weights(channels)),
    )


def check_lstm(backend, weights, lengths):
    cells, width = weights.layers[0][0].projection.shape
    sentences = Sentences(np.arange(sum(lengths)) * 7 % 11, np.array(lengths))
    state = tuple(randn(2, len(lengths), 2 * size, scale=0.5) for size in (width, cells))
    return check(
        backend,
        lambda x, state, weights: TrainableStack(backend, weights).run(x, sentences, state),
        lambda x, state, weights: ReferenceStack(weights).run(x, sentences, state),
        *(randn(11, width), state, weights),
    )


@pytest.mark.parametrize(
    "size, filters, activation",
    [(1, [(1, 1)], "tanh"), (5, [(1, 7), (3, 13)], "relu"), (18, [(2, 33), (4, 37)], "tanh")],
)
def test_char_conv(trainable, size, filters, activation):
    words = ["<S>", "猫", "", "aaaaaa", "abcdefg", "abcdefghijkl"]
    check_conv(trainable, word_ids(words, 10), conv_weights(size, filters, activation))


def test_char_conv_of_more_words_than_a_tile_has_rows(trainable):
    check_conv(trainable, word_ids(list(map(str, range(70))), 4), conv_weights(3, [(2, 5)], "relu"))


@pytest.mark.parametrize("words, channels", [(1, 41), (17, 128), (150, 33)])
def test_highway(trainable, words, channels):
    check_highway(trainable, words, channels)


@pytest.mark.parametrize(
    "cells, width, lengths", [(1, 1, [3]), (83, 19, [2, 0, 9, 1, 9]), (64, 70, [1] * 17 + [2])]
)
def test_lstm(trainable, cells, width, lengths):
    check_lstm(trainable, stack_weights(cells, width), lengths)


def test_each_clip_stops_gradients(trainable):
    """Each is right, and far from the gradient that ignores a clip."""
    found = [
        check_lstm(trainable, stack_weights(20, 6, clips, skip=False), [3, 2])[0]
        for clips in [(math.inf, math.inf), (0.4, math.inf), (math.inf, 0.2)]
    ]
    assert all((other - found[0]).norm() > 0.2 * found[0].norm() for other in found[1:])


def test_only_empty_sentences(trainable):
    weights = on(trainable, stack_weights(5, 3))
    stack, x = TrainableStack(trainable, weights), on(trainable, randn(2, 3)).requires_grad_()
    layers, _ = stack.run(x, Sentences(np.zeros(0, np.int64), np.zeros(2, np.int64)), stack.zero)
    layers.sum().backward()
    assert layers.shape == (3, 0, 6) and not x.grad.any()


def test_the_threads_change_no_bit(cpu_target, set_threads):
    """More than 16 blocks of cells, so that a group has several and the last is short."""
    set_threads(1)  # torch's own products do depend on its threads
    found = []
    for count in (1, 3):
        with threads.using(count):
            backend, conv = cpu_target("fp32"), conv_weights(4, [(2, 99)], "relu")
            found.append(check_conv(backend, word_ids(["a", "cat"], 6), conv))
            found[-1] += check_lstm(backend, stack_weights(1100, 5), [2] * 30 + [3] * 7)
    assert_identical(*found)


@settings(max_examples=10)
@given(st.integers(2, 150), st.integers(2, 70), st.lists(st.integers(0, 5), max_size=14))
def test_any_shape(cpu_target, cells, width, lengths):
    backend = cpu_target("fp32")
    check_lstm(backend, stack_weights(cells, width), [2, *lengths])
    check_highway(backend, 1 + len(lengths), cells)
    ids = word_ids(["ab" * n for n in [2, *lengths]], 9)
    check_conv(backend, ids, conv_weights(1 + width % 20, [(1 + cells % 9, cells)], "tanh"))
