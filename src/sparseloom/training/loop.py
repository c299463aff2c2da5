"""The training loop: validate, keep the best weights, roll back on divergence, and resume after a kill."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from sparseloom.core.errors import InputError
from sparseloom.core.threads import OneThread
from sparseloom.io.modelfile import read_model, write_model
from sparseloom.lista.network import ConvLista
from sparseloom.training.batches import Batch, Batches
from sparseloom.training.losses import LOSSES
from sparseloom.training.optimiser import Optimiser

WARM_UP = 0.03
DIVERGED = 1.5  # times the best validation error
SLOWDOWN = 0.7
MAX_ROLLBACKS_IN_A_ROW = 8


@dataclass(frozen=True)
class Recipe:
    train_steps: int
    learning_rate: float
    optimiser: str
    loss: str
    validate_every: int


@dataclass
class Course:
    """How far training has come. A checkpoint holds this and the tensors."""

    best_error: float
    step: int = 0
    best_step: int = 0
    rollbacks: int = 0
    rollbacks_in_a_row: int = 0
    seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)


def _copy(targets: list[Tensor], sources: list[Tensor]) -> None:
    for target, source in zip(targets, sources):
        target.copy_(source)


def _clones(tensors: list[Tensor]) -> list[Tensor]:
    return [tensor.clone() for tensor in tensors]


def _in_cuda_graph(step: Callable[[Batch], None], example: Batch, state: list[Tensor]) -> Callable[[Batch], None]:
    """Record `step` once on `example`; later batches are copied into that one's tensors."""
    before, side, graph = _clones(state), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step(example)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        step(example)
    _copy(state, before)

    def replay(batch: Batch) -> None:
        _copy([t for t in example if t is not None], [t for t in batch if t is not None])
        graph.replay()

    return replay


def training_step(
    network: ConvLista, optimiser: Optimiser, loss: str, example: Batch, loss_sum: Tensor
) -> Callable[[Batch], None]:
    """A function that learns from one batch and adds its mean loss to `loss_sum`."""

    def step(batch: Batch) -> None:
        value = LOSSES[loss](network(batch.degraded, batch.sigma, batch.mask), batch.target, batch.sigma)
        optimiser.descend(value)
        loss_sum.add_(value.detach() / batch.target.numel())

    return _in_cuda_graph(step, example, [*optimiser.state(), loss_sum]) if loss_sum.is_cuda else step


_ONE_THREAD = OneThread(torch.get_num_threads, torch.set_num_threads, per_thread=True)


@contextmanager
def single_threaded_torch() -> Iterator[None]:
    """Our kernels bring their own threads, and PyTorch's idle ones would spin on the same cores."""
    with _ONE_THREAD.held():
        yield


@torch.no_grad()
def _validation_error(network: ConvLista, batch: Batch) -> float:
    restored = network(batch.degraded, batch.sigma, batch.mask)
    return float((restored - batch.target).double().square().mean() - batch.floor)


def _rate(recipe: Recipe, course: Course) -> float:
    share = (course.step + 1) / recipe.train_steps
    decay = (1 + math.cos(math.pi * course.step / recipe.train_steps)) / 2
    return recipe.learning_rate * SLOWDOWN**course.rollbacks * min(1.0, share / WARM_UP) * decay


def _count_rollback(course: Course) -> None:
    course.rollbacks += 1
    course.rollbacks_in_a_row += 1
    if course.rollbacks_in_a_row >= MAX_ROLLBACKS_IN_A_ROW:
        raise InputError(
            f"training diverged {course.rollbacks_in_a_row} times in a row, up to step {course.step}, "
            "though each retry was slower: lower learning_rate"
        )


@single_threaded_torch()
def train(
    network: ConvLista,
    batches: Batches,
    held_out: Batches,
    recipe: Recipe,
    checkpoint: Path,
    on_checkpoint: Callable[[Course], None] = lambda course: None,
) -> Course:
    """Train from `checkpoint` if it exists, and leave the weights that validated best in `network`."""
    optimiser, validation = Optimiser(network, recipe.optimiser), held_out.draw(0)
    state, loss_sum = optimiser.state(), optimiser.rate.new_zeros(())
    best = _clones(state[:3])
    course = Course(_validation_error(network, validation))
    if checkpoint.exists():
        arrays, description = read_model(checkpoint)
        _copy(state + best, [torch.tensor(arrays[str(index)]) for index in range(len(arrays))])
        course = Course(**description["course"])
        on_checkpoint(course)
    step = training_step(network, optimiser, recipe.loss, batches.draw(0), loss_sum)
    while course.step < recipe.train_steps:
        last_good, started = _clones(state), time.perf_counter()
        count = min(recipe.validate_every, recipe.train_steps - course.step)
        loss_sum.zero_()
        for _ in range(count):
            optimiser.rate.fill_(rate := _rate(recipe, course))
            step(batches.draw(course.step))
            course.step += 1
        error, loss = _validation_error(network, validation), float(loss_sum) / count
        if math.isfinite(loss) and error <= course.best_error + (DIVERGED - 1) * abs(course.best_error):
            course.rollbacks_in_a_row = 0
            point = {"step": course.step, "time": time.time(), "loss": loss, "learning_rate": rate}
            if batches.noisy:
                course.history.append(point | {"validation_error": error})
            else:
                course.history.append(point | {"validation_psnr": -10 * math.log10(max(error, 1e-20))})
            if error < course.best_error:
                course.best_error, course.best_step = error, course.step
                _copy(best, state)
        else:
            _copy(state, last_good)
            _count_rollback(course)
        course.seconds += time.perf_counter() - started
        arrays = {str(index): tensor.cpu().numpy() for index, tensor in enumerate(state + best)}
        write_model(checkpoint, arrays, kind="checkpoint", course=asdict(course))
        on_checkpoint(course)
    if course.rollbacks and not course.history:
        raise InputError("training diverged before every validation: lower learning_rate")
    _copy(state, best)
    return course
