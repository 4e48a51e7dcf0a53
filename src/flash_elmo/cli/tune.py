"""Time each GPU kernel's candidates on your GPU and model, and keep the fastest for later runs."""

import argparse
import math
import tempfile

from ..settings import GPU_PRECISIONS

_ROW = "{:<21} {:<47} {:>9}  {}".format


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--model",
        default="seeded:original",
        help="as for the other commands (default: seeded:original, of the published size)",
    )
    add("--device", default="cuda", help="the GPU (default: cuda)")
    add("--precision", choices=GPU_PRECISIONS, default="fp32", help="to tune (default: fp32)")


def run(args: argparse.Namespace) -> int:
    from ..backends import gpu_obstacle, usable_device
    from ..checkpoints.sources import label, read_model

    if not args.device.startswith("cuda"):
        raise ValueError("Only the GPU kernels are tuned, so --device must be cuda.")
    device = usable_device(args.device)
    if obstacle := gpu_obstacle(device, args.precision):
        raise ValueError(f"There is nothing to tune, as there are no kernels for {obstacle}.")
    from ..backends.triton import cuda, tuned  # these need Triton
    from ..diagnostics.tuning import tune

    gpu, weights = cuda.Gpu(device), read_model(args.model)
    path = tuned.path_for(gpu, args.precision)
    path.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=path.parent).close()  # so as to fail now, and not in two minutes
    print(f"{label(args.model)!r} at {args.precision} on {gpu.chip().name}\n")
    print(_ROW("kernel", "candidate", "ms", "").rstrip(), flush=True)
    for kernel, tile, milliseconds, outcome in tune(gpu, weights, args.precision):
        time = f"{milliseconds:.3f}" if math.isfinite(milliseconds) else ""
        print(_ROW(kernel, str(tile), time, outcome).rstrip(), flush=True)
    print(f"\nLater runs at {args.precision} will use these. To undo this, delete {path}.")
    return 0
