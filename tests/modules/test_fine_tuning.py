"""`Elmo(requires_grad=True)` on the backward kernels, with the rest of autograd."""

import warnings

import pytest
import torch
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

from flash_elmo import Elmo, batch_to_ids
from flash_elmo.backends import gradients
from flash_elmo.backends.cpu.backward import CpuBackend
from flash_elmo.checkpoints import seeded
from flash_elmo.checks.tolerance import compare_gradients
from tests.helpers import assert_close, assert_gradients_within, assert_identical, batches, randn

CALLS = [batch_to_ids(batch) for batch in (*batches([4, 2]), [[], ["a"], []])]


def loss(model, ids):
    out = model(ids)["elmo_representations"][0]
    return (out * randn(*out.shape)).sum()


def pair(files, **arguments):
    ours, exact = (
        Elmo(*files, 1, requires_grad=True, dropout=0, backend=name, **arguments)
        for name in ("cpu", "reference")
    )
    return ours, exact.double()


def assert_same_gradients(ours, theirs):
    found, wanted = (
        {n: p.grad for n, p in m.named_parameters() if p.grad is not None} for m in (ours, theirs)
    )
    assert found.keys() == wanted.keys()
    assert_gradients_within(list(found.values()), [wanted[name] for name in found])


@pytest.fixture
def unchecked(monkeypatch):
    monkeypatch.setattr("flash_elmo.checks.self_check._passed", set())


@pytest.mark.parametrize(
    "arguments",
    [{}, {"stateful": False}, {"do_layer_norm": True, "keep_sentence_boundaries": True}],
    ids=str,
)
def test_every_parameter_over_several_steps(odd, arguments):
    models = pair(odd, **arguments)
    optimizers = [torch.optim.SGD(model.parameters(), 1e-4) for model in models]
    for ids in CALLS:
        for model, optimizer in zip(models, optimizers, strict=True):
            optimizer.zero_grad()
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                loss(model, ids).backward()
            optimizer.step()
        assert all(p.grad is not None for p in models[0].parameters())
        assert_same_gradients(*models)
    with torch.no_grad():
        assert_close(*(model(CALLS[0]) for model in models))


@pytest.mark.slow
def test_the_published_shape_against_the_reference_and_allennlp(allennlp, tmp_path):
    files = seeded.write(tmp_path, seeded.PUBLISHED["original"])
    models = *pair(files), allennlp.Elmo(*files, 1, requires_grad=True, dropout=0)
    for model in models:
        loss(model, batch_to_ids([s[:8] for s in batches([3])[0]])).backward()
    assert_same_gradients(models[0], models[1])
    assert_same_gradients(models[0], models[2])


@pytest.mark.parametrize("frozen", ["_token_embedder", "_elmo_lstm._elmo_lstm", "layer_0"])
def test_frozen_parts(odd, frozen):
    models = pair(odd)
    for model in models:
        for name, parameter in model.named_parameters():
            parameter.requires_grad = frozen not in name
        loss(model, CALLS[0]).backward()
    assert_same_gradients(*models)


def test_training_gives_the_bits_of_inference_where_the_products_are_ours(odd):
    lstm, x = pair(odd, stateful=False)[0]._elmo_lstm._elmo_lstm, randn(3, 5, seeded.ODD.width)
    mask = torch.arange(5) < torch.tensor([[2], [5], [4]])
    assert_identical(lstm(x, mask), torch.no_grad()(lstm)(x, mask))


def test_a_retained_graph_gives_the_same_gradients_again(odd):
    model = pair(odd)[0]
    value, parameters = loss(model, CALLS[0]), list(model.parameters())
    assert_identical(*(torch.autograd.grad(value, parameters, retain_graph=True) for _ in range(2)))


def test_a_step_between_forward_and_backward_is_refused(odd):
    model = pair(odd)[0]
    value = loss(model, CALLS[0])
    with torch.no_grad():
        model._elmo_lstm._elmo_lstm.forward_layer_0.state_linearity.weight.mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        value.backward()


def test_a_nan_that_the_maximum_could_hide_is_refused(odd):
    model = pair(odd)[0]
    model._elmo_lstm._token_embedder._char_embedding_weights.data[1 + ord("a")] = torch.nan
    with pytest.raises(ValueError, match="NaN"):
        loss(model, CALLS[0])


