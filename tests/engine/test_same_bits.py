"""Stateless vectors depend on the sentence alone, to the last bit."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flash_elmo import Elmo, batch_to_ids, load
from flash_elmo.checkpoints import seeded
from tests.helpers import TEXT, assert_identical

# Three groups of cells, so that the order in which they are added matters.
WEIGHTS = seeded.checkpoint(seeded.ODD._replace(cells=300)).weights()
SHORT = [sentence[: 1 + i % 5] for i, sentence in enumerate(TEXT)]
CALLS = st.lists(
    st.tuples(
        st.integers(1, 5),  # threads
        st.integers(1, 40),  # rows in a group
        st.integers(40, 90),  # tokens in a window
        st.integers(1, 50).flatmap(
            lambda n: st.lists(st.sampled_from(SHORT), min_size=n, max_size=n)
        ),
    ),
    min_size=1,
    max_size=3,
)


def embedder(backend, cache_bytes):
    engine = backend.engine(WEIGHTS, cache_mb=cache_bytes / 1e6)
    return lambda batch: list(engine.embed_batch(batch))


def test_whatever_the_batch_order_threads_or_cache(cpu_backend, set_threads):
    set_threads(1)
    one_by_one = embedder(cpu_backend, 0)
    alone = {tuple(sentence): one_by_one([sentence])[0] for sentence in SHORT}

    @settings(max_examples=3 if "emulated" in cpu_backend.name else 12)
    @given(CALLS, st.sampled_from([0, 3e5, 1e7]))
    def check(calls, cache_bytes):
        embed = embedder(cpu_backend, cache_bytes)
        for threads, rows, tokens, batch in calls:
            cpu_backend.max_rows, cpu_backend.max_tokens = rows, tokens
            set_threads(threads)
            assert_identical(embed(batch), [alone[tuple(sentence)] for sentence in batch])

    check()


@pytest.mark.parametrize("precision", ["fp32", "bf16", "int16", "int8"])
def test_through_the_public_names(odd, odd_folder, precision):
    model = load(odd_folder, precision=precision)
    assert_identical(model.embed(TEXT * 7)[-len(TEXT) :], [model.embed([s])[0] for s in TEXT])
    elmo = Elmo(*odd, 1, dropout=0, stateful=False, precision=precision)
    (together,) = elmo(batch_to_ids(TEXT))["elmo_representations"]
    for row, sentence in zip(together, TEXT, strict=True):
        (alone,) = elmo(batch_to_ids([sentence]))["elmo_representations"]
        assert_identical(row[: len(sentence)], alone[0])
