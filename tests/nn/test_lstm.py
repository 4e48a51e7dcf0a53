"""`flash_elmo.nn.LSTM` against torch's own in float64."""

import copy
import io
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.autograd import forward_ad
from torch.nn.utils import parametrizations, prune
from torch.nn.utils.rnn import PackedSequence, pack_sequence

from flash_elmo.backends.cpu.backward import CpuBackend
from flash_elmo.backends.cpu.layers import Lstm
from flash_elmo.checks import self_check
from flash_elmo.checks.tolerance import compare_gradients
from flash_elmo.nn import LSTM, first_use, lstm
from tests.helpers import DATA, assert_close, assert_identical, assert_within, randn

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")
OPTIONS = st.fixed_dictionaries(
    {
        "input_size": st.integers(1, 160),
        "hidden_size": st.integers(9, 150),
        "num_layers": st.integers(1, 3),
        "proj_size": st.sampled_from([0, 0, 8]),
        **dict.fromkeys(["bias", "batch_first", "bidirectional"], st.booleans()),
    }
)
LENGTHS = st.lists(st.integers(1, 5), min_size=1, max_size=9)
FORMS = st.sampled_from(["packed", "sorted", "padded", "unbatched"])
TWO_LAYERS = {"input_size": 5, "hidden_size": 9, "num_layers": 2, "bidirectional": True}
WIDE = {"input_size": 5, "hidden_size": 1100, "bidirectional": True}


def pair(*arguments, precision="fp32", **options):
    """Ours, and torch's in float64 with the same weights."""
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        ours = LSTM(*arguments, precision=precision, **options)
        theirs = torch.nn.LSTM(*arguments, **options)
    theirs.load_state_dict(ours.state_dict())
    return ours, theirs.double()


def results(model, lengths, form="packed", has_state=True):
    """The outputs and the final state, and all that they depend on."""
    dtype, depth = model.weight_ih_l0.dtype, model.num_layers * (1 + model.bidirectional)
    lengths = sorted(lengths, reverse=True) if form == "sorted" else lengths
    x = randn(max(lengths), len(lengths), model.input_size)
    sizes = model.proj_size or model.hidden_size, model.hidden_size
    state = [randn(len(lengths), depth, n, seed=n, scale=0.5) for n in sizes if has_state]
    leaves = [part.to(dtype).requires_grad_() for part in (x, *state)]
    x, *state = leaves[0], *(part.transpose(0, 1) for part in leaves[1:])
    if form == "unbatched":
        x, *state = (part[:, 0] for part in (x, *state))
    elif form == "padded":
        x = x.transpose(0, 1) if model.batch_first else x
    else:
        x = pack_sequence([x[:n, i] for i, n in enumerate(lengths)], form == "sorted")
    out, final = model(x, tuple(state) or None)
    if isinstance(x, PackedSequence):
        assert_identical(out[1:], x[1:])
        out = out.data
    return [out, *final], [*leaves, *model.parameters()]


def gradients(outs, leaves):
    loss = sum((out * randn(*out.shape, seed=3)).sum() for out in outs)
    return torch.autograd.grad(loss, leaves)


@pytest.fixture
def on_target(cpu_target, monkeypatch):
    monkeypatch.setattr(
        lstm, "checked_kernels", lambda precision, needs_grad=False: cpu_target(precision)
    )


@pytest.fixture
def no_torch(monkeypatch):
    """Torch's float32 LSTM must not run."""
    own = torch._VF.lstm

    def guarded(x, *rest):
        assert x.dtype == torch.float64
        return own(x, *rest)

    monkeypatch.setattr(torch._VF, "lstm", guarded, raising=False)


@example(options=TWO_LAYERS, lengths=[9, 2, 7] * 35, form="packed", has_state=True)
@given(OPTIONS, LENGTHS, FORMS, st.booleans())
def test_outputs_and_gradients(on_target, no_torch, options, lengths, form, has_state):
    """The first example has rows for two groups, and tokens for several windows."""
    ours, theirs = pair(**options)
    found, wanted = (results(x, lengths, form, has_state) for x in (ours, theirs))
    assert_close(found[0], wanted[0])
    error = compare_gradients(gradients(*found), gradients(*wanted), "fp32")
    assert error.ok, error
    with torch.no_grad():
        assert_identical(results(ours, lengths, form, has_state)[0], found[0])


