"""The command line. Each command imports what it needs when it runs, so that `--help` is instant."""

import argparse
import logging
import os
import sys
from pathlib import Path
from typing import Any

from sparseloom.errors import InputError
from sparseloom.shutdown import skip_final_collection


def _overrides(arguments: argparse.Namespace) -> list[str]:
    """As KEY=VALUE, the same for every command, so that `clean` plans what `run` ran."""
    return [*arguments.config, *([f"preset={arguments.preset}"] if arguments.preset else [])]


def _settings(arguments: argparse.Namespace) -> Any:
    import yaml
    from snakemake.utils import update_config

    from sparseloom.pipeline.config import load_settings, read_layer

    pairs = (pair.partition("=") for pair in _overrides(arguments))
    try:
        overrides = {key: yaml.safe_load(value) for key, _, value in pairs}
    except yaml.YAMLError as error:
        raise InputError(f"--config: {' '.join(str(error).split())}") from error
    merged: dict[str, Any] = {}
    for layer in (*map(read_layer, arguments.configfile), overrides):
        update_config(merged, layer)
    return load_settings(merged)


def _destination(arguments: argparse.Namespace) -> Any:
    from sparseloom.pipeline.locations import VARIANTS
    from sparseloom.pipeline.tracking.destination import Destination

    if not VARIANTS.exists():
        raise InputError("this folder has no results yet: run `sparseloom run` first")
    return Destination.of(_settings(arguments).tracking)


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
    for flag, values in (("--configfile", arguments.configfile), ("--config", _overrides(arguments))):
        command += [flag, *values] if values else []
    # In this order, those lists cannot swallow a target, and a `--` among the flags cannot swallow them.
    os.execv(sys.executable, [*command, "--snakefile", str(root / "Snakefile"), *flags])


def _publish(arguments: argparse.Namespace) -> int:
    from sparseloom.pipeline.tracking.publisher import Publisher, reporting_failures

    with reporting_failures(destination := _destination(arguments)):
        print(f"{Publisher(destination).publish_stored()} run(s) are up to date in {destination.shown}")
    return 0


def _ui(arguments: argparse.Namespace) -> int:
    from sparseloom.pipeline.tracking.ui import serve

    return serve(_destination(arguments), arguments.port, not arguments.no_browser)


def _clean(arguments: argparse.Namespace) -> int:
    from sparseloom.pipeline import cleaning
    from sparseloom.pipeline.plan import Plan

    sizes = {
        folder: cleaning.size_of(folder) for folder in cleaning.unused_folders(set(Plan(_settings(arguments)).jobs))
    }
    for folder, size in sizes.items():
        print(f"{size / 1e6:10.1f} MB  {folder}")
    total = f"{len(sizes)} unused result(s), {sum(sizes.values()) / 1e6:.1f} MB"
    if arguments.delete:
        cleaning.remove(list(sizes))
    print(f"Removed {total}." if arguments.delete else f"{total}." + " Add --delete to remove them." * bool(sizes))
    return 0


def _restore(arguments: argparse.Namespace) -> int:
    from sparseloom import restore_files
    from sparseloom.restore import Restorer, check_sigma

    source, mask = arguments.input, getattr(arguments, "mask", None)
    if mask and not mask.exists():
        raise InputError(f"{mask}: no such mask file or folder")
    masks = () if mask is None else tuple(mask.rglob("*")) if mask.is_dir() else (mask,)
    pairs = restore_files.pair_files(source, arguments.output, arguments.overwrite, masks)
    restorer = Restorer(arguments.command, arguments.model, arguments.device)
    if mask is None:
        check_sigma(arguments.sigma)
        function_for = restore_files.denoiser(restorer, arguments.sigma)
    else:
        base = source if source.is_dir() else source.parent
        function_for = restore_files.inpainter(
            restorer, lambda path: mask / path.relative_to(base) if mask.is_dir() else mask, arguments.axes
        )
    failures = restore_files.restore_files(pairs, function_for, arguments.axes)
    for failure in failures:
        print(f"error: {failure}", file=sys.stderr)
    print(f"{len(pairs) - len(failures)} of {len(pairs)} file(s) written to {arguments.output}")
    return 1 if failures else 0


def _check(arguments: argparse.Namespace) -> int:
    from sparseloom.check import check

    return 0 if check(lambda line: print(line, flush=True)) else 1


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from sparseloom.pipeline.job_set import code_version

        print(f"sparseloom {code_version()}")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="sparseloom", description="Sparse coding for image restoration.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, action: Any, summary: str, *parents: argparse.ArgumentParser) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary, parents=parents, allow_abbrev=False)
        command.set_defaults(action=action)
        return command

    files = argparse.ArgumentParser(add_help=False)
    files.add_argument("input", type=Path, metavar="IN", help="a PNG, JPEG, TIFF or .npy file, or a folder of them")
    files.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help="the file or folder to write")
    files.add_argument("--model", help="a model file (default: the shipped model)")
    files.add_argument("--axes", help="for arrays with ambiguous axes, such as ZYX, YXC or YXS (colour)")
    files.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    files.add_argument("--overwrite", action="store_true", help="replace outputs that exist")
    add("denoise", _restore, "Remove noise from a file or a folder.", files).add_argument(
        "--sigma",
        type=float,
        help="the noise's standard deviation in the image's own units (default: estimated)",
    )
    add("inpaint", _restore, "Fill in missing pixels.", files).add_argument(
        "--mask",
        type=Path,
        required=True,
        help="an image, bright where pixels are known; or a folder with one for each input",
    )
    layers = argparse.ArgumentParser(add_help=False)
    layers.add_argument("--preset", metavar="NAME", help="smoke, paper, gpu or microscopy; ./config.yaml overrides it")
    layers.add_argument(
        "--configfile", nargs="+", action="extend", default=[], type=Path, metavar="FILE", help="more settings"
    )
    layers.add_argument(
        "-C",
        "--config",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="override settings",
    )
    add("init", _init, "Write a commented config.yaml.")
    add("run", _run, "Run the workflow in this folder. Other flags go to Snakemake.", layers)
    ui = add("ui", _ui, "Open MLflow on the table of runs.", layers)
    ui.add_argument("--port", type=int, default=5000)
    ui.add_argument("--no-browser", action="store_true", help="only print the address")
    add("publish", _publish, "Bring MLflow up to date with results/.", layers)
    add("clean", _clean, "List results that the current settings do not use.", layers).add_argument(
        "--delete", action="store_true", help="remove them"
    )
    add("check", _check, "Show versions and devices, test each GPU, and time each path.")
    return parser


def main(argv: list[str] | None = None) -> int:
    skip_final_collection()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("sparseloom").setLevel(logging.INFO)
    parser = _parser()
    arguments, unknown = parser.parse_known_args(argv)
    if unknown and arguments.command != "run":
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    arguments.snakemake_flags = unknown
    try:
        return arguments.action(arguments)
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
