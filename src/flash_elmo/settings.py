"""What a user may choose. Every `--help` reads this, so it imports nothing slow."""

from dataclasses import dataclass

BACKENDS = ("auto", "cpu", "triton", "reference")
PRECISIONS = ("fp32", "tf32", "fp16", "bf16", "int16", "int8")
CPU_PRECISIONS = ("fp32", "bf16", "int16", "int8")
GPU_PRECISIONS = ("fp32", "tf32", "fp16", "bf16")
# Raise a precision's version when its numbers change, so that no output mixes two kinds.
ARITHMETIC_VERSIONS = {"fp32": 1, "tf32": 1, "fp16": 1, "bf16": 1, "int16": 1, "int8": 4}
DEFAULT_MODEL = "builtin:mini"  # unlike "mini", no folder of the user's can stand in for this
CANDIDATES = 500  # the words that `fill` tries in each place
TOP = 10  # those of them that it gives


@dataclass(frozen=True)
class Settings:
    """How the user asked for a model to run. Pickles hold this, so new fields need defaults."""

    precision: str = "fp32"
    backend: str = "auto"
    cache_mb: float = 256

    def __post_init__(self) -> None:
        for name, choices in (("precision", PRECISIONS), ("backend", BACKENDS)):
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
        if self.backend == "reference" and self.precision != "fp32":
            raise ValueError(f"The reference backend has no {self.precision} precision.")
        if not isinstance(self.cache_mb, int | float) or not 0 <= self.cache_mb < float("inf"):
            raise ValueError(f"cache_mb must be a number from 0, not {self.cache_mb!r}.")
