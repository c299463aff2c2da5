"""Train the denoising network, or fine-tune it for inpainting."""

from dataclasses import fields
from pathlib import Path

from sparseloom.core.devices import choose_device
from sparseloom.core.progress import Progress
from sparseloom.dictionary.model import Dictionary
from sparseloom.io.modelfile import read_model
from sparseloom.lista.architecture import Architecture
from sparseloom.lista.network import ConvLista
from sparseloom.lista.start import filter_bank, start_as_ista
from sparseloom.lista.weights import Weights
from sparseloom.pipeline.data.pictures import masks_of
from sparseloom.pipeline.jobs.job import MODEL, Job
from sparseloom.pipeline.jobs.records import Record, write_curve
from sparseloom.training.batches import Batches, Degradation
from sparseloom.training.loop import Course, Recipe, train
from sparseloom.training.store import Store

VALIDATION_CROPS, VALIDATION_SIZE, VALIDATION_SEED = 16, 128, 2**40


def _read(path: Path) -> ConvLista:
    """Not `restore.load`, whose imports would make an edit to restoration repeat the training."""
    return ConvLista.from_weights(Weights.from_saved(*read_model(path)))


def _denoiser(job: Job, store: Store) -> ConvLista:
    sigmas = [entry.sigma for entry in store.entries] if store.noisy else [s / 255 for s in job.settings["sigma_range"]]
    if "pretrained" in job.files:
        network = _read(job.files["pretrained"][0].checked())
        network.sigma_range = min(sigmas), max(sigmas)
        return network
    network, atoms = ConvLista(Architecture(**job.settings["architecture"]), (min(sigmas), max(sigmas))), None
    if "dictionary" in job.inputs:
        atoms = Dictionary.from_saved(*read_model(job.input("dictionary") / MODEL)).as_patches()
    start_as_ista(network, filter_bank(network.architecture, atoms, job.settings["seed"]))
    return network


def _start(job: Job, store: Store) -> tuple[ConvLista, Degradation]:
    if "denoiser" not in job.inputs:
        network = _denoiser(job, store)
        return network, Degradation(network.sigma_range)
    network = _read(job.input("denoiser") / MODEL)
    network.task, network.sigma_range = "inpaint", (network.sigma_range[0],) * 2
    return network, Degradation(network.sigma_range, tuple(job.settings["missing"]), masks_of(job))


def run(job: Job) -> Record:
    settings, device = job.settings, choose_device(job.execution["device"], "torch")
    store, held_out = Store(job.input("images")), Store(job.input("images"), held_out=True)
    network, degradation = _start(job, store)
    progress, checkpoint = None, job.folder / "checkpoint.safetensors"

    def report(course: Course) -> None:
        nonlocal progress
        write_curve(job.folder, course.history)
        progress = progress or Progress(job.rule, settings["train_steps"], course.step)
        quality = course.history[-1].get("validation_psnr") if course.history else None
        progress.update(course.step, f"validation {quality:.2f} dB" if quality else "")

    course = train(
        network.requires_grad_().to(device),
        Batches(store, degradation, settings["batch_size"], settings["crop_size"], settings["seed"], device),
        Batches(held_out, degradation, VALIDATION_CROPS, VALIDATION_SIZE, VALIDATION_SEED, device),
        Recipe(**{field.name: settings[field.name] for field in fields(Recipe)}),
        checkpoint,
        report,
    )
    network.save(job.folder / MODEL)
    metrics = {"total_seconds": course.seconds, "rollbacks": course.rollbacks, "best_step": course.best_step}
    return {"device": device, "metrics": metrics}
