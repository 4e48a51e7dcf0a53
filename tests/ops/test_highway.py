import pytest
from hypothesis import given
from hypothesis import strategies as st

from flash_elmo import reference
from tests.helpers import assert_within, exact, on, randn
from tests.ops.weights import highway_weights


def check(backend, x, bias_scale=1.0):
    layer = highway_weights(x.shape[1], bias_scale)
    ours = backend.highway(on(backend, layer))(x.to(backend.device))
    assert_within(ours, reference.highway(x.double(), exact(layer)), backend.precision)


@pytest.mark.parametrize("words, channels", [(1, 41), (17, 128), (301, 33), (7, 530)])
def test_highway_matches_reference(backend, words, channels):
    check(backend, randn(words, channels))


def test_saturated_gates(backend):
    check(backend, randn(5, 40), bias_scale=1e4)


def test_input_that_is_not_contiguous(backend):
    check(backend, randn(40, 9).T)


@given(st.integers(1, 30), st.integers(1, 100))
def test_any_shape(backend, words, channels):
    check(backend, randn(words, channels))
