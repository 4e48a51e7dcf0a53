"""A packed model gives its source's bits, and says what it cannot do."""

import errno
import json
import mmap
import os
import pickle
import random
import shutil

import h5py
import numpy as np
import pytest

from flash_elmo import Elmo, load
from flash_elmo.backends import cpu
from flash_elmo.checkpoints.sources import read_model
from flash_elmo.cli import main
from flash_elmo.settings import CPU_PRECISIONS
from tests import command
from tests.data.make import CALLS
from tests.helpers import DATA, TEXT, assert_identical, assert_within

TINY = DATA / "tiny"


def pack(path, source=TINY, precision="fp32", *flags):
    assert main(["pack", str(path), "--model", str(source), "--precision", precision, *flags]) == 0
    return path


@pytest.fixture(scope="module")
def mini(tmp_path_factory):
    return pack(tmp_path_factory.mktemp("packed") / "mini.int8.h5", "mini", "int8")


@pytest.fixture
def tiny(tmp_path):
    path = pack(tmp_path / "tiny.h5", precision="int16")
    path.chmod(0o644)
    return path


@pytest.mark.parametrize("precision", CPU_PRECISIONS)
def test_each_target_gives_the_bits_of_the_source(odd_folder, tmp_path, monkeypatch, precision):
    path = pack(tmp_path / "odd.h5", odd_folder, precision)
    for target in cpu.targets():
        monkeypatch.setenv(cpu.TARGET_VARIABLE, target)
        packed, source = load(path), load(odd_folder, precision=precision)
        assert_identical(packed.embed(TEXT[:6]), source.embed(TEXT[:6]))


def test_a_model_with_its_own_alphabet_and_words(tmp_path):
    packed = load(pack(tmp_path / "x.h5", DATA / "manylangs"), stateful=True)
    source = load(DATA / "manylangs", stateful=True)
    for batch in CALLS:
        assert_identical(packed.embed(batch), source.embed(batch))


def test_it_scores_and_fills_as_its_source_does(mini):
    packed, source = load(mini), load(precision="int8")
    assert (packed.width, packed.vocabulary) == (source.width, source.vocabulary)
    assert packed.score(TEXT[:3]) == source.score(TEXT[:3])
    assert packed.fill(TEXT[:1], [1], candidates=9) == source.fill(TEXT[:1], [1], candidates=9)


def test_no_weight_is_copied(mini):
    model = load(mini)
    engine, whole = model._engine, np.frombuffer(model.packed.file._memory, np.uint8)
    softmax = model._language_model().output.layer
    for layer in *engine.stack.layers, *engine.encoder.layers.highways, softmax:
        assert np.shares_memory(layer.native.buffer, whole)


def test_its_outputs_have_its_precision_and_its_source_s_hash(tiny, tmp_path):
    text = command.write_text(tmp_path / "text", TEXT[:3])
    ours = command.embedded(text, tmp_path / "a.hdf5", model=tiny)
    assert_identical(ours, command.embedded(text, tmp_path / "b.hdf5", "--precision", "int16"))
    a, b = (command.description(tmp_path / name) | {"model": ""} for name in ("a.hdf5", "b.hdf5"))
    assert a == b and a["precision"] == "int16"


def test_a_model_goes_on_when_its_file_is_packed_over_or_deleted(mini, tmp_path):
    path = shutil.copy(mini, tmp_path / "model.h5")
    model, wanted = load(path, stateful=True), load(mini, stateful=True)
    pack(path, TINY, "fp32", "--force")
    assert load(path).width != model.width
    path.unlink()
    assert_identical(model.embed(TEXT[:2]), wanted.embed(TEXT[:2]))
    assert pickle.loads(pickle.dumps(model)).score(TEXT[:2]) == wanted.score(TEXT[:2])


