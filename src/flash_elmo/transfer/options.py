"""What `flash-elmo fit` can be asked for."""

from typing import NamedTuple

_LEAST_BATCHES = 10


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
