"""`flash-elmo tune` and its cache, and `flash-elmo bench --device cuda`, on the stand-in."""

import json
import warnings

import pytest
import torch

from flash_elmo import backends
from flash_elmo.checkpoints import seeded
from flash_elmo.checks import self_check
from flash_elmo.checks.tolerance import compare
from flash_elmo.cli import main

pytest.importorskip("triton")
from flash_elmo.kernels import tiles

from flash_elmo.backends.triton import tuned
from flash_elmo.diagnostics import tuning

SHAPE = seeded.Shape(8, 4, 1, 4, ((2, 4),), layers=1)


@pytest.fixture
def gpu(interpreted, tmp_path, monkeypatch):
    monkeypatch.setenv("FLASH_ELMO_CACHE", str(tmp_path / "cache"))
    gpu = interpreted.InterpretedGpu()
    tuned.path_for(gpu, "fp16").parent.mkdir(parents=True)
    return gpu


@pytest.fixture
def race(gpu, monkeypatch):
    """Tunes with given times for few_shares's splits, some of which are wrong or cannot run."""

    def run(times, wrong=()):
        def milliseconds(backend, name):
            time = times[backend.tiles[name].splits] if name == "few_shares" else 1
            return time if time else {}["no such kernel"]

        def error_of(backend, needs_grad):
            off = needs_grad and backend.tiles["few_shares"].splits in wrong
            return compare(torch.ones(1, 1) + off, torch.ones(1, 1), "fp32")

        monkeypatch.setattr(tuning, "work_for", lambda name, *_: name)
        monkeypatch.setattr(tuning, "_milliseconds", milliseconds)
        monkeypatch.setattr(self_check, "error_of", error_of)
        trials = list(tuning.tune(gpu, seeded.checkpoint(SHAPE).weights(), "fp16"))
        return {x.tile.splits: x.outcome for x in trials if x.kernel == "few_shares"}

    return run


def test_the_fastest_that_passes_is_kept_for_later_runs(gpu, race):
    outcomes = race({8: 4, 4: 3, 16: 2, 1: None}, wrong=[16])
    assert (outcomes[8], outcomes[4]) == ("", "kept")
    assert outcomes[16].startswith("fails the check") and outcomes[1].startswith("raises KeyError")
    wanted = tiles.untuned("fp16", (9, 0))
    wanted["few_shares"] = wanted["few_shares"]._replace(splits=4)
    assert tuned.tiles_for(gpu, "fp16") == wanted
    assert tuned.load(gpu, "bf16") is None


def test_a_gain_within_the_noise_changes_nothing(race):
    assert race({8: 1, 4: 0.99, 16: 2, 1: 2})[8] == "kept"


def test_an_untuned_tile_that_is_wrong_is_replaced_even_by_a_slower_one(race):
    assert race({8: 1, 4: 2, 16: 3, 1: 4}, wrong=[8])[4] == "kept"


def test_nothing_is_saved_if_nothing_passes(gpu, race):
    with pytest.raises(RuntimeError, match=r"cannot be tuned.*fails the check"):
        race({}, wrong=[8, 4, 16, 1])
    assert not tuned.path_for(gpu, "fp16").exists()


def test_nothing_is_tuned_or_written_unasked(gpu, interpreted, tmp_path):
    with warnings.catch_warnings(), interpreted.in_place_of_cuda():
        warnings.simplefilter("error")
        (backend,) = backends.available(torch.device("cuda", 0), "fp16")
        assert backend.tiles == tiles.untuned("fp16", (9, 0))
    assert not list(tmp_path.rglob("*.json"))


@pytest.mark.parametrize("precision", backends.GPU_PRECISIONS)
def test_every_candidate_comes_back_from_the_cache(gpu, precision):
    every = tuned.candidates(gpu, precision)
    for n in range(max(map(len, every.values()))):
        chosen = {name: own[n % len(own)] for name, own in every.items()}
        tuned.save(gpu, precision, chosen)
        assert tuned.load(gpu, precision) == chosen


def edited(part, **changes):
    return lambda data: json.dumps((x := json.loads(data)) | {part: x[part] | changes}).encode()


@pytest.mark.parametrize(
    "damage, reason",
    [
        (lambda data: data[:-9], "is damaged"),
        (lambda data: b"", "is damaged"),
        (lambda data: b"\xff\x00\x80", "is damaged"),
        (lambda data: b"[]", "is damaged"),
        (edited("tiles", linear="256x256x64, 4 warps, 3 stages"), "is damaged"),
        (edited("tiles", linear=[1]), "is damaged"),
        (edited("key", gpu="Another"), "another GPU"),
        (edited("key", kernels="0"), "other versions"),
    ],
)
def test_a_damaged_or_foreign_cache_is_ignored_with_a_warning(gpu, damage, reason):
    tuned.save(gpu, "fp16", {k: own[-1] for k, own in tuned.candidates(gpu, "fp16").items()})
    path = tuned.path_for(gpu, "fp16")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.warns(UserWarning, match=f"{reason}.*flash-elmo tune --precision fp16"):
        assert tuned.tiles_for(gpu, "fp16") == tiles.untuned("fp16", (9, 0))


def test_an_upgrade_says_that_the_tuning_no_longer_holds(gpu, monkeypatch):
    tuned.save(gpu, "fp16", tiles.untuned("fp16", (9, 0)))
    monkeypatch.setattr("triton.__version__", "99.0")
    with pytest.warns(UserWarning, match="other versions"):
        assert tuned.load(gpu, "fp16") is None


@pytest.mark.parametrize("device, cause", [("cpu", "Only the GPU"), ("cuda:99", "cannot be used")])
def test_tune_needs_a_gpu(capsys, device, cause):
    assert main(["tune", "--device", device]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.slow
def test_tune_and_then_bench(gpu, interpreted, tmp_path, capsys):
    seeded.write(tmp_path / "model", SHAPE)
    (tmp_path / "text").write_text("a\n")
    given = ["--model", str(tmp_path / "model"), "--device", "cuda"]
    with interpreted.in_place_of_cuda(), interpreted.little_work():
        assert main(["tune", *given]) == 0
        lines = capsys.readouterr().out.splitlines()
        kept = [line.split()[0] for line in lines if line.endswith("kept")]
        assert kept == list(tuned.candidates(gpu, "fp32"))
        given += ["--precision", "fp32", "--text", str(tmp_path / "text")]
        assert main(["bench", *given, "--batch", "1", "--repeat", "1", "--json"]) == 0
    out = json.loads(capsys.readouterr().out)["cudnn"]
    rows = [line.strip("| ").split(" | ") for line in out.splitlines() if line.startswith("|")]
    assert "Stand-in (sm_90" in out and len(rows) == 4
    for row in (dict(zip(rows[0], row, strict=True)) for row in rows[2:]):
        assert row["tuned"] == "yes" and float(row["error"]) < 1e-5
        assert float(row["over cuDNN"]) >= 0 <= float(row["over plain torch"])