@pytest.mark.parametrize("precision", ["bf16", "int16", "int8"])
@settings(max_examples=5)
@given(options=OPTIONS, lengths=LENGTHS, form=FORMS)
@torch.no_grad()
def test_reduced_precision(on_target, no_torch, precision, options, lengths, form):
    found, wanted = (results(x, lengths, form)[0] for x in pair(precision=precision, **options))
    for ours, theirs in zip(found, wanted, strict=True):
        assert_within(ours, theirs, precision)
    assert (found[0] - wanted[0]).abs().max() > 1e-6


@pytest.mark.parametrize("precision, scale", [("int8", 300), ("int16", 30_000)])
@torch.no_grad()
def test_integers_hold_on_a_spectrum_whose_quiet_bands_have_huge_weights(precision, scale):
    ours, theirs = pair(40, 64, precision=precision)
    for model in ours, theirs:
        model.weight_ih_l0[::3, 20:] *= scale
    x = randn(9, 2, 40) * torch.tensor([1.0] * 20 + [1e-4] * 20)
    assert_within(ours(x)[0], theirs(x.double())[0], precision)


@pytest.mark.parametrize("precision", ["fp32", "int8"])
@settings(max_examples=2)
@example(options=WIDE)
@given(options=OPTIONS)
@torch.no_grad()
def test_a_rows_bits_depend_on_that_row_alone(set_threads, precision, options):
    model = pair(precision=precision, **options)[0]
    rows = [randn(1 + i % 2, model.input_size, seed=i) for i in range(100)]
    set_threads(3)
    _, (h, c) = model(pack_sequence(rows, enforce_sorted=False))
    set_threads(1)
    for i in (0, 57, 99):
        assert_identical(model(rows[i])[1], (h[:, i], c[:, i]))


def test_gradients_of_a_layer_with_many_groups(set_threads):
    set_threads(3)
    found, wanted = (gradients(*results(x, [2] * 25 + [1])) for x in pair(**WIDE))
    assert compare_gradients(found, wanted, "fp32").ok


@pytest.mark.parametrize("grad", [True, False])
def test_dropout_draws_what_torch_draws(grad):
    ours, theirs = pair(6, 9, 3, dropout=0.5, bidirectional=True)
    found = []
    for model in ours, theirs.float(), copy.deepcopy(ours).eval():
        with torch.random.fork_rng([]), torch.set_grad_enabled(grad):
            found.append(results(model, [3, 1, 2])[0][0])
    assert_close(found[0], found[1])
    assert (found[0] - found[2]).abs().max() > 0.01


X, H = torch.ones(3, 2, 4), torch.ones(1, 2, 5)


@pytest.mark.parametrize(
    "arguments",
    [
        [X[0, 0]],
        [X[None]],
        [X[..., :3]],
        [X[:0]],
        [X.double()],
        [X.long()],
        [X.numpy()],
        [X, H],
        [X, (H,)],
        [X, (H, H, H)],
        [X, (H, None)],
        [X, (H[0], H[0])],
        [X[0], (H, H)],
        [X, (H, H[:, :1])],
        [X, (H.double(), H.double())],
        [pack_sequence([X[0, :, :3], X[0, :1, :3]])],
    ],
)
def test_errors_are_torchs(arguments):
    errors = []
    for model in LSTM(4, 5), torch.nn.LSTM(4, 5):
        with pytest.raises(Exception) as caught:
            model(*arguments)
        errors.append((caught.type, str(caught.value)))
    assert errors[0] == errors[1]


def test_an_empty_batch_a_wrong_precision_and_the_repr():
    assert LSTM(4, 5)(X[:, :0])[0].shape == (3, 0, 5)
    with pytest.raises(ValueError, match="fp32, bf16, int16, int8, not 'fp16'"):
        LSTM(4, 5, precision="fp16")
    assert repr(LSTM(4, 5, 2, precision="int8")) == "LSTM(4, 5, num_layers=2, precision='int8')"


def test_a_given_state_is_left_alone_and_the_output_may_be_edited():
    model, h = LSTM(4, 5), H.clone()
    with torch.inference_mode():
        model(X, (h, h))
    model(X, (h, h))[0].mul_(2).sum().backward()
    assert_identical(h, H)


