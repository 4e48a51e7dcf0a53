"""Tokens a second. The contenders take turns on each part of each workload."""

import functools
import statistics
import timeit

import pytest
import torch

from bench import contenders, workloads
from bench.idle import wait_for_idle_cores
from flash_elmo import batch_to_ids
from flash_elmo.diagnostics import measure
from flash_elmo.elmo import _ElmoBiLm
from flash_elmo.engine.tolerance import compare

TURNS = [
    (workload, part, name)
    for workload in workloads.NAMES
    for part in range(workloads.PARTS[workload])
    for name in contenders.NAMES
    if workloads.takes_part(name, workload, part)
]


def product_rate():
    """Operations a second in torch's bare product of 2,048 by 2,048 by 4,096."""
    x, weight, out = torch.randn(2048, 2048), torch.randn(2048, 4096), torch.zeros(2048, 4096)
    times = timeit.repeat(lambda: torch.mm(x, weight, out=out), number=1, repeat=5)
    wait_for_idle_cores()
    return 2 * len(x) * weight.numel() / statistics.median(times)


# What the machine can do, and how much of that a text needs.
LIMITS = {
    (contenders.OURS, workloads.CORPUS): (product_rate, measure.needed_flops),
    (contenders.OURS, workloads.ALONE): (measure.read_bandwidth, measure.needed_bytes),
}


@pytest.fixture(scope="session")
def checked(folder, text):
    """A contender by name, warmed up and checked against the float64 reference, and its error."""
    sample = text[:: len(text) // 16]
    bilm = _ElmoBiLm(folder / "options.json", folder / "weights.hdf5", backend="reference").double()
    ids = batch_to_ids(sample)
    exact = torch.stack(bilm(ids)["activations"])[:, :, 1:-1][:, ids.any(dim=2)]

    @functools.cache
    def checked(name):
        contender, precision = contenders.make(name, folder), contenders.precision_of(name)
        with contenders.best_settings(name):
            ours = torch.cat([torch.as_tensor(x) for x in contender.embed(sample)], dim=1)
            contender.embed([["warm"]])
        error = compare(ours, exact if len(ours) > 1 else exact.mean(0, keepdim=True), precision)
        # What a reduced precision costs is a result, and is reported. This only catches nonsense.
        assert error.ok if precision == "fp32" else error.mean_cosine > 0.9, error
        return contender, error

    return checked


@pytest.mark.parametrize("workload, part, name", TURNS)
def test_throughput(timed, benchmark, checked, weights, text, quick, workload, part, name):
    calls, cold = workloads.part_of(workload, part, text, quick, name)
    if not calls:
        pytest.skip("the text is too short for this part")
    contender, error = checked(name)
    if cold:
        contender.reset()
    sentences = [sentence for call in calls for sentence in call]

    def work():
        for call in calls:
            contender.embed(call)

    limit, needed = LIMITS.get((name, workload), (None, None))
    before = limit and limit()
    with contenders.best_settings(name):
        timed(work, table="throughput", workload=workload, part=part, name=name)
    benchmark.extra_info.update(error._asdict(), tokens=sum(map(len, sentences)))
    if limit:
        benchmark.extra_info.update(limit=max(before, limit()), needed=needed(weights, sentences))
