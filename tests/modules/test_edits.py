"""Whatever is done to a layer gives AllenNLP's outputs and gradients."""

import copy
import warnings

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn.utils import parametrizations, parametrize, prune

from flash_elmo import Elmo, ElmoEmbedder, batch_to_ids
from flash_elmo.backends.cpu.backward import CpuBackend
from tests.helpers import TEXT, assert_close, assert_gradients_within, randn

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")

SHORT = [sentence[: 2 + i] for i, sentence in enumerate(TEXT[:4])]
CALLS = [batch_to_ids(batch) for batch in ([*SHORT, []], SHORT[:2])]
ENCODER, LSTM = "_elmo_lstm._token_embedder", "_elmo_lstm._elmo_lstm"
INPUT = f"{LSTM}.forward_layer_0.input_linearity"
LINEARS = [
    INPUT,
    f"{LSTM}.backward_layer_1.state_linearity",
    f"{LSTM}.backward_layer_0.state_projection",
    f"{ENCODER}._highways._layers.1",
    f"{ENCODER}._projection",
]
LAYERS = [*LINEARS, f"{ENCODER}.char_conv_1"]


class Scaled(nn.Module):
    scale = 0.5

    def forward(self, weight):
        return weight * self.scale


class LowRank(nn.Linear):
    def __init__(self, old):
        super().__init__(old.in_features, old.out_features, old.bias is not None)
        self.load_state_dict(old.state_dict())
        self.down = nn.Parameter(randn(old.in_features, 2, scale=0.2))
        self.up = nn.Parameter(randn(2, old.out_features, seed=1, scale=0.2))

    def forward(self, x):
        return super().forward(x) + nn.functional.dropout(x, 0.3) @ self.down @ self.up


def at_rest(tool):
    """In evaluation mode, after some calls in training mode have found the norm."""

    def edit(layer):
        x = torch.zeros(1, *layer.weight.shape[1:])
        tool(layer)
        for _ in range(5):
            layer(x)
        layer.eval()

    return edit


def pruned_twice(layer):
    prune.l1_unstructured(layer, "weight", 0.3)
    prune.ln_structured(layer, "weight", 0.3, n=2, dim=0)


def pruned_for_good(layer):
    prune.remove(prune.l1_unstructured(layer, "weight", 0.5), "weight")


def plain_attribute(layer):
    weight = layer.weight.detach() / 2
    del layer.weight
    layer.weight = weight


FOLLOWED = {
    "prune": lambda layer: prune.l1_unstructured(layer, "weight", 0.9),
    "prune twice": pruned_twice,
    "prune for good": pruned_for_good,
    "weight_norm": parametrizations.weight_norm,
    "old weight_norm": nn.utils.weight_norm,
    "spectral_norm": at_rest(parametrizations.spectral_norm),
    "old spectral_norm": at_rest(nn.utils.spectral_norm),
    "parametrize": lambda layer: parametrize.register_parametrization(layer, "weight", Scaled()),
    "plain attribute": plain_attribute,
}
CALLED = {
    "hook": lambda layer: layer.register_forward_hook(lambda _, x, y: y / 2),
    "pre-hook": lambda layer: layer.register_forward_pre_hook(lambda _, x: (x[0] / 2, *x[1:])),
    "backward hook": lambda layer: layer.register_full_backward_pre_hook(lambda _, g: (g[0] * 2,)),
    "new forward": lambda layer: setattr(layer, "forward", lambda x, f=layer.forward: f(x) / 2),
    "spectral_norm": lambda layer: parametrizations.spectral_norm(layer, n_power_iterations=1),
    "old spectral_norm": nn.utils.spectral_norm,
    "weight dropout": lambda x: parametrize.register_parametrization(x, "weight", nn.Dropout(0.2)),
}


def vectors(model, *inputs):
    torch.manual_seed(0)
    return model(*inputs)["elmo_representations"][0]


def replace(model, path, new):
    parent, _, name = path.rpartition(".")
    setattr(model.get_submodule(parent), name, new(model.get_submodule(path)))


