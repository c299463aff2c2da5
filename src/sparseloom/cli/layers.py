"""The flags that choose a project's settings, shared by the commands that read them."""

import argparse
from pathlib import Path
from typing import Any


def layer_flags() -> argparse.ArgumentParser:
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
        help="override settings, such as lista.steps=5",
    )
    return layers


def overrides_of(arguments: argparse.Namespace) -> list[str]:
    """As KEY=VALUE, the same for every command, so that `clean` plans what `run` ran."""
    from sparseloom.pipeline.config.yaml_input import without_dots

    return [*map(without_dots, arguments.config), *([f"preset={arguments.preset}"] if arguments.preset else [])]


def settings_of(arguments: argparse.Namespace) -> Any:
    from snakemake.utils import update_config

    from sparseloom.pipeline.config.loading import load_settings
    from sparseloom.pipeline.config.yaml_input import read_layer, read_pairs

    merged: dict[str, Any] = {}
    for layer in (*map(read_layer, arguments.configfile), *read_pairs(overrides_of(arguments))):
        update_config(merged, layer)
    return load_settings(merged)
