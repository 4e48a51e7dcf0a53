"""Join a task model to the biLM that `flash-elmo export` wrote, in one ONNX file.

    flash-elmo export elmo.onnx --model mini
    python examples/export_tagger.py elmo.onnx tagger.onnx

torch cannot trace `Elmo`, so this exports the part of the model that comes after the biLM. That
part includes the mix of the layers, which a trained `Elmo` holds as `scalar_mix_0`. The joined
model starts every sentence from a zero state, so check its accuracy if you trained with carried
state. This needs onnx and onnxscript.
"""

import sys

import onnx
import torch

from flash_elmo import ScalarMix


class Head(torch.nn.Module):
    def __init__(self, mix: ScalarMix, tags: torch.nn.Module) -> None:
        super().__init__()
        self.mix, self.tags = mix, tags

    def forward(self, layers: torch.Tensor) -> torch.Tensor:
        return self.tags(self.mix(layers.unbind(1)))


source, target = sys.argv[1:]
head = Head(ScalarMix(3), torch.nn.Linear(384, 9)).eval()  # use your trained modules here
torch.onnx.export(
    head,
    (torch.zeros(2, 3, 4, 384),),  # (batch, layers, tokens, width)
    input_names=["vectors"],
    output_names=["scores"],
    dynamic_shapes=[{0: "batch", 2: "tokens"}],
    dynamo=True,
).save(target)

bilm, task = onnx.load(source), onnx.load(target)
# The two must have the same versions.
(opset,) = (found.version for found in task.opset_import if found.domain == "")
bilm = onnx.version_converter.convert_version(bilm, opset)
bilm.ir_version = task.ir_version
onnx.save(onnx.compose.merge_models(bilm, task, [("layers", "vectors")]), target)