@pytest.fixture
def compare(allennlp, odd):
    """Edits both models after their first use, compares them, and returns our warnings."""

    def compare(edit, **arguments):
        ours, theirs = (x(*odd, 1, True, dropout=0, **arguments) for x in (Elmo, allennlp.Elmo))
        for model in (ours, theirs):
            with torch.no_grad():
                vectors(model, CALLS[0])
            torch.manual_seed(0)
            edit(model)
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            for ids in CALLS:
                with torch.no_grad():
                    assert_close(vectors(ours, ids), vectors(theirs, ids))
                outs = vectors(ours, ids), vectors(theirs, ids)
                assert_close(*outs)
                sum((out * randn(*out.shape)).sum() for out in outs).backward()
                found, wanted = ([p.grad for p in x.parameters()] for x in (ours, theirs))
                assert_gradients_within(found, wanted)
                with torch.no_grad():  # an optimiser's step, which the next call must see
                    vectors(ours, ids), vectors(theirs, ids)
                    for parameter in (*ours.parameters(), *theirs.parameters()):
                        parameter.mul_(0.9)
        return [str(x.message) for x in said if "flash-elmo" in str(x.message)]

    return compare


@pytest.mark.parametrize("tool", FOLLOWED)
def test_the_kernels_follow_torch_s_tools(compare, tool):
    assert compare(lambda model: [FOLLOWED[tool](model.get_submodule(x)) for x in LAYERS]) == []


@pytest.mark.parametrize("tool", CALLED)
@pytest.mark.parametrize("paths", [LAYERS[:3], LAYERS], ids=["lstm", "all"])
def test_other_edits_run_slowly_with_one_warning(compare, tool, paths):
    (said,) = compare(lambda model: [CALLED[tool](model.get_submodule(x)) for x in paths])
    assert "cannot follow" in said


@pytest.mark.parametrize("path", LINEARS)
def test_a_replaced_layer(compare, path):
    (said,) = compare(lambda model: replace(model, path, LowRank))
    assert f"{path.split('.', 2)[2]} has been replaced" in said


@pytest.mark.parametrize(
    "path, new, warnings",
    [
        (INPUT, lambda x: nn.Linear(x.in_features, x.out_features, bias=False), 0),
        (INPUT, lambda x: nn.Linear(x.in_features, x.out_features), 1),
        (INPUT, lambda x: nn.Sequential(x, nn.Tanh()), 1),
        (LAYERS[-1], lambda x: nn.Conv1d(x.in_channels, x.out_channels, 3, dilation=2), 1),
        (f"{ENCODER}._highways", lambda x: nn.Identity(), 1),
        (ENCODER, nn.Sequential, 0),
    ],
)
def test_other_replacements(compare, path, new, warnings):
    assert len(compare(lambda model: replace(model, path, new))) == warnings


def test_hooks_on_the_two_halves_need_no_slow_path(compare):
    def edit(model):
        encoder, lstm = model.get_submodule(ENCODER), model.get_submodule(LSTM)
        prune.l1_unstructured(encoder, "_char_embedding_weights", 0.5)
        encoder.register_forward_hook(
            lambda _, x, y: y | {"token_embedding": -y["token_embedding"]}
        )
        lstm.register_forward_hook(lambda _, x, y: y.flip(0))

    assert compare(edit) == []


def test_pruning_the_characters(compare):
    name = "_char_embedding_weights"
    assert compare(lambda x: prune.l1_unstructured(x.get_submodule(ENCODER), name, 0.5)) == []


def test_hooks_see_allennlp_s_tensors(allennlp, odd):
    seen = []
    for model in Elmo(*odd, 1, backend="reference"), allennlp.Elmo(*odd, 1):
        seen.append([])
        for path in (*LAYERS, f"{LSTM}.backward_layer_1", f"{ENCODER}._highways"):
            model.get_submodule(path).register_forward_hook(
                lambda _, x, y: seen[-1].append(copy.deepcopy((x[0], y)))
            )
        vectors(model, CALLS[0])
    assert_close(*seen)


def test_a_hook_on_every_module(allennlp, odd):
    ours, theirs = Elmo(*odd, 1), allennlp.Elmo(*odd, 1)
    halved = nn.modules.module.register_module_forward_hook(
        lambda module, x, y: y / 2 if isinstance(module, nn.Linear) else None
    )
    with halved, pytest.warns(UserWarning, match="has a hook"):
        assert_close(vectors(ours, CALLS[0]), vectors(theirs, CALLS[0]))