@pytest.mark.parametrize("grad", [True, False])
@pytest.mark.parametrize("form", ["padded", "batch first", "unbatched", "packed"])
def test_arguments_can_still_be_resized_and_results_detached(no_torch, grad, form):
    x, h, c = (part[:, 0].clone() if form == "unbatched" else part.clone() for part in (X, H, H))
    x = x.transpose(0, 1) if form == "batch first" else x
    given = pack_sequence(x.unbind(1)) if form == "packed" else x
    with torch.set_grad_enabled(grad):
        out, state = LSTM(4, 5, batch_first=form == "batch first")(given, (h, c))
    for part in out.data if form == "packed" else out, *state:
        assert not part.detach_().requires_grad
    for part in given.data if form == "packed" else given, h, c:
        assert len(part.resize_(999)) == 999


@pytest.mark.parametrize(
    "view",
    [
        lambda x: torch.cat([x, -x])[len(x) :],
        lambda x: torch.stack([x, -x], dim=-1)[..., 1],
        lambda x: x[..., :1].expand_as(x),
        lambda x: torch.complex(x, x).conj().imag,
        torch._neg_view,
        torch.nn.Parameter,
    ],
    ids=["offset", "strided", "expanded", "imaginary", "negated", "parameter"],
)
@torch.no_grad()
def test_arguments_may_be_any_view(no_torch, view):
    ours, theirs = pair(4, 5)
    x, h, c = (view(randn(*part.shape, seed=i)) for i, part in enumerate([X, H, H]))
    assert_close(ours(x, (h, c)), theirs(x.double(), (h.double(), c.double())))


@pytest.mark.parametrize("make", [lambda x: x, copy.deepcopy], ids=["built", "copied"])
@torch.inference_mode()
def test_a_small_edit_takes_effect_under_inference_mode(no_torch, make):
    ours, theirs = map(make, pair(40, 30))
    assert ours.weight_hh_l0.is_inference() == (make is copy.deepcopy)
    x = randn(3, 2, 40)
    ours(x)
    ours.weight_hh_l0[7, 1] = theirs.weight_hh_l0[7, 1] = 9
    assert_close(ours(x), theirs(x.double()))


def step(model):
    for parameter in model.parameters():
        parameter.grad = torch.ones_like(parameter)
    torch.optim.SGD(model.parameters(), 0.1).step()


@pytest.mark.parametrize(
    "edit",
    [
        step,
        lambda x: x.weight_hh_l0.data.mul_(3),
        lambda x: x.share_memory().weight_hh_l0.data.mul_(3),
        lambda x: x.weight_hh_l0[7, 1:2].fill_(9),
        lambda x: x.weight_hh_l0.data[7, 1:2].fill_(9),
        lambda x: setattr(x, "bias_ih_l0", torch.nn.Parameter(x.bias_ih_l0 + 1)),
        lambda x: x.load_state_dict({k: 2 * v for k, v in x.state_dict().items()}),
        lambda x: prune.l1_unstructured(x, "weight_hh_l0", 0.9),
        lambda x: parametrizations.weight_norm(
            x, "weight_ih_l0"
        ).parametrizations.weight_ih_l0.original0.mul_(2),
    ],
)
@torch.no_grad()
def test_an_edit_takes_effect(no_torch, edit):
    ours, theirs = pair(40, 30)
    before = results(ours, [3, 2])[0][0]
    edit(ours), edit(theirs)
    after = results(ours, [3, 2])[0][0]
    assert_close(after, results(theirs, [3, 2])[0][0])
    assert (after - before).abs().max() > 1e-3


@torch.no_grad()
def test_a_weight_that_is_made_for_each_call_is_packed_only_when_it_differs(monkeypatch):
    ours, theirs = pair(40, 30)
    raw, packs, pack = ours._parameters.pop("weight_hh_l0").data, [], CpuBackend.lstm
    first_use.checked_kernels("fp32")
    monkeypatch.setattr(CpuBackend, "lstm", lambda *x, **y: packs.append(1) or pack(*x, **y))
    for value in (1, 1, 9):
        raw[7, 1] = theirs.weight_hh_l0[7, 1] = value
        ours.weight_hh_l0 = raw.clone()
        assert_close(results(ours, [3])[0], results(theirs, [3])[0])
    assert len(packs) == 2


