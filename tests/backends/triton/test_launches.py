"""The launch path and its graphs, on the stand-in for a GPU."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from flash_elmo import reference
from flash_elmo.backends import GPU_PRECISIONS
from flash_elmo.checks import self_check
from flash_elmo.engine.layers import Steps
from flash_elmo.weights import LinearWeights
from tests.conftest import poisoned
from tests.helpers import assert_identical, assert_within, exact, randn
from tests.ops.test_lstm import check, stack_weights


@pytest.fixture
def backend(interpreted):
    return poisoned(interpreted.backend("fp32", coarse=True))


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_the_shipped_tiles_pass_the_first_use_check(interpreted, precision):
    backend = poisoned(interpreted.backend(precision))
    self_check.verify(backend)
    assert backend.gpu.replays > backend.gpu.captures == 4


def test_the_first_use_check_catches_a_graph_that_replays_only_once(backend):
    capture = backend.gpu.capture

    def faulty(launches):
        replays = iter([capture(launches)])
        return lambda: next(replays, lambda: None)()

    backend.gpu.capture = faulty
    with pytest.raises(RuntimeError, match="disagree with the reference"):
        self_check.verify(backend)


def test_one_graph_serves_other_models_and_lengths_after_the_first_is_freed(backend):
    with torch.inference_mode():
        check(backend, stack_weights(20, 9), [2])
    gc.collect()
    check(backend, stack_weights(64, 64, clips=(0.3, 0.2), skip=False), [8, 7, 1])
    assert (backend.gpu.captures, backend.gpu.replays) == (1, 4)


@pytest.mark.slow
def test_a_long_sentence_takes_a_replay_for_every_32_steps(backend):
    check(backend, stack_weights(8, 8), [41])
    assert (backend.gpu.captures, backend.gpu.replays) == (2, 2 * 2)


def test_rows_that_fill_several_blocks_and_finish_early(backend):
    check(backend, stack_weights(20, 9), [2] * 65 + [1] * 64)


def test_each_stream_has_frames_of_its_own(backend):
    for stream in (0, 7, 0):
        backend.gpu.current_stream = stream
        check(backend, stack_weights(20, 9), [1])
    assert backend.gpu.captures == 2


def test_threads_that_share_a_graph(backend):
    check(backend, stack_weights(8, 8), [1])
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda cells: check(backend, stack_weights(cells, 9), [3]), [10, 20, 30]))


def test_the_stand_in_notices_a_stale_address(backend):
    address, first = backend.gpu.address, []

    def stale(tensor):
        if tensor.shape == (3, 64):
            first.append(address(torch.zeros(1 << 20)))
            return first[0]
        return address(tensor)

    backend.gpu.address = stale
    with pytest.raises(Exception, match="outside every live tensor"):
        check(backend, stack_weights(20, 9), [1, 1, 1])


def test_input_and_output_at_any_stride_and_alignment(backend):
    layer = LinearWeights(randn(64, 64, scale=0.1), randn(64))
    x, out = randn(1 + 3 * 64)[1:].view(3, 64), backend.empty(64, 3).T
    backend.linear(layer)(x, out)
    assert_within(out, reference.linear(x.double(), exact(layer)))


def test_rows_past_two_to_the_31_entries(backend):
    cell, row = stack_weights(64, 64).layers[0][0], 2**31 // 256 + 3
    try:
        table = torch.empty(row + 1, 256)  # only the pages of two rows are ever touched
    except RuntimeError:
        pytest.skip("needs 8.6 GB of address space")
    layer, x, one = backend.lstm(cell, cell), randn(1, 64), np.ones(1, np.int64)

    def run(row):
        gates = layer.inputs[0](x, table, row * one)
        h, c = torch.zeros(2, 1, 64), torch.zeros(2, 1, 64)
        return layer([gates, gates], [Steps(row * one, one)] * 2, None, h, c)

    assert_identical(run(row), run(0))


@pytest.mark.parametrize("precision", GPU_PRECISIONS)
def test_operands_round_to_nearest_and_keep_every_nan(interpreted, precision):
    backend = interpreted.backend(precision, coarse=True)
    step = {"fp32": 2**-23, "tf32": 2**-10, "fp16": 2**-10, "bf16": 2**-7}[precision]
    x = torch.tensor([[1 + 0.75 * step], [-1 - 0.25 * step], [0]])
    x.view(torch.int32)[2] = 0x7FFFFFFF  # a GPU's own NaN
    layer = LinearWeights(torch.tensor([[1, 1 - 0.125 * step]]), torch.zeros(2))
    out = backend.linear(layer)(x, backend.empty(3, 2))
    assert out[:2].tolist() == [[1 + step] * 2, [-1, -1]] and out[2].isnan().all()


def test_weights_too_large_for_fp16_are_refused(interpreted):
    layer = LinearWeights(torch.full((1, 1), 1e5), torch.zeros(1))
    with pytest.raises(ValueError, match=r"too large for fp16.*bf16"):
        interpreted.backend("fp16").linear(layer)
