import copy
import functools
import weakref
from types import SimpleNamespace

import pytest
import torch
from torch import nn

import flash_elmo
from flash_elmo.nn import LSTM, compare
from tests.helpers import assert_close, assert_identical, randn

X = randn(4, 3, 100)


class Own(nn.LSTM):
    pass


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.tiny = nn.LSTM(100, 200), nn.LSTM(4, 4)
        self.others = nn.ModuleList([nn.GRU(4, 4), Own(4, 4), nn.LSTM(4, 4).double()])
        self.again, self.hidden = self.rnn, [nn.LSTM(200, 200)]

    def forward(self, x):
        return self.hidden[0](self.rnn(x)[0])[0]


def test_what_is_switched_and_left_and_why():
    model = Tagger()
    wanted, saved = model(X), model.state_dict()
    assert str(flash_elmo.accelerate(model)).splitlines() == [
        "Switched rnn.",
        "Switched tiny.",
        "Switched hidden[0].",
        "Left others.0, because there are no kernels for GRU.",
        "Left others.1, because it is of the subclass Own.",
        "Left others.2, because it is in torch.float64.",
    ]
    assert type(model.rnn) is type(model.hidden[0]) is LSTM
    assert_close(model(X), wanted)
    assert_identical(model.state_dict(), saved)
    assert flash_elmo.restore(model).switched == ["rnn", "tiny", "hidden[0]"]
    assert type(model.rnn) is nn.LSTM and vars(model.rnn).keys() == vars(nn.LSTM(4, 4)).keys()
    assert_identical(model(X), wanted)


@pytest.mark.parametrize(
    "cells, steps, packed, on_kernels",
    [
        (8, 999, False, False),
        (8, 7, True, False),
        (8, 8, True, True),
        (200, 4, False, False),
        (200, 667, False, True),
        (500, 1, False, True),
    ],
)
def test_a_switched_layer_trains_where_that_is_faster(
    monkeypatch, cells, steps, packed, on_kernels
):
    layer, x = nn.LSTM(100, cells), randn(steps, 3, 100)
    x = nn.utils.rnn.pack_sequence(x.unbind(1)) if packed else x
    on_torch, forward = [], nn.LSTM.forward
    monkeypatch.setattr(nn.LSTM, "forward", lambda *given: on_torch.append(1) or forward(*given))
    flash_elmo.accelerate(layer)
    with torch.no_grad():
        predicted = layer(x)[1]
    assert not on_torch
    assert_close(layer(x)[1], predicted)
    assert bool(on_torch) != on_kernels
    layer.weight_hh_l0.data[7, 1] = 9  # as some optimisers step
    with torch.no_grad():
        assert_close(layer(x)[1], forward(layer, x)[1])


def test_compare_measures_a_small_layer_and_leaves_one_of_ours_on_its_kernels():
    layer, x = LSTM(200, 8, precision="int16"), randn(4, 3, 200)  # a narrow input would be in int16
    before = dict(vars(layer))
    assert compare(layer, lambda model: model(x), "int8").relative_error > 1e-3
    assert type(layer) is LSTM and vars(layer) == before


@torch.no_grad()
def test_compare_reports_the_true_error_of_a_run_that_reuses_its_buffer():
    layer, buffer = nn.LSTM(100, 80), torch.empty(4, 3, 80)
    found = compare(layer, lambda model: buffer.copy_(model(X)[0]), "int8")
    exact = layer(X)[0].double()
    flash_elmo.accelerate(layer, "int8")
    error = layer(X)[0] - exact
    assert found.largest_error == pytest.approx(error.abs().max().item())
    assert found.relative_error == pytest.approx((error.norm() / exact.norm()).item())
    assert found.largest_error > 1e-4


@torch.inference_mode()
def test_a_switched_layer_that_was_built_under_inference_mode_sees_an_edit():
    layer = nn.LSTM(100, 30)
    flash_elmo.accelerate(layer)
    before = layer(X)[0]
    layer.weight_hh_l0[7, 1] = 9
    assert_close(layer(X), nn.LSTM.forward(layer, X))
    assert not torch.equal(layer(X)[0], before)


