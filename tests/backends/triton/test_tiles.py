"""Every tile that `tune` may choose, under the interpreter."""

import builtins
import sys
from collections import defaultdict

import numpy as np
import pytest
import torch

from flash_elmo import reference
from flash_elmo.backends import GPU_PRECISIONS
from flash_elmo.characters import word_ids
from flash_elmo.checks import full_check
from flash_elmo.engine.layers import Steps
from flash_elmo.weights import LinearWeights
from tests.conftest import poisoned
from tests.helpers import assert_identical, assert_within, exact, randn
from tests.ops import test_gradients, test_lstm
from tests.ops.weights import conv_weights, stack_weights

pytest.importorskip("triton")
from flash_elmo.kernels import tiles

from flash_elmo.backends.triton import TritonBackend

EVERY = {precision: tiles.candidates(precision, (9, 0)) for precision in GPU_PRECISIONS}


def with_tiles(interpreted, precision, chosen):
    coarse = interpreted.backend(precision, coarse=True)
    return poisoned(TritonBackend(coarse.gpu, precision, coarse.tiles | chosen))


def distinct_candidates():
    """bf16 has fp16's tiles. Splits change no binary, and have a test of their own."""
    found = {}
    for precision in ("fp32", "tf32", "fp16"):
        for name, own in EVERY[precision].items():
            shared = name.endswith("backward") and (precision != "fp32" or "cells" not in name)
            for tile in own:
                key = name, tile._replace(splits=1), None if shared else precision
                label = f"{precision}-{name}-{tile}".replace(" ", "")
                found.setdefault(key, pytest.param(precision, name, tile, id=label))
    return [case for case in found.values() if not case.values[2].cublas]


@pytest.mark.slow
@pytest.mark.parametrize("precision, name, tile", distinct_candidates())
def test_each_candidate_forward_and_back(interpreted, precision, name, tile):
    backend = with_tiles(interpreted, precision, {name: tile})
    if name.startswith("char_conv"):
        ids = word_ids(list(map(str, range(tile.ROWS + 1))), 4)
        test_gradients.check_conv(backend, ids, conv_weights(3, [(1, 5), (2, 60)], "tanh"))
    elif name.startswith("highway"):
        test_gradients.check_highway(backend, tile.ROWS + 1, 70)
    elif name == "linear":
        check_linear(backend, tile.ROWS + 1, None)
    else:
        lengths = [2, 1] if name.startswith("few") else [1] * (tile.ROWS + 1)
        weights = stack_weights(20, 9)
        if name.endswith("backward"):
            test_gradients.check_lstm(backend, weights, lengths)
        else:
            test_lstm.check(backend, weights, lengths)


def check_linear(backend, rows, places):
    x, layer = randn(rows, 70), LinearWeights(randn(70, 65, seed=1, scale=0.1), randn(65))
    out = backend.linear(layer)(x, backend.empty(2 * rows, 65), places)
    written = np.arange(rows) if places is None else places
    assert_within(out[written], reference.linear(x.double(), exact(layer)), backend.precision)
    assert out.isnan().all(dim=1).sum() == rows


@pytest.mark.parametrize("precision", GPU_PRECISIONS)
@pytest.mark.parametrize("places", [None, np.array([5, 0, 2])])
def test_cublas_in_place_of_the_linear_kernel(interpreted, set_matmul, precision, places):
    setting = "tf32" if precision == "tf32" else "ieee"
    set_matmul(setting)
    backend = with_tiles(interpreted, precision, {"linear": EVERY[precision]["linear"][-1]})
    backend.gpu.launch = None
    check_linear(backend, 3, places)


def test_fp32_leaves_cublas_when_torch_would_make_it_tf32(interpreted, set_matmul):
    set_matmul("tf32")
    backend = with_tiles(interpreted, "fp32", {"linear": EVERY["fp32"]["linear"][-1]})
    backend.gpu.cublas = None
    check_linear(backend, 3, None)


def test_three_tf32_products_are_as_good_as_float32_and_one_is_not(interpreted):
    x, layer = randn(16, 2048), LinearWeights(randn(2048, 64, seed=1, scale=0.05), randn(64))
    wanted, tile = reference.linear(x.double(), exact(layer)), tiles.Tile(16, 64, 64, 4, 3)
    errors = []
    for precision, three in [("fp32", True), ("tf32", False)]:
        backend = with_tiles(interpreted, precision, {"linear": tile._replace(tf32x3=three)})
        errors.append((backend.linear(layer)(x, backend.empty(16, 64)) - wanted).abs().max())
    assert errors[0] < 1e-5 and errors[1] > 1e-3


