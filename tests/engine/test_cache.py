import contextlib

import torch
from hypothesis import given
from hypothesis import strategies as st

from flash_elmo import load
from flash_elmo.backends import available
from flash_elmo.backends.cpu.layers import Linear
from flash_elmo.engine.cache import RowCache
from tests.helpers import TEXT


def four_rows():
    cache = RowCache(available(torch.device("cpu"), "fp32")[0], 1400, width=1, key_bytes=1)
    assert cache.capacity == 4
    return cache


def fetch(cache, keys, interrupted=False):
    """The values found, and the keys that had to be computed. A key's value is itself."""
    computed = []

    def fill(which, rows):
        computed.extend(keys[i] for i in which)
        cache.table[rows, 0] = torch.tensor(computed).float()
        if interrupted:
            cache.table[rows] = -1
            raise KeyboardInterrupt

    return cache.table[cache.fetch([bytes([key]) for key in keys], fill), 0].tolist(), computed


@given(st.lists(st.tuples(st.lists(st.integers(0, 7), max_size=4), st.booleans()), min_size=9))
def test_rows_are_right_after_any_evictions_and_interruptions(calls):
    cache = four_rows()
    for keys, interrupted in calls:
        with contextlib.suppress(KeyboardInterrupt):
            assert fetch(cache, keys, interrupted)[0] == keys


def test_the_least_recently_used_row_gives_way():
    cache = four_rows()
    for keys in ([1], [2], [3, 4], [1], [5]):
        fetch(cache, keys)
    assert fetch(cache, [1, 2, 3, 5])[1] == [2]


def test_the_tables_stay_within_the_limit(odd_folder):
    model = load(odd_folder, cache_mb=1)
    caches = [model._engine.encoder.cache, *model._engine.stack.caches]
    assert 0.5e6 < sum(cache.table.nbytes for cache in caches) <= 1e6


def test_known_words_skip_the_encoder_and_the_first_input_product(odd_folder, monkeypatch):
    model = load(odd_folder)
    model.embed(TEXT)
    rows, linear = [], Linear.__call__
    monkeypatch.setattr(Linear, "__call__", lambda *a: rows.append(len(a[1])) or linear(*a))
    model.embed(TEXT[:1])
    assert rows == []
    model.embed([[*TEXT[0], "unseen"]])
    assert rows == [1] * 3  # its projection, and its input product in each direction
