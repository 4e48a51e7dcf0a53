"""What `fit` can be asked for."""

import math
from numbers import Integral, Real
from typing import Any, NamedTuple

from ..batches import check_size

_LEAST_BATCHES = 10
_LIMITS = {"learning_rate": math.inf, "dropout": 1, "mix_l2": math.inf, "lm_loss": math.inf}


class FitOptions(NamedTuple):
    epochs: int = 10
    batch_size: int = 32
    learning_rate: float = 5e-3
    hidden: int = 100
    dropout: float = 0.25
    seed: int = 0
    mix_l2: float = 0
    at_output: bool = False
    fine_tune: bool = False
    ulmfit: bool = False
    lm_loss: float = 0
    span_objective: bool = False
    adapt_epochs: int = 2

    @staticmethod
    def checked(given: dict[str, Any]) -> "FitOptions":
        plain: dict[str, Any] = {}  # since NumPy's numbers are not JSON
        for name, value in given.items():
            if name not in FitOptions._fields:
                raise TypeError(f"fit() got an unexpected keyword argument {name!r}")
            if name == "seed":
                if not isinstance(value, Integral) or not 0 <= int(value) < 2**63:
                    raise ValueError(f"seed must be a whole number from 0, not {value!r}.")
                plain[name] = int(value)
            elif name in _LIMITS:
                if not isinstance(value, Real) or not 0 <= float(value) < _LIMITS[name]:
                    wanted = "from 0 and below 1" if name == "dropout" else "from 0"
                    raise ValueError(f"{name} must be a number {wanted}, not {value!r}.")
                plain[name] = float(value)
            elif isinstance(FitOptions._field_defaults[name], bool):
                plain[name] = bool(value)
            else:
                plain[name] = check_size(value, name)
        options = FitOptions(**plain)
        if not options.learning_rate:
            raise ValueError("learning_rate must be above 0.")
        if "adapt_epochs" in given and not options.adapts:
            raise ValueError("--adapt-epochs has no effect without --ulmfit or --span-objective.")
        return options

    @property
    def adapts(self) -> bool:
        """Whether the language model first learns from the tasks' text."""
        return self.ulmfit or self.span_objective

    def sized_for(self, examples: int) -> "FitOptions":
        """With smaller batches, if there would be too few steps to learn from so few examples."""
        return self._replace(batch_size=min(self.batch_size, -(-examples // _LEAST_BATCHES)))

    def fine_tunes(self, tasks: int) -> bool:
        """Whether the biLM learns from the labels."""
        return self.fine_tune or self.ulmfit or self.lm_loss > 0 or tasks > 1