def test_dynamic_quantisation(allennlp, odd):
    ours, theirs = (
        torch.ao.quantization.quantize_dynamic(x(*odd, 1).eval()) for x in (Elmo, allennlp.Elmo)
    )
    with pytest.warns(UserWarning, match="has been replaced"):
        assert_close(vectors(ours, CALLS[1]), vectors(theirs, CALLS[1]))


@pytest.mark.parametrize(
    "edit",
    [
        lambda bilm: prune.l1_unstructured(bilm._word_embedding, "weight", 0.5),
        lambda bilm: replace(bilm, "_word_embedding", lambda x: nn.Sequential(x, nn.Dropout())),
        lambda bilm: CALLED["hook"](bilm._elmo_lstm.forward_layer_1.state_linearity),
    ],
)
@pytest.mark.filterwarnings("ignore:The biLM's")
def test_a_cached_vocabulary(allennlp, odd, edit):
    found = []
    for kind in Elmo, allennlp.Elmo:
        model = kind(*odd, 1, dropout=0, vocab_to_cache=["", "red", "fox"])
        edit(model._elmo_lstm)
        found.append(vectors(model, CALLS[1][:, :2], torch.tensor([[1, 2], [2, 0]])))
    assert_close(*found)


def test_a_pruned_model_is_packed_once_and_sees_a_new_mask(odd, monkeypatch):
    ours, plain = (Elmo(*odd, 1, stateful=False, backend=x).eval() for x in ("cpu", "reference"))
    layers = [FOLLOWED["prune"](x.get_submodule(INPUT)) for x in (ours, plain)]
    vectors(ours, CALLS[0])
    with monkeypatch.context() as patch:
        patch.setattr(CpuBackend, "lstm", None)
        before = vectors(ours, CALLS[0])
    for layer in layers:
        layer.weight_mask[0, 1] = 50
    assert_close(vectors(ours, CALLS[0]), vectors(plain, CALLS[0]))
    assert not torch.allclose(vectors(ours, CALLS[0]), before, atol=1e-3)


def test_a_parametrization_s_own_setting_takes_effect(odd):
    model = Elmo(*odd, 1, stateful=False).eval()
    before, step = vectors(model, CALLS[0]), Scaled()
    parametrize.register_parametrization(model.get_submodule(INPUT), "weight", step)
    assert not torch.allclose(vectors(model, CALLS[0]), before, atol=1e-2)
    step.scale = 1
    assert vectors(model, CALLS[0]).equal(before)


def test_the_kernels_come_back_when_a_hook_is_removed(odd):
    model = Elmo(*odd, 1, stateful=False, precision="int8").eval()
    before = vectors(model, CALLS[0])
    with CALLED["hook"](model.get_submodule(INPUT)), pytest.warns(UserWarning, match="a hook"):
        assert not torch.allclose(vectors(model, CALLS[0]), before, atol=1e-2)
        assert vectors(model, batch_to_ids([[], []])).shape == (2, 0, 38)
    assert vectors(model, CALLS[0]).equal(before)


@pytest.mark.parametrize("edit", [FOLLOWED["prune"], CALLED["hook"]])
@pytest.mark.filterwarnings("ignore:The biLM's")
def test_the_embedder(allennlp, odd, edit):
    ours, theirs = ElmoEmbedder(*odd), allennlp._ElmoBiLm(*odd)
    for bilm in ours.elmo_bilm, theirs:
        edit(bilm._elmo_lstm.forward_layer_0.input_linearity)
    layers = torch.stack(theirs(batch_to_ids(SHORT))["activations"], dim=1).numpy()
    wanted = [row[:, 1 : 1 + len(tokens)] for row, tokens in zip(layers, SHORT, strict=True)]
    assert_close(ours.embed_batch(SHORT), wanted)


@pytest.mark.parametrize("path", [INPUT, LAYERS[-1]])
@pytest.mark.filterwarnings("ignore:flash-elmo has no kernels")
def test_a_tangent_on_a_frozen_weight(odd, path):
    found = []
    for kernels in "auto", "reference":
        model = Elmo(*odd, 1, dropout=0, backend=kernels)
        weight = model.get_submodule(path).weight
        with forward_ad.dual_level():
            duals = {f"{path}.weight": forward_ad.make_dual(weight, weight.clone())}
            (out,) = torch.func.functional_call(model, duals, CALLS[1])["elmo_representations"]
            found.append(forward_ad.unpack_dual(out).tangent)
    assert found[1].any()
    assert_close(*found)
