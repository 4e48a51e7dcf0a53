import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from flash_elmo.engine import schedule


@given(st.lists(st.integers(0, 30)), st.integers(1, 9), st.integers(9, 40))
def test_each_sentence_is_read_once_in_each_direction(lengths, max_rows, max_tokens):
    lengths = np.array(lengths, np.int64)
    ends, read = lengths.cumsum(), [[] for _ in lengths]
    for group in schedule.groups(lengths, max_rows):
        assert len(group) <= max_rows
        for sizes, places in schedule.windows(ends[group], lengths[group], max_tokens):
            assert sizes.sum() == places.shape[1] <= max_tokens
            rows = np.concatenate([group[:size] for size in sizes])
            for row, both in zip(rows, places.T.tolist(), strict=True):
                read[row].append(both)
    for end, length, visits in zip(ends, lengths, read, strict=True):
        assert visits == [[end - length + t, end - 1 - t] for t in range(length)]
