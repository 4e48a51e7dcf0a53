"""The commands, and the parser that chooses among them. Only the chosen one is imported."""

import argparse
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from ..checkpoints.urls import message_without_secrets

# Each is a module beside this one, with `add_arguments` and `run`. Since `--help` imports the
# module, whatever needs torch or a model is imported inside `run`.
COMMANDS = {
    "embed": "write the vectors of sentences or proteins to HDF5, NPZ or Parquet",
    "elmo": "do what `allennlp elmo` does",
    "convert": "turn a TensorFlow checkpoint or a TF Hub module into a model folder",
    "pack": "write a model as one file that opens at once, and that workers share",
    "export": "write the biLM as one ONNX file",
    "train": "train a model on your text, or adapt one to it",
    "score": "print each sentence's log-probability, and the perplexity",
    "fill": "rank the words that could fill a blank or replace a word",
    "neighbors": "find the nearest uses of a word, or the most similar sentences",
    "fit": "train a tagger or a text classifier",
    "predict": "print the labels or tags that a model from `fit` gives",
    "evaluate": "score a model from `fit` on a labelled file",
    "info": "say what a model is, and what it runs on here",
    "validate": "compare the kernels with the float64 reference",
    "bench": "time your model on your machine, against AllenNLP and ONNX Runtime",
    "tune": "find the fastest GPU kernels for your GPU and model",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(message_without_secrets(message))


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(version("flash-elmo"))
        parser.exit()


def run(arguments: Sequence[str]) -> int:
    parser = _Parser(prog="flash-elmo", description="ELMo on fused kernels.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    parser.add_argument("--traceback", action="store_true", help="show where a command fails")
    commands = parser.add_subparsers(dest="command", required=True)
    chosen = next((word for word in arguments if word in COMMANDS), None)
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(name, help=summary)
        if name == chosen:
            command = import_module(f".{name}", __package__)
            subparser.description = command.__doc__
            command.add_arguments(subparser)
    args = parser.parse_args(arguments)
    return command.run(args)