@pytest.mark.parametrize(
    "use",
    [
        lambda path: load(path, precision="fp32"),
        lambda path: load(path, device="cuda"),
        lambda path: load(path, backend="reference"),
        lambda path: load(path).score(TEXT[:1]),
        lambda path: Elmo(TINY / "options.json", path, 1),
        read_model,
    ],
)
def test_what_it_cannot_do_names_its_source(tiny, use):
    with pytest.raises(ValueError) as caught:
        use(tiny)
    assert str(tiny) in str(caught.value) and str(TINY) in str(caught.value)


def test_only_a_packed_file_is_replaced_without_force(tmp_path, capsys):
    (notes := tmp_path / "notes.h5").write_text("mine")
    assert main(["pack", str(notes), "--model", str(TINY)]) == 2
    assert notes.read_text() == "mine" and "--force" in capsys.readouterr().err
    assert main(["pack", str(notes), "--model", str(TINY), "--force"]) == 0
    assert command.names_in(tmp_path) == ["notes.h5"]


@pytest.mark.parametrize("flags", [[], ["--model", str(TINY), "--precision", "int8"]])
def test_another_model_or_precision_is_replaced_only_with_force(tiny, flags, capsys):
    before = tiny.read_bytes()
    assert main(["pack", str(tiny), *flags]) == 2
    assert tiny.read_bytes() == before and "--force" in capsys.readouterr().err
    pack(tiny, TINY, "int16")
    assert os.name != "posix" or not tiny.stat().st_mode & 0o222


def zeroed(path, part):
    with h5py.File(path, "r+") as file:
        file[part][1000 : 1000 + (1 << 16)] = 0


def test_each_part_is_checked_before_it_first_answers(mini, tmp_path):
    zeroed(path := shutil.copyfile(mini, tmp_path / "a.h5"), "softmax")
    model = load(path)
    assert_identical(model.embed(TEXT[:1]), load(mini).embed(TEXT[:1]))
    for use in lambda: model.score(TEXT[:1]), lambda: pickle.dumps(model):
        with pytest.raises(ValueError, match=r"a\.h5 .* damaged"):
            use()
    zeroed(path := shutil.copyfile(mini, tmp_path / "b.h5"), "lstm_1")
    with pytest.raises(ValueError, match=r"b\.h5 .* damaged"):
        load(path)


@pytest.mark.skipif(os.name != "posix", reason="Windows lets nobody overwrite a mapped file")
@pytest.mark.parametrize("is_shorter", [False, True])
def test_a_file_that_is_overwritten_in_place_is_refused_from_the_next_call(
    mini, tiny, tmp_path, is_shorter
):
    path, other = (shutil.copyfile(mini, tmp_path / name) for name in ("live.h5", "other.h5"))
    os.utime(path, (0, 0))  # The clock may not tick before the copy.
    zeroed(other, "lstm_0")
    model = load(path)
    wanted, stream = model.embed(TEXT[:1]), model.token_scores([[x] for x in TEXT[:2]])
    next(stream)
    os.utime(path, (1, 1))
    assert_identical(model.embed(TEXT[:1]), wanted)
    shutil.copyfile(tiny if is_shorter else other, path)
    for use in (
        lambda: model.embed(TEXT[:1]),
        lambda: model.score(TEXT[:1]),
        lambda: model.fill(TEXT[:1], [0]),
        lambda: model.warm_up(TEXT[:1]),
        lambda: pickle.dumps(model),
        lambda: next(stream),
    ):
        with pytest.raises(ValueError, match=r"live\.h5 was overwritten"):
            use()


def test_a_file_is_read_where_it_cannot_be_mapped(tiny, monkeypatch):
    def refusing(descriptor, *rest, real=mmap.mmap, **options):
        if descriptor != -1:
            raise OSError(errno.ENODEV, "No such device")
        return real(descriptor, *rest, **options)

    wanted = load(tiny).embed(TEXT[:1])
    monkeypatch.setattr(mmap, "mmap", refusing)
    assert_identical(load(tiny).embed(TEXT[:1]), wanted)


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_model_from_a_folder_holds_and_pickles_only_packed_layers(precision):
    model = load(DATA / "trained" / "v1", precision=precision, sha256=True)
    stored = pickle.dumps(model)
    assert b"flash_elmo.weights" not in stored and model.packed.file is None
    again, text = pickle.loads(stored), [list(model.vocabulary[3:9])]
    assert again.sha256 == model.sha256 and again.score(text) == model.score(text)
    assert load(DATA / "trained" / "v1").sha256 is None


