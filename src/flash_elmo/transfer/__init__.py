"""Task models on top of the biLM, and ELMo for scikit-learn. The core never imports it."""

from importlib.util import find_spec

if not (find_spec("seqscore") and find_spec("sklearn")):
    raise ImportError("flash_elmo.transfer needs an extra: pip install 'flash-elmo[transfer]'.")

from .from_files import fit
from .task_model import load
from .vectorizer import ElmoVectorizer

__all__ = ["ElmoVectorizer", "fit", "load"]
