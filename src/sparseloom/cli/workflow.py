"""`init`, `run` and `clean`."""

import argparse
import os
import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryFile
from time import localtime, strftime

from sparseloom.cli.commands import Commands, add_command
from sparseloom.cli.layers import layer_flags, overrides_of, settings_of
from sparseloom.core.errors import InputError


def declare(commands: Commands) -> None:
    layers = layer_flags()
    add_command(commands, "init", _init, "Write a commented config.yaml.")
    add_command(commands, "run", _run, "Run the workflow in this folder. Other flags go to Snakemake.", layers)
    clean = add_command(commands, "clean", _clean, "List the recorded runs, and the results that none uses.", layers)
    clean.add_argument(
        "--run", nargs="+", action="extend", default=[], metavar="RUN", help="give up these runs, by key or name"
    )
    clean.add_argument("--delete", action="store_true", help="remove the unused results, and those runs")


def _init(arguments: argparse.Namespace) -> int:
    from sparseloom.core.files import write_bytes
    from sparseloom.pipeline.config.loading import template
    from sparseloom.pipeline.locations import CONFIG

    if CONFIG.exists():
        raise InputError(f"{CONFIG} exists already")
    write_bytes(CONFIG, template().encode())
    print(f"Wrote {CONFIG}. Edit it, then run `sparseloom run`.")
    return 0


def _cache_locations() -> dict[str, str]:
    """Snakemake, CuPy and Triton stop if they cannot cache in the home folder. Then the project's folder serves."""
    with suppress(OSError, RuntimeError):
        (usual := Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")).mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=usual).close()
        return {}
    own = Path(".cache").absolute()
    others = {"CUPY_CACHE_DIR": own / "cupy", "TRITON_HOME": own, "MPLCONFIGDIR": own / "matplotlib"}
    return {"XDG_CACHE_HOME": str(own)} | {name: os.environ.get(name, str(path)) for name, path in others.items()}


def _run(arguments: argparse.Namespace) -> int:
    from sparseloom.pipeline.config.yaml_input import read_layer, read_pairs
    from sparseloom.pipeline.locations import snakefile, workflow_root

    # Snakemake would write out every alias before the workflow could refuse it.
    read_pairs(arguments.config)
    for path in arguments.configfile:
        if not path.is_fifo():  # which can be read only once
            read_layer(path)
    os.environ.update(_cache_locations())
    root, flags = workflow_root(), list(arguments.snakemake_flags)
    for index, flag in enumerate(flags[:-1]):
        shipped = root / "profiles" / Path(flags[index + 1]).name
        if flag == "--profile" and shipped.is_dir() and not Path(flags[index + 1]).exists():
            flags[index + 1] = str(shipped)
    command = [sys.executable, "-P", "-m", "snakemake"]
    for flag, values in (("--configfile", arguments.configfile), ("--config", overrides_of(arguments))):
        command += [flag, *values] if values else []
    # In this order, those lists cannot swallow a target, and a `--` among the flags cannot swallow them.
    os.execv(sys.executable, [*command, "--snakefile", snakefile(), *flags])


def _clean(arguments: argparse.Namespace) -> int:
    from sparseloom.pipeline.jobs.cleaning import Cleaning, hold_results
    from sparseloom.pipeline.jobs.plan import Plan
    from sparseloom.pipeline.jobs.records import drop_damaged_notes

    drop_damaged_notes()
    plan = Plan(settings_of(arguments))
    with hold_results(exclusive=True) if arguments.delete else nullcontext():
        cleaning, current = Cleaning(plan, arguments.run), {variant.key for variant in plan.variants}
        if cleaning.remaining:
            print("Kept, with the size of what each run alone uses. To give one up, add --run KEY.")
        for run in cleaning.remaining:
            when, note = strftime("%Y-%m-%d %H:%M", localtime(run.manifest.stat().st_mtime)), run.key in current
            print(f"{cleaning.own_bytes(run) / 1e6:10.1f} MB  {run.key}  {when}  {run.name}{' (current)' * note}")
        if sizes := cleaning.unused_bytes():
            print("Unused:")
        for folder, size in sizes.items():
            print(f"{size / 1e6:10.1f} MB  {folder}")
        total = f"{len(sizes)} unused result(s), {sum(sizes.values()) / 1e6:.1f} MB"
        total = f"{len(cleaning.named)} run(s) and {total}" if cleaning.named else total
        if not arguments.delete:
            print(f"{total}." + " Add --delete to remove them." * bool(sizes or cleaning.named))
            return 0
        cleaning.carry_out()
    for folder in filter(Path.exists, sizes):
        print(f"{folder} stays, with only what sparseloom did not write.")
    print(f"Removed {total}.")
    return 0
