"""One step of training, and the state that lets another process take the next."""

from typing import Any

from ..checkpoints.softmax import Softmax
from ..engine.stack import by_direction, by_row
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
        self.step = 0
        self.network = Network(weights, softmax, team.device)
        self._states = self.network.engine.states
        self._team, self._rows = team, team.own_rows(recipe.batch_size)
        self._averaged = team.averaging(self.network)
        self._batches = Batches(corpus, softmax.vocabulary, weights, recipe)
        self._optimizer = Optimizer(self.network, recipe)

    def advance(self, body_rate: float, head_rate: float) -> float:
        """Take a step at these fractions of the learning rate, and return its mean loss."""
        batch, targets = self._batches.at(self.step, self._rows)
        loss = self._averaged(batch)
        (loss * (self._team.size / targets)).backward()
        self._optimizer.step(body_rate, head_rate)
        self.step += 1
        return self._team.summed(loss.item())[0] / targets

    def state_dict(self) -> dict[str, Any]:
        """Every process must call this, and each gets the whole."""
        assert self._states.carried is not None
        return {
            "step": self.step,
            "network": self.network.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "state": [
                self._team.gathered(by_direction(part), dim=2) for part in self._states.carried
            ],
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.step = saved["step"]
        self.network.load_state_dict(saved["network"])
        self._optimizer.load_state_dict(saved["optimizer"])
        h, c = (by_row(part[:, :, self._rows]).to(self._team.device) for part in saved["state"])
        self._states.carried = h, c
