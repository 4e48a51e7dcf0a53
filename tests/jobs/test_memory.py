"""Long inputs and large jobs, each measured in a process of its own."""

import json
import random
import re
from pathlib import Path

import numpy as np
import pytest

from flash_elmo import batch_to_ids, load
from flash_elmo.checkpoints import seeded
from flash_elmo.cli import main
from flash_elmo.elmo import _ElmoBiLm
from tests.command import (
    MODEL,
    arguments,
    embedded,
    every_format,
    on_linux,
    peak_bytes,
    python,
    read,
    write_fasta,
    write_text,
)
from tests.helpers import TINY, assert_close, assert_identical, shared

pytestmark = on_linux


def measured(function, *args):
    code = (
        "import json, sys, tests.jobs.test_memory as test; "
        f"print(json.dumps(test.{function.__name__}(*sys.argv[1:])))"
    )
    return json.loads(python(code, *args))


def megabytes(field="VmHWM"):
    """The peak so far. `getrusage` would include the parent's."""
    status = Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024 / 1e6


def command_peak(*args):
    assert main(args) == 0
    return megabytes()


def peak(*args, **options):
    return measured(command_peak, *arguments(*args, **options))


def protein(length, seed=0):
    return "".join(random.Random(seed).choices("ACDEFGHIKLMNPQRSTVWY", k=length))


def new_words(lengths, seed):
    return [[f"{seed}.{i}.{j}" for j in range(length)] for i, length in enumerate(lengths)]


@pytest.mark.parametrize("stateful", [False, True])
def test_a_sequence_cut_along_time_matches_the_reference(stateful):
    sentences = [list(protein(1500)), list("MKT"), list(protein(700, seed=1))]
    # In float64, since over so many steps torch's float32 drifts further than the kernels do.
    exact = _ElmoBiLm(MODEL / "options.json", MODEL / "weights.hdf5", backend="reference").double()
    layers = np.stack(exact(batch_to_ids(sentences))["activations"])
    wanted = [layers[:, i, 1 : 1 + len(tokens)] for i, tokens in enumerate(sentences)]
    assert_close(load(MODEL, stateful=stateful).embed(sentences), wanted)


@every_format
def test_a_long_protein_among_short_ones(tmp_path, ending):
    entries = {"a": protein(10), "long": protein(35_000), "b": protein(10, seed=1)}
    found = embedded(write_fasta(tmp_path / "in.fa", entries.items()), tmp_path / f"out.{ending}")
    assert_identical(found, {key: load(MODEL).embed([list(x)])[0] for key, x in entries.items()})
    assert found["long"].shape == (3, 35_000, 12)


def growth_with_large_batches(folder):
    model = load(folder, cache_mb=0)
    before = megabytes()
    for lengths in ([900] * 32, [10_000] + [5] * 31, [8] * 12_000):
        sentences = [list(protein(length, seed)) for seed, length in enumerate(lengths)]
        assert [x.shape[1] for x in model.embed(sentences)] == lengths
    return megabytes() - before


@pytest.mark.slow
def test_long_documents_and_many_sentences_run_in_bounded_memory(tmp_path):
    """The gates of any one of these calls, held whole, would take over 300 MB."""
    seeded.write(tmp_path, TINY._replace(cells=1024))
    assert measured(growth_with_large_batches, tmp_path) < 100


def resident_over_many_calls():
    model, rng, resident = load(MODEL, cache_mb=4), random.Random(0), []
    for call in range(1000):
        model.embed(new_words([rng.randint(1, 60) for _ in range(4)], call))
        resident.append(megabytes("VmRSS"))
    return resident[200], resident[-1]


@pytest.mark.slow
def test_memory_levels_off_when_no_word_repeats():
    early, late = measured(resident_over_many_calls)
    assert late - early < 5


@pytest.mark.slow
@every_format
def test_70_000_proteins_pooled(tmp_path, ending):
    peaks, output = [], tmp_path / f"out.{ending}"
    for count in (7_000, 70_000):
        source = write_fasta(tmp_path / "in.fa", ((f"p{i}", protein(20, i)) for i in range(count)))
        peaks.append(peak(source, output, "--layers", "sum", "--pool", "mean", "--force"))
    assert peaks[1] < 1.1 * peaks[0]
    found = np.load(output) if ending == "npz" else read(output)
    (last,) = load(MODEL).embed([list(protein(20, 69_999))])
    assert len(found) == 70_000
    assert_close(found["p69999"], last.sum(axis=0).mean(axis=0))


@pytest.mark.slow
@every_format
def test_a_corpus_ten_times_larger_peaks_within_a_tenth(tmp_path, ending):
    peaks, rng = [], random.Random(0)
    for count in (12_000, 120_000):  # the smaller one fills the word cache, and a part
        sentences = new_words([rng.randint(1, 35) for _ in range(count)], 0)
        source = write_text(tmp_path / "in.txt", sentences)
        peaks.append(peak(source, tmp_path / f"out.{ending}", "--force"))
    assert peaks[1] < 1.1 * peaks[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    "ending, flags, output_mb",
    [
        ("hdf5", "", 844),
        ("npz", "--stateful", 844),
        ("npz", "--layers average --dtype float16", 141),
        ("parquet", "--pool mean --stateful", 0),
    ],
)
def test_a_68_700_residue_protein_needs_under_1_gb_beyond_its_output(
    tmp_path, ending, flags, output_mb
):
    seeded.write(tmp_path, TINY._replace(width=512))
    peaks = []
    for length in (10, 68_700):
        source = write_fasta(tmp_path / "in.fa", [("titin", protein(length))])
        output = tmp_path / f"out.{ending}"
        peaks.append(peak(source, output, "--force", *flags.split(), model=tmp_path))
    assert peaks[1] - peaks[0] - output_mb < 1000


@pytest.mark.slow
def test_the_original_shape_embeds_a_treebank_in_under_1_gb(tmp_path):
    """The process is the command alone, since this module would bring torch with it."""
    source = shared("ewt/dev.txt")
    seeded.write(tmp_path, seeded.PUBLISHED["original"])
    assert peak_bytes(*arguments(source, tmp_path / "out.hdf5", model=tmp_path)) < 1e9
