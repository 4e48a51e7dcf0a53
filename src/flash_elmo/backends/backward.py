"""What a backend provides for training. The weights change at every step, so they come unpacked."""

from abc import abstractmethod

from torch import Tensor

from ..arrays import Array
from ..engine.encoder import Encoder
from ..engine.layers import Steps
from ..engine.stack import Stack
from ..tensors import tensor
from ..weights import CharConvWeights, EncoderWeights, HighwayWeights, LstmWeights, StackWeights
from .base import KernelBackend
from .gradients import LstmGradients, Saved
from .trainable import TrainableEncoder, TrainableStack


class TrainingBackend(KernelBackend):
    """Each operation's forward kernel, in a form that saves what is needed, and its backward one.

    `grad` is the gradient of `out`. A backward kernel leaves `saved` as it found it.
    """

    exact_products = False

    def encoder(
        self, weights: EncoderWeights, cache_mb: float = 0, needs_grad: bool = False
    ) -> Encoder:
        return TrainableEncoder(self, weights) if needs_grad else super().encoder(weights, cache_mb)

    def stack(self, weights: StackWeights, cache_mb: float = 0, needs_grad: bool = False) -> Stack:
        return TrainableStack(self, weights) if needs_grad else super().stack(weights, cache_mb)

    def for_one_call(self) -> "TrainingBackend":
        """The same kernels, for layers that are dropped after one call."""
        return self

    def product(self, x: Tensor, y: Tensor) -> Tensor:
        """A large plain product, which is torch's. No setting of torch's rounds float64."""
        return (x.double() @ y.double()).float() if self.exact_products else x @ y

    @abstractmethod
    def char_conv_saving(self, ids: Tensor, conv: CharConvWeights) -> tuple[Tensor, Saved]: ...

    @abstractmethod
    def char_conv_backward(
        self, ids: Tensor, conv: CharConvWeights, out: Tensor, saved: Saved, grad: Tensor
    ) -> list[Tensor]:
        """The gradient of the embedding, then those of each filter's weight and bias."""

    @abstractmethod
    def highway_saving(self, x: Tensor, layer: HighwayWeights) -> tuple[Tensor, Saved]: ...

    @abstractmethod
    def highway_backward(self, x: Tensor, saved: Saved, grad: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient of the transform's and the carry gate's sums, (words, 2 * channels), and
        the part of x's gradient that passes through neither product.
        """

    @abstractmethod
    def allocate_saved(self, tokens: int, cells: int) -> Array:
        """The `saved` that `lstm` fills."""

    def lstm_saving(
        self,
        inputs: list[Tensor],
        index: Tensor,
        sizes: Tensor,
        h: Tensor,
        c: Tensor,
        cells: tuple[LstmWeights, ...],
    ) -> tuple[Tensor, Saved]:
        """An LSTM layer with no residual. Direction d's token i is `inputs[d][index[d, i]]`."""
        layer, saved = (
            self.for_one_call().lstm(*cells),
            self.allocate_saved(index.shape[1], c.shape[2]),
        )
        gates = [
            product(x, self.empty(len(x), product.width))
            for x, product in zip(inputs, layer.inputs, strict=True)
        ]
        steps = [Steps(rows, sizes.numpy()) for rows in index.numpy()]
        out = layer(gates, steps, None, *self.place((h, c)), saved)
        return tensor(out), [tensor(saved)]

    @abstractmethod
    def lstm_backward(
        self,
        sizes: Tensor,
        cells: tuple[LstmWeights, ...],
        out: Tensor,
        saved: Saved,
        grad: Tensor,
        grad_h: Tensor,
        grad_c: Tensor,
    ) -> LstmGradients:
        """`grad_h` and `grad_c` hold the final state's gradient, and receive the first state's."""
