"""Dask looks up its outward route, so this runs in a network namespace with only loopback."""

import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
import torch

from flash_elmo import threads
from flash_elmo.checkpoints import seeded
from flash_elmo.jobs import embedding, models, workspace
from tests.command import MODEL, embed, names_in, python, unshare, write_text
from tests.helpers import TINY, batches


def watch_worker(folder):
    """Log each model that this worker loads, and die part-way through writing part 9, once."""
    threads.cores = lambda: 8
    load, arrays = models.load, embedding.Embedding._arrays

    def logged_load(*args, **options):
        with (folder / "loads").open("a") as log:
            print(os.getpid(), file=log)
        return load(*args, **options)

    def doomed_arrays(self, part):
        counts = threads.count(), torch.get_num_threads()
        # Two workers divide eight cores, but one has them all until the dead one is replaced.
        assert counts in ([(4, 1), (8, 1)] if (folder / "killed").exists() else [(4, 1)]), counts
        for found in arrays(self, part):
            yield found
            if part.number == 9 and not (folder / "killed").exists():
                (folder / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)

    models.load, embedding.Embedding._arrays = logged_load, doomed_arrays


def interrupt_after_part_5(self, number, *state, mark_done=workspace.Workspace.mark_done):
    mark_done(self, number, *state)
    if number == 5:
        raise KeyboardInterrupt


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def run_on_a_cluster(folder):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    from distributed import Client, LocalCluster

    workspace.PART_TOKENS = 300
    source = write_text(folder / "in.txt", [*batches([500])[0], []])
    with LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=folder / "dask",
    ) as cluster:
        with Client(cluster) as client:  # closed again, since the command has no client but its own
            client.run(watch_worker, folder)
        scheduler = "--scheduler", cluster.scheduler_address
        assert embed(source, folder / "cluster.parquet", *scheduler) == 0
        assert (folder / "killed").exists()
        loads = (folder / "loads").read_text().split()
        assert len(loads) == len(set(loads)) >= 2
        assert embed(source, folder / "alone.parquet") == 0
        assert files(folder / "cluster.parquet") == files(folder / "alone.parquet")
        assert len(files(folder / "alone.parquet")) > 15
        cluster.wait_for_workers(2)  # until the dead one is replaced, the other has all the cores

        for name, flags in [
            ("out.hdf5", []),
            ("out.npz", ["--split-sentences"]),
            ("matrix.h5", ["--pool", "mean", "--matrix"]),
        ]:
            assert embed(source, folder / name, *flags, *scheduler) == 0
            assert embed(source, folder / f"alone-{name}", *flags) == 0
            assert (folder / name).read_bytes() == (folder / f"alone-{name}").read_bytes()

        for first, then in [(scheduler, ()), ((), scheduler)]:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(workspace.Workspace, "mark_done", interrupt_after_part_5)
                assert embed(source, folder / "both.parquet", *first) == 130
            assert embed(source, folder / "both.parquet", "--resume", *then) == 0
            assert files(folder / "both.parquet") == files(folder / "alone.parquet")
            shutil.rmtree(folder / "both.parquet")

        # Relative paths, and a model that is rewritten between two runs on the same workers.
        os.chdir(folder)
        for seed, model in enumerate(["model", "model", "model/options.json,model/weights.hdf5"]):
            seeded.write(Path("model"), TINY, seed)
            flags = "--force", "--pool", "mean"
            assert embed("in.txt", "cluster.parquet", *flags, *scheduler, model=model) == 0
            assert embed("in.txt", "alone.parquet", *flags, model=model) == 0
            assert files(Path("cluster.parquet")) == files(Path("alone.parquet"))
        assert embed("in.txt", "never.parquet", *scheduler, model=MODEL / "absent") == 2

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(workspace.Workspace, "mark_done", lambda *_: cluster.close())
            assert embed("in.txt", "never.parquet", *scheduler) == 2
    assert not [name for name in names_in(folder) if "partial" in name or "never" in name]


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_writes_what_one_process_does(tmp_path):
    python(
        "import sys, pathlib, tests.jobs.test_cluster as test; "
        "test.run_on_a_cluster(pathlib.Path(sys.argv[1]))",
        tmp_path,
        prefix=unshare("--net"),
    )
