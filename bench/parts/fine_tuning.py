"""Fine-tuning

One step runs `Elmo(requires_grad=True)` of the published size forwards and backwards, on a batch of
32 sentences in float32, and then applies plain gradient descent. Each contender has its own
process, and the two must compute the same loss. About 1 GB of each peak is torch itself, the
parameters and their gradients. Adam would add 0.75 GB to each.
"""

import math
import time
from collections.abc import Iterator
from functools import partial

from bench.rows import Row, Setting
from flash_elmo.diagnostics.bench.contenders import Batch, Module
from flash_elmo.diagnostics.bench.worker import Worker
from flash_elmo.diagnostics.bench.workloads import batches
from flash_elmo.diagnostics.measure import peak_bytes
from flash_elmo.threads import count


class Tuned(Module):
    def step(self, batch: Batch) -> tuple[float, float, float]:
        """Its seconds, its loss and the process's peak in GB."""
        from bench import fine_tuning  # Only the contenders' processes need torch.

        start = time.perf_counter()
        loss = float(fine_tuning.step(self.elmo, self.batch_to_ids(batch)))
        return time.perf_counter() - start, loss, peak_bytes() / 1e9


def rows(setting: Setting) -> Iterator[Row]:
    # The cost follows a batch's longest sentence, so this takes the median batch by that length.
    ranked = sorted(batches(setting.text, 2 if setting.quick else 32), key=_longest)

    def step(is_ours: bool) -> tuple[float, float, float]:
        make = partial(Tuned, setting.original, "cpu", is_ours, requires_grad=True)
        with Worker(make, count()) as worker:
            worker.wait_until_made()
            worker.call("step", [["warm"]])
            return worker.call("step", ranked[len(ranked) // 2])

    (theirs, their_loss, their_peak), (ours, our_loss, our_peak) = step(False), step(True)
    if not math.isclose(our_loss, their_loss, rel_tol=1e-4):
        raise RuntimeError(f"Our loss is {our_loss}, but AllenNLP's is {their_loss}.")
    yield Row("a step, times as fast as AllenNLP's", [theirs / ours], ".1f")
    yield Row("seconds for flash-elmo's step", [ours], ".1f")
    yield Row("peak GB, AllenNLP", [their_peak])
    yield Row("peak GB, flash-elmo", [our_peak])


def _longest(batch: Batch) -> int:
    return max(map(len, batch))
