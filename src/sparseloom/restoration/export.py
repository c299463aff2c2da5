"""Write a network as ONNX, for programs without PyTorch."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparseloom.core.errors import InputError, ModelError
from sparseloom.core.files import write_bytes
from sparseloom.lista.network import ConvLista

OPSET = 18
PACKAGES = ("onnx", "onnxscript", "onnxruntime")
TOLERANCE = 1e-3  # of a pixel in unit range


class _Graph(torch.nn.Module):
    """The second input is sigma for a denoiser, and the mask for an inpainting network."""

    def __init__(self, network: ConvLista) -> None:
        super().__init__()
        self.network, self.second = network, "sigma" if network.task == "denoise" else "mask"

    def forward(self, image: Tensor, second: Tensor) -> Tensor:
        return self.network(image, **{self.second: second})

    def example(self, batch: int, height: int, width: int) -> tuple[Tensor, Tensor]:
        random = torch.Generator().manual_seed(0)
        image = 0.3 + 0.4 * torch.rand(batch, self.network.channels, height, width, generator=random)
        if self.second == "sigma":
            return image, torch.linspace(*self.network.sigma_range, batch)
        return image, (torch.rand(batch, 1, height, width, generator=random) < 0.5).float()


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter tells of its own internals, and of libraries that we do not use."""
    log = logging.getLogger("torch.onnx")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        log.setLevel(level)


def _converted(graph: _Graph) -> Any:
    free = {0: "batch", 2: "height", 3: "width"}
    with _quietly():
        program = torch.onnx.export(
            graph.eval(),
            graph.example(2, 45, 67),
            input_names=["image", graph.second],
            output_names=["restored"],
            dynamic_shapes=(free, {0: "batch"} if graph.second == "sigma" else free),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program
    return program.model_proto


def _check(graph: _Graph, content: bytes) -> None:
    """On another size than the exporter saw."""
    import onnxruntime

    image, second = graph.example(3, 38, 31)
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    (restored,) = session.run(None, {"image": image.numpy(), graph.second: second.numpy()})
    if not (difference := np.abs(restored - graph(image, second).numpy()).max()) <= TOLERANCE:
        raise ModelError(f"the exported network differs from PyTorch's by {difference:.2g}, so it was not written")


def export(network: Any, path: Path) -> None:
    """Batch size, height and width stay free. The file is written only if ONNX Runtime gives PyTorch's result."""
    if not isinstance(network, ConvLista):
        raise InputError("only one of sparseloom's networks can be exported, and not a dictionary or your own module")
    if missing := [name for name in PACKAGES if not find_spec(name)]:
        raise InputError(f"exporting needs {', '.join(missing)}: install sparseloom with its extra onnx")
    import onnx

    model = _converted(graph := _Graph(network))
    for node in model.graph.node:  # these hold stack traces, with the paths of this computer
        node.ClearField("metadata_props")
    if graph.second == "sigma":  # the exporter takes it for the batch size, and so would a runtime's memory plan
        model.graph.input[1].type.tensor_type.shape.dim[0].dim_param = "one_or_batch"
        model.graph.ClearField("value_info")
    facts = {"task": network.task, "intensity": "0 to 1", "sigma_range": "{:g} {:g}".format(*network.sigma_range)}
    onnx.helper.set_model_props(model, facts)
    _check(graph, content := model.SerializeToString())
    write_bytes(path, content)