def test_gradients_are_float32_at_any_precision():
    ours, theirs = pair(4, 5, precision="int8")
    with pytest.warns(UserWarning, match="runs in fp32 and not int8"):
        assert_close(ours(X)[0], theirs(X.double())[0])


@pytest.mark.filterwarnings("ignore:flash-elmo has no kernels for create_graph")
def test_second_derivatives():
    found = []
    for model in pair(4, 6, 2, bidirectional=True):
        outs, leaves = results(model, [3, 2])
        (first,) = torch.autograd.grad(outs[0].square().sum(), leaves[0], create_graph=True)
        found.append(gradients([first], leaves))
    assert_close(*found)


def test_where_torchs_own_runs():
    ours, theirs = pair(4, 5)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_identical(copy.deepcopy(ours).double()(X.double()), theirs(X.double()))
    theirs.float()
    with pytest.warns(UserWarning, match="torch's own runs"):
        found = [torch.func.grad(lambda x, m=m: m(x)[0].sum())(X) for m in (ours, theirs)]
    assert_identical(*found)


def test_a_forward_mode_derivative_is_not_lost():
    found = []
    for model in pair(4, 5):
        x = X.to(model.weight_ih_l0.dtype)
        with warnings.catch_warnings(), forward_ad.dual_level(), torch.no_grad():
            warnings.simplefilter("ignore")
            with torch.backends.mkldnn.flags(enabled=False):  # which has no such derivative
                found.append(forward_ad.unpack_dual(model(forward_ad.make_dual(x, x))[0]).tangent)
    assert found[0] is not None
    assert_close(*found)


class Holder(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        return self.layer(x)[0]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "convert",
    [
        lambda x: torch.jit.trace(x, X),
        torch.jit.script,
        torch.fx.symbolic_trace,
        pytest.param(lambda x: torch.export.export(x, (X,)).module(), marks=pytest.mark.slow),
        pytest.param(lambda x: torch.compile(x, backend="eager"), marks=pytest.mark.slow),
    ],
)
def test_tracing_and_export(convert):
    ours, theirs = pair(4, 5)
    x = randn(*X.shape)
    assert_close(convert(Holder(ours))(x), theirs(x.double())[0])


@pytest.mark.parametrize("grad", [True, False])
def test_a_tensor_subclass_is_kept(no_torch, grad):
    class Text(torch.Tensor):
        pass

    model, h = LSTM(4, 5), H.as_subclass(Text)
    with torch.set_grad_enabled(grad):
        out = model(X.as_subclass(Text), (h, h))[0]
        assert type(out) is Text and torch.equal(out, model(X, (H, H))[0])


@torch.no_grad()
def test_pickles_copies_and_threads():
    stored = torch.load(DATA / "pickles" / "lstm-1.pt", weights_only=False)
    model = pair(4, 5, precision="int8")[0]
    assert_close(stored.state_dict(), model.state_dict())  # a seed's last bits depend on the CPU
    model.load_state_dict(stored.state_dict())
    wanted, file = model(X), io.BytesIO()
    torch.save(model, file)
    assert len(file.getvalue()) < 5000
    for other in pickle.loads(pickle.dumps(model)), copy.deepcopy(model), stored:
        assert_identical(other(X), wanted)
    with ThreadPoolExecutor(4) as pool:
        assert_identical(list(pool.map(torch.no_grad()(model), [X] * 20)), [wanted] * 20)


@pytest.mark.parametrize(
    "kind, name, grad", [(Lstm, "sequences", False), (CpuBackend, "lstm_backward", True)]
)
def test_faulty_kernels_are_refused_at_first_use(monkeypatch, kind, name, grad):
    def faulty(*arguments):
        found = own(*arguments)
        getattr(found, "gates", found)[..., -20:] *= 1.01
        return found

    own = getattr(kind, name)
    monkeypatch.setattr(kind, name, faulty)
    monkeypatch.setattr(self_check, "_passed", set())
    with pytest.raises(RuntimeError, match="disagree"), torch.set_grad_enabled(grad):
        LSTM(4, 5)(X)
