import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from flash_elmo import reference
from flash_elmo.characters import word_ids
from tests.helpers import assert_within, exact, on
from tests.ops.weights import conv_weights


def check(backend, ids, size, filters, activation):
    conv = conv_weights(size, filters, activation)
    ours = backend.char_conv(on(backend, conv))(ids)
    assert_within(ours, reference.char_conv(torch.from_numpy(ids), exact(conv)), backend.precision)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize(
    "size, filters", [(1, [(1, 1)]), (5, [(1, 7), (3, 13), (4, 21)]), (16, [(2, 32), (7, 130)])]
)
def test_char_conv_matches_reference(backend, size, filters, activation):
    # From no letters to too many, passing the lengths at which the last window of padding goes.
    lengths = [0, 1, 5, *range(40, 50)]
    words = ["<S>", "猫", *(("abcdefg" * 7)[:length] for length in lengths)]
    check(backend, word_ids(words, 50), size, filters, activation)


@given(st.integers(1, 12), st.integers(1, 9), st.integers(1, 70), st.data())
def test_any_ids_and_widths(backend, characters, size, count, data):
    span = data.draw(st.integers(1, characters))
    word = st.lists(st.sampled_from([0, 7, 261]), min_size=characters, max_size=characters)
    ids = np.array(data.draw(st.lists(word, min_size=1, max_size=5)), np.int32)
    check(backend, ids, size, [(span, count)], "tanh")