@pytest.mark.parametrize("capability", [(8, 0), (8, 6), (8, 9), (9, 0), (10, 0), (12, 0)])
def test_fp32_starts_on_tensor_cores_where_they_are_much_faster(capability):
    every, strong = tiles.candidates("fp32", capability), capability in [(8, 0), (9, 0), (10, 0)]
    assert [own[0].tf32x3 for own in every.values()].count(True) == (11 if strong else 0)
    assert {tile.tf32x3 for tile in every["few_cells"]} == {False, True}


def test_every_candidate_fits_the_padding_the_rows_and_the_sum():
    for name, own in (pair for every in EVERY.values() for pair in every.items()):
        rows = {"few": tiles.FEW_ROWS, "many": tiles.MANY_ROWS}.get(name.partition("_")[0], 0)
        for tile in own:
            assert tiles.PADDING % tile.COLUMNS == tiles.PADDING % tile.DEPTH == 0
            assert rows % tile.ROWS == 0 and tile.num_stages < tiles.LEAST_TURNS
            assert tile.splits <= tiles.SUM.DEPTH
            for depth in range(64, 20_000, 64):
                splits, turns = tile.cut(depth)
                assert splits <= tile.splits
                assert (splits - 1) * turns * tile.DEPTH < depth <= splits * turns * tile.DEPTH


def test_a_lone_sentences_projection_fills_an_h100():
    for precision in GPU_PRECISIONS:
        tile = EVERY[precision]["few_shares"][0]
        assert 2 * (512 // tile.COLUMNS) * tile.cut(4096)[0] >= 132


@pytest.mark.parametrize("cells", [170, pytest.param(1270, marks=pytest.mark.slow)])
def test_shares_give_the_same_bits_in_any_order_of_blocks(interpreted, cells):
    """Three shares, of which the last is short, or all sixteen."""
    backend = with_tiles(interpreted, "fp32", {"few_shares": tiles.Tile(16, 64, 16, 4, 4, 16)})
    weights = stack_weights(cells, 9)
    weights = weights._replace(layers=weights.layers[:1])
    layer, x = backend.lstm(*weights.layers[0]), randn(2, 9)
    gates = [product(x, backend.empty(2, product.width)) for product in layer.inputs]
    steps = [Steps(np.arange(2), np.array([2]))] * 2
    runs = [layer(gates, steps, None, torch.zeros(2, 2, 9), torch.zeros(2, 2, cells)) for _ in "ab"]
    assert_identical(*runs)
    for ours, cell in zip(runs[0], exact(weights).layers[0], strict=True):
        zeros = torch.zeros(2, 9).double(), torch.zeros(2, cells).double()
        assert_within(ours, reference.lstm_step(x.double(), *zeros, cell)[0])


@pytest.mark.parametrize("needs_grad", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_first_use_check_turns_each_loop_five_times(interpreted, monkeypatch, needs_grad):
    """The coarse tiles are the deepest that there can be, and so make the fewest turns."""
    backend, most = poisoned(interpreted.backend("fp16", coarse=True)), defaultdict(int)

    def counted(*bounds):
        caller, turns = sys._getframe(1), builtins.range(*bounds)
        rows = caller.f_locals.get("rows")
        rows = None if rows is None else int(rows.shape[0])
        loop = caller.f_code.co_name, caller.f_lineno, rows, caller.f_locals.get("BACKWARD")
        most[loop] = max(most[loop], len(turns))
        return turns

    for name, module in list(sys.modules.items()):
        if name.startswith("flash_elmo.kernels."):
            monkeypatch.setitem(vars(module), "range", counted)
    check = full_check._gradient_error if needs_grad else full_check._error
    assert check(backend, full_check._DEEP).ok
    # The loop over a filter's words is an outer one, which is not pipelined.
    inner = {loop: n for loop, n in most.items() if loop[::2] != ("filter_gradients", None)}
    assert len(inner) == (15 if needs_grad else 8) and min(inner.values()) >= 5, inner