def test_an_earlier_optimiser_goes_on(monkeypatch):
    monkeypatch.setattr("flash_elmo.nn.lstm._LARGE", 0)
    ours, theirs = nn.LSTM(100, 200), nn.LSTM(100, 200)
    theirs.load_state_dict(ours.state_dict())
    optimisers = [torch.optim.SGD(x.parameters(), 0.1) for x in (ours, theirs)]
    assert flash_elmo.accelerate(ours).switched == ["the model"]
    for model, optimiser in zip((ours, theirs) * 2, optimisers * 2, strict=True):
        model(X)[0].square().sum().backward()
        optimiser.step()
    assert_close(ours.state_dict(), theirs.state_dict())


def test_a_model_is_found_inside_other_objects():
    holder = SimpleNamespace(steps={"tag": SimpleNamespace(trainer=(0, Tagger()))}, library=torch)
    holder.itself = holder
    assert flash_elmo.accelerate(holder, "int8").switched[0] == "steps['tag'].trainer[1].rnn"
    assert holder.steps["tag"].trainer[1].rnn.precision == "int8"


def test_proxies_are_passed_over():
    model = Tagger()
    targets = {"whole": model, "part": model.rnn, "gone": nn.Identity()}
    vars(model).update({name: weakref.proxy(x) for name, x in targets.items()})
    del targets
    assert flash_elmo.accelerate(model).switched == ["rnn", "tiny", "hidden[0]"]


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_dynamic_quantisation_finds_a_restored_layer():
    model = nn.Sequential(nn.LSTM(100, 200))
    flash_elmo.accelerate(model), flash_elmo.restore(model)
    assert (
        type(torch.ao.quantization.quantize_dynamic(model)[0]) is torch.ao.nn.quantized.dynamic.LSTM
    )


def test_nothing_to_switch_and_a_wrong_precision():
    with pytest.warns(UserWarning, match="Found no LSTM"):
        flash_elmo.accelerate(nn.Linear(2, 2))
    with pytest.raises(ValueError, match="precision must be"):
        flash_elmo.accelerate(Tagger(), "int4")


def test_compare_gives_the_error_and_leaves_the_model_as_it_was():
    def run(model):
        scores = model(X)
        return {"scores": [scores, -torch.inf], "signs": scores > 0, "name": "x"}

    model = Tagger()
    flash_elmo.accelerate(model.rnn, "bf16")
    exact, rough = compare(model, run), compare(model, run, "int8")
    assert 0 < exact.largest_error < 1e-5 and 1e-3 < rough.relative_error < 0.04
    assert 0 < rough.changed < 100 and rough.labels == 2401
    assert f"{rough.changed} of 2,401 labels changed" in str(rough)
    assert model.rnn.precision == "bf16" and type(model.hidden[0]) is nn.LSTM


@pytest.mark.parametrize("result, error", [(None, ValueError), (object(), TypeError)])
def test_compare_needs_something_to_compare(result, error):
    with pytest.raises(error, match="run returned"):
        compare(Tagger(), lambda _: result)


def test_compare_refuses_when_it_would_compare_torch_with_torch():
    with pytest.raises(ValueError, match="Left the model, because there are no kernels"):
        compare(nn.GRU(100, 4), lambda model: model(X))
    model = Tagger()
    other, before = copy.deepcopy(model), set(vars(model.rnn))
    for run in (
        lambda _: other(X),
        functools.cache(lambda x: x(X)),
        torch.enable_grad()(lambda x: x(X)),
    ):
        with pytest.raises(ValueError, match="never reached the kernels"):
            compare(model, run)
    with pytest.raises(ZeroDivisionError):
        compare(model, lambda _: 1 / 0)
    assert type(model.rnn) is nn.LSTM and set(vars(model.rnn)) == before
