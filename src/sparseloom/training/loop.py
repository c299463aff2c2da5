"""The training loop: validate, keep the best weights, roll back on divergence, and resume after a kill."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from sparseloom.core.errors import InputError
from sparseloom.core.threads import OneThread
from sparseloom.io.modelfile import read_model, write_model
from sparseloom.lista.network import ConvLista
from sparseloom.training.batches import Batch, Batches
from sparseloom.training.losses import LOSSES, Loss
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
    loss: str | Loss  # one of `LOSSES`, or a user's own
    validate_every: int


@dataclass
class TrainingState:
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


def _in_cuda_graph(step: Callable[[Batch], None], example: Batch, changed: list[Tensor]) -> Callable[[Batch], None]:
    """Record `step` once on `example`; later batches are copied into that one's tensors."""
    before, side, graph = _clones(changed), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step(example)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        step(example)
    _copy(changed, before)

    def replay(batch: Batch) -> None:
        _copy([t for t in example if t is not None], [t for t in batch if t is not None])
        graph.replay()

    return replay


def training_step(
    network: torch.nn.Module, optimiser: Optimiser, loss: str | Loss, example: Batch, loss_sum: Tensor
) -> Callable[[Batch], None]:
    """A function that learns from one batch and adds its mean loss to `loss_sum`."""
    function = LOSSES[loss] if isinstance(loss, str) else loss

    def step(batch: Batch) -> None:
        value = function(batch.scored(network(batch.degraded, batch.sigma, batch.mask)), batch.target, batch.sigma)
        optimiser.descend(value)
        loss_sum.add_(value.detach() / batch.target.numel())

    # Users' code may wait for the card or branch on its values, which a graph cannot record.
    in_graph = loss_sum.is_cuda and isinstance(network, ConvLista) and isinstance(loss, str)
    return _in_cuda_graph(step, example, [*optimiser.state(), loss_sum]) if in_graph else step


_ONE_THREAD = OneThread(torch.get_num_threads, torch.set_num_threads, per_thread=True)


@contextmanager
def single_threaded_torch() -> Iterator[None]:
    """Our kernels bring their own threads, and PyTorch's idle ones would spin on the same cores."""
    with _ONE_THREAD.held():
        yield


@torch.no_grad()
def _validation_error(network: torch.nn.Module, batch: Batch) -> float:
    restored = batch.scored(network.eval()(batch.degraded, batch.sigma, batch.mask))
    network.train()
    return float((restored - batch.target).double().square().mean() - batch.floor)


def _rate(recipe: Recipe, state: TrainingState) -> float:
    share = (state.step + 1) / recipe.train_steps
    decay = (1 + math.cos(math.pi * state.step / recipe.train_steps)) / 2
    return recipe.learning_rate * SLOWDOWN**state.rollbacks * min(1.0, share / WARM_UP) * decay


def _count_rollback(state: TrainingState) -> None:
    state.rollbacks += 1
    state.rollbacks_in_a_row += 1
    if state.rollbacks_in_a_row >= MAX_ROLLBACKS_IN_A_ROW:
        raise InputError(
            f"training diverged {state.rollbacks_in_a_row} times in a row, up to step {state.step}, "
            "though each retry was slower: lower learning_rate"
        )


def train(
    network: torch.nn.Module,
    batches: Batches,
    held_out: Batches,
    recipe: Recipe,
    checkpoint: Path,
    on_checkpoint: Callable[[TrainingState], None] = lambda state: None,
) -> TrainingState:
    """Train from `checkpoint` if it exists, and leave the weights that validated best in `network`.

    It is called as `network(degraded, sigma, mask)`: give a user's module as an `OwnNetwork`.
    """
    with single_threaded_torch() if isinstance(network, ConvLista) else nullcontext():
        return _train(network, batches, held_out, recipe, checkpoint, on_checkpoint)


def _train(
    network: torch.nn.Module,
    batches: Batches,
    held_out: Batches,
    recipe: Recipe,
    checkpoint: Path,
    on_checkpoint: Callable[[TrainingState], None],
) -> TrainingState:
    optimiser, validation = Optimiser(network, recipe.optimiser), held_out.draw(0)
    state = TrainingState(_validation_error(network, validation))
    best, loss_sum = _clones(optimiser.learned()), optimiser.rate.new_zeros(())
    if checkpoint.exists():
        arrays, description = read_model(checkpoint)
        _copy(optimiser.state() + best, [torch.tensor(arrays[str(index)]) for index in range(len(arrays))])
        state = TrainingState(**description["state"])
        on_checkpoint(state)
    step = training_step(network, optimiser, recipe.loss, batches.draw(0), loss_sum)
    while state.step < recipe.train_steps:
        last_good, started = _clones(optimiser.state()), time.perf_counter()
        count = min(recipe.validate_every, recipe.train_steps - state.step)
        loss_sum.zero_()
        torch.manual_seed(hash((batches.seed, state.step)))  # so that dropout goes on alike after a kill
        for _ in range(count):
            optimiser.rate.fill_(rate := _rate(recipe, state))
            step(batches.draw(state.step))
            state.step += 1
        error, loss = _validation_error(network, validation), float(loss_sum) / count
        if math.isfinite(loss) and error <= state.best_error + (DIVERGED - 1) * abs(state.best_error):
            state.rollbacks_in_a_row = 0
            point = {"step": state.step, "time": time.time(), "loss": loss, "learning_rate": rate}
            if batches.noisy:
                state.history.append(point | {"validation_error": error})
            else:
                state.history.append(point | {"validation_psnr": -10 * math.log10(max(error, 1e-20))})
            if error < state.best_error:
                state.best_error, state.best_step = error, state.step
                _copy(best, optimiser.learned())
        else:
            _copy(optimiser.state(), last_good)
            _count_rollback(state)
        state.seconds += time.perf_counter() - started
        arrays = {str(index): tensor.cpu().numpy() for index, tensor in enumerate(optimiser.state() + best)}
        write_model(checkpoint, arrays, kind="checkpoint", state=asdict(state))
        on_checkpoint(state)
    if state.rollbacks and not state.history:
        raise InputError("training diverged before every validation: lower learning_rate")
    _copy(optimiser.learned(), best)
    return state
