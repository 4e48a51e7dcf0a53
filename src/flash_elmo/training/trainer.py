"""One step of training, and the state that lets another process take the next."""

from typing import Any

from ..backends import training_backend
from ..engine.self_check import self_check
from ..softmax import Softmax
from ..weights import Weights
from .batches import Batches
from .corpus import Corpus
from .network import Network
from .optimizer import Optimizer
from .recipe import Recipe
from .team import Team


class Trainer:
    def __init__(
        self, weights: Weights, softmax: Softmax, corpus: Corpus, recipe: Recipe, team: Team
    ) -> None:
        backend = training_backend(team.device)
        self_check(backend, needs_grad=True)
        self.step = 0
        self.network = Network(backend, weights, softmax)
        self._team, self._rows = team, team.own_rows(recipe.batch_size)
        self._averaged = team.averaging(self.network)
        self._batches = Batches(corpus, softmax.vocabulary, weights, recipe)
        self._optimizer = Optimizer(self.network, recipe)
        self._state = tuple(
            part.unflatten(2, (2, -1))
            .transpose(1, 2)
            .repeat(1, 1, recipe.batch_size // team.size, 1)
            for part in self.network.stack.zero
        )

    def advance(self, body_rate: float, head_rate: float) -> float:
        """Take a step at these fractions of the learning rate, and return its mean loss."""
        batch, targets = self._batches.at(self.step, self._rows)
        loss, self._state = self._averaged(batch, self._state)
        (loss * (self._team.size / targets)).backward()
        self._optimizer.step(body_rate, head_rate)
        self.step += 1
        return self._team.summed(loss.item())[0] / targets

    def state_dict(self) -> dict[str, Any]:
        """Every process must call this, and each gets the whole."""
        return {
            "step": self.step,
            "network": self.network.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "state": [self._team.gathered(part, dim=2) for part in self._state],
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.step = saved["step"]
        self.network.load_state_dict(saved["network"])
        self._optimizer.load_state_dict(saved["optimizer"])
        self._state = tuple(part[:, :, self._rows].to(self._team.device) for part in saved["state"])