def test_second_derivatives_take_the_reference_and_say_so(odd):
    def penalise(model):
        grads = torch.autograd.grad(loss(model, CALLS[1]), model.parameters(), create_graph=True)
        sum(grad.square().sum() for grad in grads).backward()

    ours, exact = pair(odd)
    with pytest.warns(UserWarning, match="no kernels for create_graph"):
        penalise(ours)
    penalise(exact)
    assert_same_gradients(ours, exact)


def batched_gradients(model):
    sums = model(CALLS[1])["elmo_representations"][0].sum((1, 2))
    return torch.autograd.grad(sums, model.parameters(), torch.eye(2), is_grads_batched=True)


def forward_derivative(model):
    with forward_ad.dual_level():
        duals = {n: forward_ad.make_dual(p, p.detach()) for n, p in model.named_parameters()}
        out = torch.func.functional_call(model, duals, CALLS[1])["elmo_representations"][0]
        return [forward_ad.unpack_dual(out).tangent]


@pytest.mark.parametrize("way", [batched_gradients, forward_derivative])
def test_other_derivatives_take_the_reference_and_say_so(odd, monkeypatch, way):
    monkeypatch.setattr("flash_elmo.backends._warned", set())
    with pytest.warns(UserWarning, match="no kernels for"):
        ours = way(Elmo(*odd, 1, requires_grad=True, dropout=0))
    assert compare_gradients(ours, way(pair(odd)[1]), "fp32").ok


@pytest.mark.parametrize("way", ["checkpoint", "autocast", "compile"])
def test_a_first_use_inside(odd, unchecked, way):
    ours, exact = pair(odd, stateful=False)
    if way == "checkpoint":
        checkpoint(loss, ours, CALLS[0], use_reentrant=False).backward()
    elif way == "autocast":
        with torch.autocast("cpu"):
            loss(ours, CALLS[0]).backward()
    else:
        loss(torch.compile(ours, backend="aot_eager"), CALLS[0]).backward()
    loss(exact, CALLS[0]).backward()
    if way == "autocast":  # which torch applies to the word projection's backward pass
        ours, exact = ours._elmo_lstm._elmo_lstm, exact._elmo_lstm._elmo_lstm
    assert_same_gradients(ours, exact)


def test_sixteen_bit_parameters_get_gradients_of_their_own_type(odd):
    ours, exact = pair(odd)
    exact.load_state_dict(ours.bfloat16().state_dict())
    for model in (ours, exact):
        loss(model, CALLS[0]).backward()
    found, wanted = ([p.grad for p in model._elmo_lstm.parameters()] for model in (ours, exact))
    assert {x.dtype for x in found} == {torch.bfloat16}
    assert compare_gradients(found, wanted, "bf16").ok


def test_a_faulty_backward_kernel_is_caught_on_first_use(odd, unchecked, monkeypatch):
    right = CpuBackend.highway_backward
    monkeypatch.setattr(
        CpuBackend, "highway_backward", lambda *x: [1.001 * part for part in right(*x)]
    )
    with pytest.raises(RuntimeError, match="disagree with the reference"):
        loss(pair(odd)[0], CALLS[0])


@pytest.mark.parametrize(
    "trained",
    ["char_conv_0", "_layers.2.bias", "layer_0.input", "layer_1.state_lin", "_projection"],
)
def test_frozen_weights_cost_no_product(odd, monkeypatch, trained):
    models, made = pair(odd), []
    for model in models:
        for name, parameter in model.named_parameters():
            parameter.requires_grad = trained in name
    value, product = loss(models[0], CALLS[0]), gradients._weight_gradient
    monkeypatch.setattr(gradients, "_weight_gradient", lambda *x: made.append(1) or product(*x))
    (value + loss(models[1], CALLS[0])).backward()
    assert_same_gradients(*models)
    matrices = [p for p in models[0]._elmo_lstm._elmo_lstm.parameters() if p.dim() == 2]
    matrices.append(models[0]._elmo_lstm._token_embedder._projection.weight)
    assert len(made) == sum(p.requires_grad for p in matrices)
