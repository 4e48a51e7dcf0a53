"""Turn a bilm-tf training checkpoint or a TF Hub module into a model folder."""

import argparse
from functools import partial
from pathlib import Path

from ..files import destination
from ..files.atomic import replacing
from .arguments import require_extra
from .terminal import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", help="a folder, a tar or zip of one, its URL, or a checkpoint: model.ckpt-100")
    add("--out", type=Path, required=True, metavar="DIR", help="the model folder to write")
    add("--vocab", type=Path, metavar="FILE", help="its vocabulary, if that is not in the folder")
    add(
        "--options", metavar="FILE", help="its options.json, or `original` for the published values"
    )
    add("--force", action="store_true", help="replace an earlier model in DIR")


def run(args: argparse.Namespace) -> int:
    require_extra("tensorflow")
    from ..checkpoints.downloads import path_of
    from ..checkpoints.tf_checkpoint import find_files, read_tensorflow
    from ..checkpoints.writer import model_files
    from ..training import model_folder
    from ..training.out_folder import require_free

    check = partial(require_free, args.out, "convert", args.force)
    with destination.whole_or_nothing(args.out, check, last="options.json") as folder:
        with find_files(args.source, args.options, args.vocab) as files:
            destination.require_apart([args.out], [path_of(args.source), *files.all()])
            weights, softmax = read_tensorflow(files)
        folder.mkdir()
        if softmax:
            model_folder.export(folder, weights, softmax, "float32")
        else:
            for name, content in model_files(weights, "float32").items():
                with replacing(folder / name) as file:
                    file.write(content)
    words = f"a softmax over {len(softmax.vocabulary):,} words" if softmax else "no softmax"
    say(f"Wrote {args.out} from {files.name}, with {words}.")
    return 0
