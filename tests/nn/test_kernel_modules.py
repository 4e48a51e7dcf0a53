"""`CharConv`, `Highway` and `LstmCellWithProjection`, against `reference.py` in float64."""

import copy
import pickle
import subprocess
import sys
import warnings

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils import prune

from flash_elmo import Elmo, batch_to_ids, profiling, reference
from flash_elmo.checks import self_check
from flash_elmo.compat.allennlp_names import NAMES
from flash_elmo.nn import CharConv, Highway, LstmCellWithProjection
from tests.helpers import (
    ROOT,
    TEXT,
    assert_close,
    assert_gradients_within,
    assert_identical,
    assert_within,
    randn,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

IDS, LENGTHS = batch_to_ids([TEXT[0][:3], TEXT[1][:2]]), [2, 5, 0, 5]


def conv_case(**keywords):
    return CharConv([[1, 3], [4, 18]], 5, "tanh", **keywords), [IDS]


def highway_case(**keywords):
    return Highway(41, 2, **keywords), [randn(2, 3, 41)]


def cell_case(go_forward=False, **keywords):
    cell = LstmCellWithProjection(7, 5, 19, go_forward, 0.0, 0.9, 0.2, **keywords)
    return cell, [randn(4, 6, 7), LENGTHS, (randn(1, 4, 5, seed=1), randn(1, 4, 19, seed=2))]


KERNELS = {conv_case: "char_conv", highway_case: "highway", cell_case: "lstm"}
every_case = pytest.mark.parametrize("case", KERNELS)


def flat(items):
    if isinstance(items, torch.Tensor):
        return [items]
    return [x for item in items if not isinstance(item, int) for x in flat(item)]


def converted(items, change):
    if isinstance(items, torch.Tensor):
        return change(items)
    return items if isinstance(items, int) else type(items)(converted(x, change) for x in items)


def by_reference(module, inputs, lengths=None, state=None):
    if isinstance(module, CharConv):
        return reference.char_conv(inputs.flatten(0, 1), module._weights()).view(2, 3, -1)
    if isinstance(module, Highway):
        for layer in module._weights():
            inputs = reference.highway(inputs, layer)
        return inputs
    out, finals = inputs.new_zeros(*inputs.shape[:2], module.hidden_size), []
    for row, length in enumerate(lengths):
        h, c = (part[:, row] for part in state)
        for t in range(length)[:: 1 if module.go_forward else -1]:
            h, c = reference.lstm_step(inputs[row, t, None], h, c, module._weights())
            out[row, t] = h[0]
        finals.append((h, c))
    return out, tuple(torch.stack(part, dim=1) for part in zip(*finals, strict=True))


def results(module, arguments, call=torch.nn.Module.__call__):
    """The outputs, and the gradients of the parameters and of the inputs."""
    weight = next(module.parameters())

    def as_leaf(x):
        return x.to(weight, copy=True).requires_grad_() if x.is_floating_point() else x

    arguments = converted(arguments, as_leaf)
    outs = flat(call(module, *arguments))
    loss = sum((out * randn(*out.shape).to(out)).sum() for out in outs)
    leaves = [x for x in (*module.parameters(), *flat(arguments)) if x.requires_grad]
    return [x.detach().cpu() for x in outs], [x.cpu() for x in torch.autograd.grad(loss, leaves)]


def assert_matches_reference(module, arguments, device="cpu"):
    wanted, wanted_gradients = results(copy.deepcopy(module).double(), arguments, by_reference)
    found, gradients = results(module.to(device), arguments)
    assert_close(found, wanted)
    assert_gradients_within(gradients, wanted_gradients)
    on_device = converted(arguments, lambda x: x.to(device))
    with torch.no_grad():
        assert_close([x.cpu() for x in flat(module(*on_device))], wanted)


@every_case
@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_results_and_gradients(case, backend):
    module, arguments = case(backend=backend)
    before = copy.deepcopy(arguments)
    assert_matches_reference(module, arguments)
    assert_identical(arguments, before)
    for mode in torch.enable_grad, torch.no_grad:
        with mode(), profiling.kernel_times() as launched:
            module(*arguments)
        assert (KERNELS[case] in launched) == (backend == "cpu")


@pytest.fixture
def gpu(monkeypatch):
    """The GPU, or a simulated one whose kernels run under Triton's interpreter."""
    pytest.importorskip("triton")
    if torch.cuda.is_available():
        yield "cuda"
        return
    from bench.gpu import interpreted

    monkeypatch.setattr(self_check, "verify", lambda *_: None)  # tests/backends/triton runs it.
    with interpreted.in_place_of_cuda():
        yield "cuda"


@every_case
def test_results_and_gradients_on_triton(case, gpu):
    with profiling.kernel_times() as launched:
        assert_matches_reference(*case(backend="triton"), gpu)
    assert KERNELS[case] in launched


@pytest.mark.slow
@every_case
@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_a_reduced_precision_and_an_edit_on_triton(case, gpu, precision):
    module, arguments = case(precision=precision)
    exact = copy.deepcopy(module)
    on_gpu = converted(arguments, lambda x: x.to(gpu))
    flat(module.to(gpu)(*on_gpu))[0].sum().backward()
    assert all(x.grad.any() for x in module.parameters())
    with torch.no_grad():
        for value in 0.5, -0.5:
            for each in module, exact:
                [*each.modules()][-1].weight.data[0] = value
            found, wanted = flat(module(*on_gpu))[0].cpu(), flat(by_reference(exact, *arguments))[0]
            assert_within(found.flatten(0, 1), wanted.flatten(0, 1), precision)
            assert not found.equal(wanted)


@given(st.lists(st.integers(0, 4), min_size=1, max_size=5).filter(any), st.booleans())
def test_a_cell_on_any_lengths_in_any_order(lengths, go_forward):
    rows = len(lengths)
    state = randn(1, rows, 5, seed=1), randn(1, rows, 19, seed=2)
    assert_matches_reference(cell_case(go_forward)[0], [randn(rows, 4, 7), lengths, state])


@every_case
@pytest.mark.parametrize("precision", ["bf16", "int16", "int8"])
def test_a_reduced_precision_predicts_and_trains_in_fp32(case, precision):
    module, arguments = case(precision=precision)
    with pytest.warns(UserWarning, match=f"runs in fp32 and not {precision}"):
        exact = flat(module(*arguments))[0].detach()
    with torch.no_grad():
        rounded = flat(module(*arguments))[0]
        assert_within(rounded.flatten(0, 1), exact.flatten(0, 1), precision)
        assert rounded.equal(exact) == (case is conv_case)  # The convolution stays in float32.
        module.precision = "fp32"
        assert_close(flat(module(*arguments))[0], exact)


@every_case
@torch.no_grad()
def test_edits_copies_and_pruning(case):
    module, arguments = case()
    module(*arguments)
    *_, inner = module.modules()
    inner.weight.data[0] = 0.5
    assert_close(module(*arguments), by_reference(module, *arguments))
    assert_identical(pickle.loads(pickle.dumps(module))(*arguments), module(*arguments))
    prune.l1_unstructured(inner, "weight", 0.5)
    assert_close(module(*arguments), by_reference(module, *arguments))


@every_case
def test_an_inner_hook_runs_in_plain_torch_with_one_warning(case):
    module, arguments = case()
    halved = copy.deepcopy(module)
    for parameter in [*halved.modules()][-1].parameters():
        parameter.data /= 2
    [*module.modules()][-1].register_forward_hook(lambda _, x, y: y / 2)
    with pytest.warns(UserWarning, match=f"The {type(module).__name__}'s .* has a hook"):
        module(*arguments)
    assert_close(module(*arguments), halved(*arguments))


@every_case
def test_the_result_may_be_changed_in_place(case):
    module, arguments = case()
    flat(module(*arguments))[0].mul_(2).sum().backward()
    assert all(x.grad.any() for x in module.parameters())


@every_case
def test_sixteen_bits_and_autocast(case):
    module, arguments = case()
    wanted = module(*arguments)
    with torch.autocast("cpu"):
        assert_identical(module(*arguments), wanted)
    halves = converted(arguments, lambda x: x.half() if x.is_floating_point() else x)
    found = flat(module.half()(*halves))
    assert {x.dtype for x in found} == {torch.float16}
    torch.testing.assert_close([x.float() for x in found], flat(wanted), atol=0.01, rtol=0.01)


@every_case
def test_torch_func(case):
    module, arguments = case()

    def loss(parameters):
        return flat(torch.func.functional_call(module, parameters, tuple(arguments)))[0].sum()

    parameters = dict(module.named_parameters())
    with pytest.warns(UserWarning, match="torch.func"):
        found = torch.func.grad(loss)(parameters)
    assert_close([*found.values()], torch.autograd.grad(loss(parameters), [*parameters.values()]))


@every_case
@pytest.mark.filterwarnings("ignore")
def test_tracing_records_the_plain_layers(case):
    module, arguments = case()

    class Outer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = module

        def forward(self, x):
            return flat(self.inner(x, *arguments[1:]))[0]

    other = arguments[0].flip(1)
    assert_close(torch.jit.trace(Outer(), arguments[0])(other), Outer()(other))


@pytest.mark.slow
def test_the_compiler_and_the_exporters():
    warnings.simplefilter("ignore")  # The compiler has warnings of its own.
    for case in KERNELS:
        module, arguments = case()
        assert_close(torch.compile(module, backend="eager")(*arguments), module(*arguments))
    for case in conv_case, highway_case:
        module, (x,) = case()
        assert_close(torch.export.export(module, (x,)).module()(x.flip(1)), module(x.flip(1)))
    assert_close(torch.jit.script(module)(x), module(x))
    module, (x,) = highway_case(backend="reference")
    assert_close(torch.compile(module, backend="eager", fullgraph=True)(x), module(x))


def test_relu_in_any_form_stays_on_the_kernels_and_another_activation_is_honoured():
    x = randn(3, 8)
    for relu in torch.relu, torch.nn.ReLU():
        Highway(8, 1, relu)(x)
    highway = Highway(8, 1, torch.tanh)
    transform, carry = highway._layers[0](x).chunk(2, dim=1)
    with pytest.warns(UserWarning, match="another activation"):
        assert_close(highway(x), torch.lerp(transform.tanh(), x, carry.sigmoid()))


def test_recurrent_dropout_leaves_the_kernels_only_in_training():
    cell, x = LstmCellWithProjection(4, 32, 8, True, 0.5), randn(2, 3, 4)
    with pytest.warns(UserWarning, match="recurrent dropout"):
        dropped = cell(x, [3, 3])[0] == 0
    assert dropped.any() and (dropped == dropped[:, :1]).all()
    with profiling.kernel_times() as launched:
        assert cell.eval()(x, [3, 3])[0].all()
    assert "lstm" in launched


def test_empty_batches():
    assert conv_case()[0](IDS[:0]).shape == (0, 3, 21)
    assert highway_case()[0](randn(0, 41)).shape == (0, 41)
    assert_identical(Highway(4, 0)(randn(2, 4)), randn(2, 4))
    cell, (x, _, state) = cell_case()
    assert_identical(cell(x, [0] * 4, state), (torch.zeros(4, 6, 5), state))


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: CharConv([]), "pairs of a width and a count"),
        (lambda: CharConv([1, 32]), "pairs of a width and a count"),
        (lambda: CharConv([[0, 32]]), "pairs of a width and a count"),
        (lambda: CharConv([[1, 32]], 0), "embedding_dim"),
        (lambda: CharConv([[1, 32]], activation="gelu"), "activation"),
        (lambda: conv_case()[0](IDS[..., :3]), "at least 4 characters"),
        (lambda: conv_case()[0](IDS + 2**32), "ids run from 0 to 261"),
        (lambda: conv_case()[0](IDS.float()), "whole numbers"),
        (lambda: Highway(4)(randn(2, 8)), r"\(\.\.\., 4\)"),
        (lambda: Highway(4)(randn(2, 4).double()), "dtype"),
        (lambda: Highway(4, precision="int4"), "precision"),
        (lambda: Highway(4, backend="triton")(randn(2, 4)), "no kernels for cpu"),
        (lambda: cell_case()[0](randn(2, 3, 6), [3, 3]), r"\(sentences, steps, 7\)"),
        (lambda: cell_case()[0](randn(2, 3, 7), [3]), "each of the 2 sentences"),
        (lambda: cell_case()[0](randn(2, 3, 7), [3, -1]), "from 0"),
        (lambda: cell_case()[0](randn(2, 3, 7), [3, 3], cell_case()[1][2]), "initial_state"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        call()


def test_a_nan_in_the_input_is_not_hidden():
    for case in highway_case, cell_case:
        module, arguments = case()
        arguments[0][1, 1, 0] = torch.nan
        assert flat(module(*arguments))[0][1, 1].isnan().all()


def test_they_are_the_classes_of_elmo_and_of_compat(odd):
    bilm = Elmo(*odd, 1)._elmo_lstm
    encoder, cell = bilm._token_embedder, bilm._elmo_lstm.forward_layer_0
    assert type(encoder._highways) is Highway is NAMES["modules"]["Highway"]
    names = NAMES["modules.lstm_cell_with_projection"]
    assert type(cell) is LstmCellWithProjection is names["LstmCellWithProjection"]

    options = encoder._options["char_cnn"]
    conv = CharConv(options["filters"], options["embedding"]["dim"], options["activation"])
    assert conv.load_state_dict(encoder.state_dict(), strict=False).missing_keys == []
    vectors = encoder._projection(encoder._highways(conv(IDS[:1])))
    assert_close(vectors, encoder(IDS[:1])["token_embedding"][:, 1:-1])


@pytest.mark.slow
def test_the_example_learns_to_tag(tmp_path):
    names, places = ["Mary", "Peter", "Anna", "David"], ["Paris", "London", "Berlin", "Madrid"]
    short = [f"{x} PER\nleft O\n{y} LOC\n\n" for x in names for y in places]
    long = [f"{x} PER\nflew O\nto O\n{y} LOC\n. O\n\n" for x in names for y in places]
    (tmp_path / "train").write_text("".join(short + long) * 2)
    command = sys.executable, ROOT / "examples" / "build_tagger.py", tmp_path / "train"
    said = subprocess.check_output([*command, "Anna flew to Paris ."], text=True)
    assert said.split()[1::2] == ["PER", "O", "O", "LOC", "O"]