@pytest.mark.parametrize("kept", [30, 4096, 4200, -5000, -1])
def test_a_cut_file_is_refused_by_name(tiny, kept):
    tiny.write_bytes(tiny.read_bytes()[:kept])
    with pytest.raises(ValueError, match=r"tiny\.h5 is a packed model that is cut short"):
        load(tiny)


def test_a_foreign_file_is_refused_by_name(tmp_path):
    with h5py.File(tmp_path / "other.h5", "w", userblock_size=4096) as file:
        file["conv"] = np.zeros(3)
    with pytest.raises(ValueError, match=r"other\.h5"):
        load(tmp_path / "other.h5")


def edit_description(path, change):
    with h5py.File(path, "r+") as file:
        description = json.loads(file.attrs["description"])
        change(description)
        file.attrs["description"] = np.bytes_(json.dumps(description))


@pytest.mark.parametrize("version", ["format_version", "layout_version"])
def test_a_newer_file_asks_for_an_upgrade(tiny, version):
    edit_description(tiny, lambda description: description.update({version: 99, "origin": None}))
    with pytest.raises(ValueError, match="Upgrade"):
        load(tiny)


@pytest.mark.parametrize("size", [0, -4, 21, 1 << 40])
def test_a_layer_of_the_wrong_size_never_reaches_the_kernels(tiny, size):
    edit_description(tiny, lambda found: found["layers"]["lstm_1"]["sizes"].update(cells=size))
    with pytest.raises(ValueError):
        load(tiny).embed(TEXT[:1])


@pytest.mark.parametrize("version", [1, 2])
def test_a_damaged_file_is_refused_or_gives_the_right_vectors(tiny, version):
    whole = (tiny if version == 2 else DATA / "packed" / "tiny-1.int16.h5").read_bytes()
    wanted, rng, refused = load(tiny).embed(TEXT[:1]), random.Random(0), 0
    for trial in range(60):
        content = bytearray(whole)
        # HDF5's own records come first.
        content[rng.randrange(4096, 7000 if trial % 2 else len(whole))] ^= 1 << rng.randrange(8)
        tiny.unlink()
        tiny.write_bytes(content)
        try:
            found = load(tiny).embed(TEXT[:1])
        except ValueError as error:
            assert "tiny.h5" in str(error)
            refused += 1
        else:
            assert_identical(found, wanted)
    assert refused > 25


def test_validate_checks_the_checksum(tiny, capsys):
    assert main(["validate", "--model", str(tiny)]) == 0
    with h5py.File(tiny, "r+") as file:
        file["lstm_0"][70] ^= 1
    assert main(["validate", "--model", str(tiny)]) == 1
    assert "damaged" in capsys.readouterr().out


@pytest.mark.parametrize("version, precision", [*((1, x) for x in CPU_PRECISIONS), (2, "fp32")])
def test_a_stored_file_still_opens(version, precision):
    """Never remake these files. Later releases may round differently."""
    model = load(DATA / "packed" / f"tiny-{version}.{precision}.h5", stateful=True)
    with np.load(DATA / "golden.npz") as golden:
        assert_within(model.embed(CALLS[0])[0], golden["arr_0"][:, 0, 1:-1], precision)


def test_a_stored_file_still_scores():
    stored, source = load(DATA / "packed" / "trained-1.fp32.h5"), load(DATA / "trained" / "v1")
    assert stored.vocabulary == source.vocabulary
    sentence = [list(source.vocabulary[3:9])]
    assert stored.score(sentence)[0] == pytest.approx(source.score(sentence)[0], abs=1e-3)
