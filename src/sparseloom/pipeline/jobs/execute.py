"""Run one job:  execute OUTPUT,  its stage's record or a part's.

The record is written last, so a folder with one is complete.
"""

import os
import platform
import resource
import sys
import tempfile
import time
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from sparseloom.core.devices import choose_device, visible_gpus, warned
from sparseloom.core.errors import InputError, ModelError
from sparseloom.core.files import PARTIAL_PREFIX
from sparseloom.core.progress import log_to_stderr
from sparseloom.core.shutdown import skip_final_collection
from sparseloom.core.threads import serial_blas, thread_count
from sparseloom.pipeline.jobs.job import RECORD, Job
from sparseloom.pipeline.jobs.ownership import products_of
from sparseloom.pipeline.jobs.restarting import clear_if_marked
from sparseloom.pipeline.jobs.stamps import faults_of, noting_writes, write_record


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine())


def claim_gpu(held: ExitStack, labels: list[str]) -> None:
    """Wait for one of these cards that no other job of this user has, and hide the rest."""
    cards = [card for card in visible_gpus() if card.label in labels]
    while cards:
        for card in cards:
            # By UUID, since each Slurm allocation on a node may number its cards from 0.
            lock = Path(tempfile.gettempdir(), f"sparseloom-{os.getuid()}-{card.uuid.replace('/', '-')}.lock")
            try:
                held.enter_context(FileLock(lock, timeout=0))
            except Timeout:
                continue
            os.environ["CUDA_VISIBLE_DEVICES"] = card.label
            return
        time.sleep(0.2)


def _take_device(execution: dict[str, Any], held: ExitStack) -> None:
    """Before the clock starts, since a card that is new to this job's libraries is tested first."""
    warned.update(execution["warned"])
    if execution["cards"]:
        claim_gpu(held, execution["cards"])
    elif not execution["gpu"] and "SLURM_JOB_ID" in os.environ:
        os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")  # Slurm granted none, but may not hide other users' cards
    if execution["library"] and choose_device(execution["device"], execution["library"]) == "cpu" and execution["gpu"]:
        os.environ.pop("OMP_NUM_THREADS", None)  # the one thread that would have fed the card
        os.environ["OMP_NUM_THREADS"] = str(min(execution["cpu_threads"], thread_count()))


def _provenance(job: Job, device: str, seconds: float) -> dict[str, Any]:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    hardware = visible_gpus()[0].name if device == "cuda" else f"{processor()}, {thread_count()} thread(s)"
    libraries = {
        name: str(sys.modules[name].__version__) for name in ("numpy", "numba", "cupy", "torch") if name in sys.modules
    }
    finished = time.time()
    return {
        "device": device,
        "hardware": hardware,
        "libraries": libraries,
        "code_version": job.execution["code_version"],
        "job_seconds": seconds,
        "peak_memory_mb": round(peak),
        "started": finished - seconds,
        "finished": finished,
    }


def execute(output: Path) -> None:
    folder, part = output.parent, None if output.name == RECORD else output.stem
    job = Job.read(folder)
    with ExitStack() as held:
        # A job can outlive a killed Snakemake; its successor waits here.
        held.enter_context(FileLock(folder / f".{output.stem}.lock"))
        clear_if_marked(folder)
        if output.exists() and not faults_of(output):
            return
        if part is None:
            for leftover in folder.rglob(f"{PARTIAL_PREFIX}*"):
                leftover.unlink()
        job.code.check()
        _take_device(job.execution, held)
        stage, started = import_module(f"sparseloom.{job.code.module}"), time.perf_counter()
        with serial_blas(), noting_writes() as written:
            record = stage.run_part(job, part) if part else stage.run(job)
        job.code.check()
        provenance = _provenance(job, record.get("device", "cpu"), time.perf_counter() - started)
        write_record(output, provenance | record, products_of(output, written))


def main() -> None:
    skip_final_collection()
    log_to_stderr()
    try:
        execute(Path(sys.argv[1]))
    except (InputError, ModelError, OSError) as error:
        sys.exit(f"error in {Path(sys.argv[1]).parent}: {error}")
    except MemoryError as error:
        sys.exit(f"error in {Path(sys.argv[1]).parent}: memory ran out. {error}".strip())
