"""Runs a script on AllenNLP 0.9's own code: `python -m tests.compat.allennlp_09 SCRIPT ARGS`.

As in `allennlp_import`, placeholders stand for the libraries that ELMo never calls.
"""

import importlib
import runpy
import sys
import types

import torch  # noqa: F401  It must not meet the placeholders.

from flash_elmo.diagnostics import allennlp_import

allennlp_import.UNUSED -= {"tqdm"}
allennlp_import.UNUSED |= {
    "boto3", "botocore", "conllu", "editdistance", "flask", "flask_cors", "ftfy", "gevent",
    "jsonpickle", "matplotlib", "numpydoc", "parsimonious", "pytorch_pretrained_bert",
    "pytorch_transformers", "six", "sqlparse", "unidecode", "word2number",
}  # fmt: skip
sys.modules["overrides"] = types.SimpleNamespace(overrides=lambda method: method)
allennlp_import._Placeholder.__iter__ = lambda _: iter(())
finder = allennlp_import._Finder()
sys.meta_path.insert(0, finder)
importlib.import_module("allennlp.commands.elmo")
assert sys.modules["allennlp"].__version__ == "0.9.0"
sys.meta_path.remove(finder)
allennlp_import._take_out_unused()  # the script may need the real ones
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
