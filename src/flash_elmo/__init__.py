"""ELMo on fused kernels. The names below are the public interface."""

from .characters import batch_to_ids
from .elmo import Elmo
from .model import load
from .scalar_mix import ScalarMix

__all__ = ["Elmo", "ScalarMix", "batch_to_ids", "load"]
