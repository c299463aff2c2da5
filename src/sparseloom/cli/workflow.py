"""`init`, `run` and `clean`."""

import argparse
import os
import sys
from pathlib import Path

from sparseloom.cli.commands import Commands, add_command
from sparseloom.cli.layers import layer_flags, overrides_of, settings_of
from sparseloom.errors import InputError


def declare(commands: Commands) -> None:
    layers = layer_flags()
    add_command(commands, "init", _init, "Write a commented config.yaml.")
    add_command(commands, "run", _run, "Run the workflow in this folder. Other flags go to Snakemake.", layers)
    add_command(commands, "clean", _clean, "List results that the current settings do not use.", layers).add_argument(
        "--delete", action="store_true", help="remove them"
    )


def _init(arguments: argparse.Namespace) -> int:
    from sparseloom.files import write_bytes
    from sparseloom.pipeline.config import template
    from sparseloom.pipeline.locations import CONFIG

    if CONFIG.exists():
        raise InputError(f"{CONFIG} exists already")
    write_bytes(CONFIG, template().encode())
    print(f"Wrote {CONFIG}. Edit it, then run `sparseloom run`.")
    return 0


def _run(arguments: argparse.Namespace) -> int:
    from sparseloom.pipeline.locations import workflow_root

    root, flags = workflow_root(), list(arguments.snakemake_flags)
    for index, flag in enumerate(flags[:-1]):
        shipped = root / "profiles" / Path(flags[index + 1]).name
        if flag == "--profile" and shipped.is_dir() and not Path(flags[index + 1]).exists():
            flags[index + 1] = str(shipped)
    command = [sys.executable, "-P", "-m", "snakemake"]
    for flag, values in (("--configfile", arguments.configfile), ("--config", overrides_of(arguments))):
        command += [flag, *values] if values else []
    # In this order, those lists cannot swallow a target, and a `--` among the flags cannot swallow them.
    os.execv(sys.executable, [*command, "--snakefile", str(root / "Snakefile"), *flags])


def _clean(arguments: argparse.Namespace) -> int:
    from sparseloom.pipeline import cleaning
    from sparseloom.pipeline.plan import Plan

    sizes = {
        folder: cleaning.size_of(folder) for folder in cleaning.unused_folders(set(Plan(settings_of(arguments)).jobs))
    }
    for folder, size in sizes.items():
        print(f"{size / 1e6:10.1f} MB  {folder}")
    total = f"{len(sizes)} unused result(s), {sum(sizes.values()) / 1e6:.1f} MB"
    if arguments.delete:
        cleaning.remove(list(sizes))
    print(f"Removed {total}." if arguments.delete else f"{total}." + " Add --delete to remove them." * bool(sizes))
    return 0
