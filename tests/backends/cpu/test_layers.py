"""The native layers: what they store, and that nothing reaches a kernel unchecked."""

import gc
import hashlib
import json
import math
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flash_elmo import _native
from flash_elmo._native import Conv, Highway, Linear, LstmLayer
from flash_elmo.settings import CPU_PRECISIONS

LAUNCHER = _native.Launcher(_native.targets()[0], 1)
KINDS = Conv, Highway, Linear, LstmLayer


def drawn(*shape):
    """The same on every machine, and with every version of NumPy."""
    raw = hashlib.shake_128(repr(shape).encode()).digest(2 * math.prod(shape))
    return np.frombuffer(raw, "<i2").reshape(shape) / np.float32(1 << 16)


def weights_of(kind, a=5, b=9, projected=5, directions=2, draw=drawn):
    cell = draw(a, 4 * b), draw(projected or b, 4 * b), draw(4 * b), draw(b, projected)
    return {
        Conv: (draw(4, a), ((draw(2, a, b), draw(b)), (draw(3, a, 1), draw(1))), "relu"),
        Highway: (draw(a, a), draw(a), -draw(a, a), -draw(a)),
        Linear: (draw(a, b), draw(b)),
        LstmLayer: (((*cell, 0.1, math.inf),) * directions,),
    }[kind]


def packed(kind, weights=None, precision="fp32", launcher=LAUNCHER):
    precisions = [precision] * {Conv: 0, LstmLayer: 2}.get(kind, 1)
    return kind(launcher, *precisions, *weights or weights_of(kind))


def floats(*shape):
    return np.ones(shape, np.float32)


def steps(index=(0, 2, 1), sizes=(2, 1), slots=((0, 0), (1, 0))):
    return [(np.array(index), np.array(sizes), np.array(slots))] * 2


def calls():
    """Each call, with arguments that fit the layers of `weights_of`."""
    state = {"h": floats(2, 2, 5), "c": floats(2, 2, 9)}
    lstm = {"steps": steps(), **state, "out": floats(2, 3, 5), "residual": floats(2, 3, 5)}
    ids, by_word = np.ones((2, 5), np.int32), {"out": floats(2, 10), "saved": floats(2, 10)}
    return {
        "Conv.run": {"ids": ids, **by_word},
        "Highway.run": {"x": floats(2, 5), "out": floats(2, 5), "saved": floats(2, 10)},
        "Linear.run": {"x": floats(2, 5), "out": floats(3, 9), "rows": np.array([0, 2])},
        "Linear.log_softmax": {"x": floats(2, 5), "targets": np.array([8, 0]), "out": floats(2)},
        "LstmLayer.run": {"gates": [floats(3, 64)] * 2, **lstm, "saved": floats(2, 1, 3, 80)},
        "LstmLayer.run_from_inputs": {"x": floats(2, 3, 5), **lstm},
        "LstmLayer.run_sequences": dict(
            x=floats(3, 5), sizes=np.array([2, 1]), **state, out=floats(3, 10)
        ),
        "char_conv_backward": dict(
            ids=ids,
            embedding=floats(4, 3),
            filter=floats(9, 2, 3),
            first=1,
            activation="relu",
            **by_word,
            grad=floats(2, 10),
            grad_filter=floats(9, 2, 3),
            grad_bias=floats(9),
            grad_embedding=floats(4, 3),
        ),
        "highway_backward": {
            "x": floats(2, 5),
            "saved": floats(2, 10),
            "grad": floats(2, 5),
            "grad_sums": floats(2, 10),
            "grad_x": floats(2, 5),
        },
        "lstm_backward": {
            "recurrent": floats(5, 36),
            "projection": floats(9, 5),
            "cell_clip": 3,
            "proj_clip": 3,
            "sizes": np.array([2, 1]),
            "out": floats(3, 5),
            "saved": floats(1, 3, 80),
            "grad": floats(3, 5),
            "grad_h": floats(2, 5),
            "grad_c": floats(2, 9),
            "grad_gates": floats(3, 36),
            "grad_projected": floats(3, 5),
            "unprojected": floats(3, 9),
        },
    }


