import copy
import json
import tracemalloc

import numpy as np
import pytest
import torch

from flash_elmo import batch_to_ids, batches, load, profiling
from flash_elmo.backends import cpu
from flash_elmo.elmo import _ElmoBiLm
from tests.helpers import TEXT, assert_close, assert_identical, counted_steps


def test_one_array_for_each_sentence_in_order(odd, odd_folder):
    sentences = [*TEXT, [], *TEXT * 8]
    layers = np.stack(_ElmoBiLm(*odd, backend="reference")(batch_to_ids(sentences))["activations"])
    found = load(odd_folder).embed(iter(sentences))
    assert_close(found, [layers[:, i, 1 : 1 + len(s)] for i, s in enumerate(sentences)])
    assert all(x.dtype == np.float32 and x.flags.c_contiguous for x in found)
    assert load(odd_folder).embed([]) == []


@pytest.mark.parametrize("kernels", ["cpu", "reference"])
def test_warm_up_is_the_state_that_its_sentences_leave(odd_folder, kernels):
    carrying, model = load(odd_folder, stateful=True), load(odd_folder, backend=kernels)
    cold = model.embed(TEXT[:3])
    for sentence in TEXT[5:8]:
        carrying.embed([sentence])
    model.warm_up(TEXT[5:8])
    wanted = [copy.deepcopy(carrying).embed([sentence])[0] for sentence in TEXT[:3]]
    for _ in range(2):
        assert_close(model.embed(TEXT[:3]), wanted)
    assert_close(copy.deepcopy(model).embed(TEXT[:3]), wanted)
    model.warm_up([])
    assert_identical(model.embed(TEXT[:3]), cold)


@pytest.mark.parametrize("options", [{}, {"stateful": True}, {"backend": "reference"}], ids=str)
def test_layers_and_pool(odd_folder, options):
    sentences, model = [*TEXT[:3], [], TEXT[0]], load(odd_folder, **options)
    choices = {
        "all": lambda x: x,
        "top": lambda x: x[-1],
        "average": lambda x: x.mean(0),
        "sum": lambda x: x.sum(0),
        **{i: lambda x, i=i: x[int(i)] for i in (0, 1, "1", np.int64(2))},
    }
    for warm in [], TEXT[5:7]:
        model.warm_up(warm)
        for layers, choose in choices.items():
            wanted = list(map(choose, copy.deepcopy(model).embed(sentences)))
            assert_close(copy.deepcopy(model).embed(sentences, layers), wanted)
            means = np.stack([x.sum(-2) / max(x.shape[-2], 1) for x in wanted])
            found = model.embed(sentences, layers=layers, pool="mean")
            assert_close(found, means)
            assert found.dtype == np.float32
    assert model.embed([], "top", "mean").shape == (0, means.shape[1])


def test_layers_above_the_wanted_one_do_not_run(odd_folder, monkeypatch):
    model, ran = load(odd_folder), counted_steps(monkeypatch)
    for layer in 1, 2:
        model.embed([["warm"]], layer)
    for layer in range(3):
        ran.clear()
        found = model.embed(TEXT[:1], layer)
        assert len(ran) == layer
        assert_identical(found, [x[layer] for x in model.embed(TEXT[:1])])


def test_a_seeded_model_says_that_it_is_untrained():
    with pytest.warns(UserWarning, match="untrained"):
        model = load("seeded:small")
    assert "untrained" in repr(model)
    assert model.embed([["a", "b"]])[0].shape == (3, 2, 256)


def test_bad_arguments(odd_folder):
    with pytest.raises(TypeError, match=r"sentences\[0\] is a str"):
        load(odd_folder).embed(["A sentence ."])
    with pytest.raises(ValueError, match="The device 'gpu' cannot be used"):
        load(odd_folder, device="gpu")
    for layers in "last", 9, -1, True, [0, 1]:
        with pytest.raises(ValueError, match=r"layers must be 'all', .* or 0 to"):
            load(odd_folder).embed([], layers)
    with pytest.raises(ValueError, match="pool must be None or 'mean'"):
        load(odd_folder).embed([], pool="max")


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("stateful", [False, True])
@pytest.mark.parametrize("layers", ["all", 0])
def test_pooling_one_long_text_does_not_hold_its_vectors(stateful, layers):
    model, text = load(stateful=stateful, precision="int8", cache_mb=1), [list("abcdefgh") * 500]
    model.embed([text[0][:300]])
    one_layer = 4 * model.width * len(text[0])
    assert peak_bytes(lambda: model.embed(text, layers, "mean")) < one_layer / 2


def test_long_stateful_records_run_a_few_at_a_time_with_the_same_results(monkeypatch):
    text, model = [sentence[:3] for sentence in TEXT * 3][:70], load(stateful=True)
    whole = copy.deepcopy(model)
    wanted = whole.embed(text), whole.score(text)
    monkeypatch.setattr(batches, "BATCH_TOKENS", 30)
    assert max(map(len, batches.in_order(text))) == 10
    assert_identical(model.embed(text), wanted[0])
    assert model.score(text) == wanted[1]


def test_info_says_what_it_runs_on(monkeypatch, set_threads):
    set_threads(3)
    model = load(precision="int8", cache_mb=20)
    for _ in range(2):
        model.embed([["a", "cat", "a"]])
    info = json.loads(json.dumps(model.info))
    wanted = {"backend": "cpu", "target": cpu.targets()[0], "precision": "int8", "threads": 3}
    assert info.items() >= (wanted | {"layers": 3, "width": 384, "cells": 384}).items()
    cache = info["cache"]
    assert cache["words"] == cache["misses"] == 4 <= cache["hits"]  # The marks are words too.
    assert 0 < cache["used_mb"] < cache["limit_mb"] == 20
    plain = load(backend="reference").info
    assert plain["backend"] == "reference" and plain["filters"] == info["filters"]
    monkeypatch.setenv(cpu.TARGET_VARIABLE, "portable")
    assert cpu.TARGET_VARIABLE in load(softmax=False).info["target_reason"]


def test_each_kernel_has_its_name_in_a_profile():
    model = load()
    names = {"char_conv", "highway", "linear", "input_product", "lstm", "log_softmax"}
    with torch.profiler.profile() as profile, profiling.kernel_times() as seconds:
        model.score(TEXT[:1])
    assert {f"flash_elmo::{name}" for name in names} <= {event.name for event in profile.events()}
    assert seconds.keys() == names
    assert profiling.named("lstm", len) is len
