"""Train the denoising network, or fine-tune it for inpainting."""

import copy
import logging
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch

from sparseloom.core.devices import choose_device
from sparseloom.core.progress import Progress
from sparseloom.dictionary.model import Dictionary
from sparseloom.io.modelfile import read_model
from sparseloom.lista.architecture import Architecture
from sparseloom.lista.network import ConvLista
from sparseloom.lista.start import started
from sparseloom.lista.weights import Weights
from sparseloom.pipeline.data.noisy import read_checked
from sparseloom.pipeline.data.pictures import masks_of
from sparseloom.pipeline.jobs import own_code
from sparseloom.pipeline.jobs.job import MODEL, Job
from sparseloom.pipeline.jobs.records import Record, write_curve
from sparseloom.pipeline.stages.choosing import choose
from sparseloom.training.batches import Batches, Degradation
from sparseloom.training.loop import Recipe, TrainingState, train
from sparseloom.training.losses import own_loss
from sparseloom.training.own_network import ModuleWeights, OwnNetwork
from sparseloom.training.store import Store

VALIDATION_CROPS, VALIDATION_SIZE, VALIDATION_SEED = 16, 128, 2**40
Network = ConvLista | OwnNetwork

_log = logging.getLogger(__name__)


def _read(job: Job, path: Path) -> Network:
    """Not `sparseloom.load`, whose imports would make an edit to restoration repeat the training."""
    if "module" in job.settings:
        return ModuleWeights.from_saved(*read_model(path)).into(own_code.build(job.settings["module"]))
    return ConvLista.from_weights(Weights.from_saved(*read_model(path))).requires_grad_()


def _denoiser(job: Job, store: Store) -> Network:
    if "pretrained" in job.files:
        return _read(job, job.files["pretrained"][0].checked())
    if "module" in job.settings:
        own = OwnNetwork(own_code.build(job.settings["module"]))
        own.channels = store.channels
        return own
    atoms = None
    if "dictionary" in job.inputs:
        atoms = Dictionary.from_saved(*read_model(job.input("dictionary") / MODEL)).as_patches()
    return started(Architecture(**job.settings["architecture"]), _sigma_range(job, store), atoms, job.settings["seed"])


def _sigma_range(job: Job, store: Store) -> tuple[float, float]:
    real = [entry.sigma or entry.twin_sigma for entry in store.entries]
    sigmas = real if any(real) else [sigma / 255 for sigma in job.settings["sigma_range"]]
    return min(sigmas), max(sigmas)


def _start(job: Job, store: Store) -> tuple[Network, Degradation]:
    torch.manual_seed(job.settings["seed"])  # a user's module draws its own first weights
    if "denoiser" not in job.inputs:
        network, taught = _denoiser(job, store), _sigma_range(job, store)
        if "pretrained" not in job.files or not network.sigma_range:  # else `run` widens its own
            network.sigma_range = taught
        return network, Degradation(taught)
    network = _read(job, job.input("denoiser") / MODEL)
    network.task, network.sigma_range = "inpaint", (network.sigma_range[0],) * 2
    return network, Degradation(network.sigma_range, tuple(job.settings["missing"]), masks_of(job))


def _recipe(settings: dict[str, Any]) -> Recipe:
    loss = settings["loss"] if isinstance(settings["loss"], str) else own_loss(own_code.load(settings["loss"]))
    return Recipe(loss=loss, **{field.name: settings[field.name] for field in fields(Recipe) if field.name != "loss"})


def run(job: Job) -> Record:
    settings, device = job.settings, choose_device(job.execution["device"], "torch")
    store, held_out = Store(job.input("images")), Store(job.input("images"), held_out=True)
    network, degradation = _start(job, store)
    start = copy.deepcopy(network) if store.noisy else None
    network.sigma_range = min(ends := [*network.sigma_range, *degradation.sigma_range]), max(ends)
    progress, checkpoint = None, job.folder / "checkpoint.safetensors"

    def report(state: TrainingState) -> None:
        nonlocal progress
        write_curve(job.folder, state.history)
        progress = progress or Progress(job.rule, settings["train_steps"], state.step)
        quality = state.history[-1].get("validation_psnr") if state.history else None
        progress.update(state.step, f"validation {quality:.2f} dB" if quality else "")

    state = train(
        network.to(device),
        Batches(store, degradation, settings["batch_size"], settings["crop_size"], settings["seed"], device),
        Batches(held_out, degradation, VALIDATION_CROPS, VALIDATION_SIZE, VALIDATION_SEED, device),
        _recipe(settings),
        checkpoint,
        report,
    )
    metrics = {"total_seconds": state.seconds, "rollbacks": state.rollbacks, "best_step": state.best_step}
    record: Record = {"device": device, "metrics": metrics}
    if start is not None:
        choice = choose(start, network, read_checked(job.input("images")), device)
        _log.info("%s", choice.reason)
        network = network if choice.trained else start
        record |= {"kept": choice.kept, "reason": choice.reason, "metrics": metrics | choice.metrics}
    own_code.check_unchanged(settings)
    network.save(job.folder / MODEL)
    return record