def bad_arguments():
    yield from [
        *(("Conv.run", "ids", np.full((2, 5), bad, np.int32)) for bad in (4, -1)),
        ("Conv.run", "ids", np.ones((2, 2), np.int32)),
        ("Conv.run", "ids", np.ones((2, 5), np.int64)),
        ("Highway.run", "out", floats(5, 2).T),
        ("Highway.run", "out", np.frombuffer(bytes(40), np.float32).reshape(2, 5)),
        ("Linear.run", "rows", np.array([0, 3])),
        *(("Linear.log_softmax", "targets", np.array([0, bad])) for bad in (9, -1)),
        *(("LstmLayer.run", "gates", [floats(*bad)] * 2) for bad in ((3, 63), (2, 64))),
        *(("LstmLayer.run", "steps", steps(sizes=bad)) for bad in ([1, 2], [3], [2, 2], [2, 0])),
        *(("LstmLayer.run", "steps", steps(slots=bad)) for bad in ([[0, 0], [1, 2]], [[0], [1]])),
        ("LstmLayer.run_from_inputs", "steps", steps(index=[0, -1, 1])),
        ("LstmLayer.run_sequences", "sizes", np.array([3])),
        ("char_conv_backward", "first", 2),
        *(("char_conv_backward", "saved", floats(2, 10) * bad) for bad in (-1, 4, np.nan)),
    ]
    for call, arguments in calls().items():
        for name, good in arguments.items():
            if isinstance(good, list):
                yield call, name, good[:-1]
            for axis in range(getattr(good, "ndim", 0)):
                if (name, axis) != ("ids", 1):
                    yield call, name, np.delete(good, -1, axis).copy()


def test_nothing_reaches_a_kernel_unchecked():
    for call, name, bad in bad_arguments():
        kind, _, method = call.rpartition(".")
        launch = getattr(packed(getattr(_native, kind)) if kind else _native, method)
        launch(LAUNCHER, **calls()[call])
        with pytest.raises((ValueError, TypeError)):
            launch(LAUNCHER, **calls()[call] | {name: bad})
            pytest.fail(f"{call} took {name}={bad}")


def each_changed(weights, change):
    """Copies of nested tuples, each with one of the arrays changed."""
    for i, item in enumerate(weights):
        found = each_changed(item, change) if isinstance(item, tuple) else []
        for new in [change(item)] if isinstance(item, np.ndarray) else found:
            yield (*weights[:i], new, *weights[i + 1 :])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("change", [lambda x: x[..., :-1], np.float64], ids=["shape", "type"])
def test_weights_that_do_not_fit_are_refused(kind, change):
    for weights in each_changed(weights_of(kind), change):
        with pytest.raises((ValueError, TypeError)):
            packed(kind, weights)


LAYOUTS = np.asfortranarray, lambda x: x.repeat(2, -1)[..., ::2], lambda x: x[::-1].copy()[::-1]


@pytest.mark.parametrize("kind", KINDS)
@given(st.integers(1, 150), st.integers(1, 300), st.integers(0, 70), st.integers(1, 2), st.data())
def test_the_bytes_depend_on_the_weights_alone(kind, a, b, width, ways, data):
    layout, precision = (data.draw(st.sampled_from(x)) for x in (LAYOUTS, CPU_PRECISIONS))
    weights = weights_of(kind, a, b, width, ways)
    strided = weights_of(kind, a, b, width, ways, lambda *shape: layout(drawn(*shape)))
    other = packed(kind, strided, precision, _native.Launcher("portable", 3))
    assert np.array_equal(packed(kind, weights, precision).buffer, other.buffer)


def results(layer):
    arguments = calls()[f"{type(layer).__name__}.run"]
    layer.run(LAUNCHER, **arguments)
    return arguments["out"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("precision", CPU_PRECISIONS)
def test_a_layer_runs_from_a_mapped_file_and_keeps_it_alive(kind, precision, tmp_path):
    layer = packed(kind, precision=precision)
    layer.buffer.tofile(tmp_path / "packed")
    mapped = np.memmap(tmp_path / "packed", mode="r")
    adopted = kind.adopt(mapped, **json.loads(json.dumps(layer.describe())))
    assert np.shares_memory(adopted.buffer, mapped) and not layer.buffer.flags.writeable
    alive = weakref.ref(mapped)
    del mapped
    gc.collect(0)
    assert alive() is not None and np.array_equal(results(adopted), results(layer))
    del adopted
    assert alive() is None


def aligned(size, offset=0):
    raw = np.random.default_rng(0).integers(0, 256, size + 2 * _native.ALIGNMENT, np.uint8)
    return raw[-raw.ctypes.data % _native.ALIGNMENT + offset :][:size]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("precision", CPU_PRECISIONS)
def test_a_damaged_buffer_or_description_is_refused_or_harmless(kind, precision):
    layer = packed(kind, precision=precision)
    size, description = len(layer.buffer), layer.describe()
    results(kind.adopt(aligned(size), **description))
    for buffer in aligned(size - 4), aligned(size + 64), aligned(size, 4), aligned(2 * size)[::2]:
        with pytest.raises((ValueError, TypeError)):
            kind.adopt(buffer, **description)
    sizes = -1, 0, 1 << 26, 1 << 62, 1 << 64
    for name, good in description.items():
        lists = [[bad] * len(good) for bad in sizes] if name in ("spans", "counts") else []
        for bad in (*sizes, *lists, [], [1], "fp16", None):
            with pytest.raises((ValueError, TypeError)):
                kind.adopt(layer.buffer, **description | {name: bad})
                pytest.fail(f"took {name}={bad}")
