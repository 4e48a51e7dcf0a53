"""ELMo on fused kernels. The names below are the public interface."""

from .characters import batch_to_ids
from .elmo import Elmo
from .embedder import ElmoEmbedder
from .model import load
from .scalar_mix import ScalarMix

__all__ = ["Elmo", "ElmoEmbedder", "ScalarMix", "batch_to_ids", "load"]
