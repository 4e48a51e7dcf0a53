"""The speeds that the project aims for, as ratios within one run."""

from flash_elmo.backends import cpu

from .contenders import ONNX_INT8, OURS, OURS_INT8, OURS_INT16
from .workloads import ALONE, CORPUS

# For each shape: a label, the workload, the two contenders, and the target with VNNI and without.
RATIOS = {
    "original": [
        ("int16 on a corpus, against our fp32", CORPUS, OURS_INT16, OURS, "1.6", "1.15"),
        ("int16 one at a time, against our fp32", ALONE, OURS_INT16, OURS, "1.8", "1.8"),
        ("int8 on a corpus, against ONNX Runtime int8", CORPUS, OURS_INT8, ONNX_INT8, "2", "1.35"),
    ],
    "mini": [("int8 on a corpus, against our fp32", CORPUS, OURS_INT8, OURS, "1.6", "1.4")],
}
RATIOS["small"] = RATIOS["original"]  # which it stands in for under --quick


def for_cpu(with_vnni: str, without: str) -> str:
    return with_vnni if cpu.targets()[0].endswith(("vnni", "bf16")) else without
