"""The models that are timed, and their inputs."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

BATCH, ALONE, STEP = "batches of 32", "one sequence", "one step a call"
WORKLOADS = BATCH, ALONE, STEP
_STEPS = 16


class Shape(NamedTuple):
    sizes: tuple[int, ...]  # of the input, and then each module's cells
    packed: bool = False
    characters: bool = False  # whether a step reads a character, or a word
    layers: int = 1
    both_ways: bool = False
    projection: int = 0

    def modules(self) -> nn.ModuleList:
        torch.manual_seed(0)
        options = {"bidirectional": self.both_ways, "proj_size": self.projection}
        pairs = zip(self.sizes, self.sizes[1:], strict=False)
        return nn.ModuleList(nn.LSTM(a, b, self.layers, **options) for a, b in pairs).eval()


SHAPES = {
    "flair": Shape((100, 2048), characters=True),
    "Stanza": Shape((100, 1024), packed=True, characters=True),
    "AWD-LSTM": Shape((400, 1152, 1152, 400)),
    "CoVe": Shape((300, 300), packed=True, layers=2, both_ways=True),
    "task model": Shape((1124, 200), packed=True, both_ways=True),
    "projected": Shape((512, 2048), projection=512),
    "tiny": Shape((32, 64)),
}


class Call(NamedTuple):
    x: Tensor  # (steps, rows, inputs)
    lengths: list[int] | None = None  # the longest first, where the input is packed


def calls(shape: Shape, workload: str, text: list[list[str]]) -> list[Call]:
    """A model that pads gets sentences of like length, as it would from a library that sorts."""
    lengths = sorted((len(" ".join(x) if shape.characters else x) for x in text), reverse=True)

    def spread(count: int) -> list[int]:
        return [lengths[len(lengths) * (2 * i + 1) // (2 * count)] for i in range(count)]

    def draw(steps: int, rows: int) -> Tensor:
        return torch.randn(steps, rows, shape.sizes[0], generator=generator)

    generator = torch.Generator().manual_seed(0)
    if workload == STEP:
        return [Call(draw(1, 1)) for _ in range(_STEPS)]
    if workload == ALONE:
        return [Call(draw(steps, 1)) for steps in spread(3)]
    if shape.packed:
        return [Call(draw(spread(32)[0], 32), spread(32))]
    return [Call(draw(sum(lengths) // len(lengths), 32))]
