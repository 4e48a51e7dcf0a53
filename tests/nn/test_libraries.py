"""The real flair, Stanza, fastai and Resemblyzer, each with no network."""

import pytest

from bench.lstm.libraries import folders
from tests.compat.helpers import python
from tests.helpers import ROOT

pytestmark = pytest.mark.slow

START = """
import sys, torch, flash_elmo
from bench.lstm.libraries import LIBRARIES
from flash_elmo.formats.text import SAMPLE, read_sample

torch.manual_seed(0)
uses = LIBRARIES[sys.argv[1]](read_sample(SAMPLE, 80))
"""

COMPARE = """
for (model, run), layers in zip(uses.values(), sys.argv[2:], strict=True):
    exact, rough = (flash_elmo.nn.compare(model, run, x) for x in ("fp32", "int8"))
    assert exact.largest_error < 1e-4 and not exact.changed, exact
    assert rough.relative_error < 0.0447 and rough.changed <= rough.labels / 10, rough
    assert rough.labels or rough.relative_error > 10 * exact.relative_error > 0, rough
    report = flash_elmo.accelerate(model)
    assert len(report.switched) == int(layers) and not report.left, report
    assert flash_elmo.restore(model).switched == report.switched
"""

FASTAI = """
import copy
from fastai.optimizer import SGD
from flash_elmo.backends.cpu.backward import CpuBackend

((learner, predict),) = uses.values()
start, found = copy.deepcopy(learner.model.state_dict()), []
for switch in flash_elmo.restore, flash_elmo.accelerate:
    learner.model.load_state_dict(start)
    learner.opt_func, learner.opt = SGD, None
    switch(learner)
    torch.manual_seed(1)
    with learner.no_bar():
        learner.fit(2, 1.0)
    found.append({k: v - start[k] for k, v in learner.model.state_dict().items()})
for key, moved in found[0].items():
    assert 0 < moved.norm() and (found[1][key] - moved).norm() < 1e-3 * moved.norm(), key

wanted = predict(learner)
CpuBackend.lstm = None  # in evaluation, nothing may be packed again
assert torch.equal(predict(learner), wanted)
"""


def run(script, library, *arguments, folder):
    path = [ROOT, *folders(library)]
    python("-c", START + script, library, *arguments, cwd=folder, path=path, offline=True)


@pytest.mark.parametrize(
    "library, layers",
    [("flair", [1, 3]), ("stanza", [1, 3]), ("fastai", [3]), ("resemblyzer", [1])],
)
def test_a_librarys_objects_give_the_same_results(tmp_path, library, layers):
    run(COMPARE, library, *layers, folder=tmp_path)


def test_fastai_trains_with_its_weight_dropout_and_then_packs_once(tmp_path):
    run(FASTAI, "fastai", folder=tmp_path)
