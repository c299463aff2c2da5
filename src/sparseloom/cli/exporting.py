"""`export`."""

import argparse
import os
import sys
from pathlib import Path

from sparseloom.cli.commands import Commands, add_command
from sparseloom.core.errors import InputError, ModelError


def declare(commands: Commands) -> None:
    command = add_command(commands, "export", _export, "Write a network as ONNX, for images of any size.")
    command.add_argument("model", metavar="MODEL", help="grey, colour, inpaint, a model file or a runs:/ address")
    command.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.onnx", help="the file to write")
    command.add_argument("--overwrite", action="store_true", help="replace the file if it exists")


def _export(arguments: argparse.Namespace) -> int:
    from sparseloom.io.modelfile import model_path
    from sparseloom.pipeline.tracking.addresses import load
    from sparseloom.restoration.export import export
    from sparseloom.restoration.pairing import check_outputs, output_path

    check_outputs([target := output_path(arguments.output)], [model_path(arguments.model)])
    if target.suffix.lower() != ".onnx":
        raise InputError(f"{target} must be named as an ONNX file, such as model.onnx")
    if os.path.lexists(target) and not arguments.overwrite:
        raise InputError(f"{target} exists: pass --overwrite to replace it")
    try:
        export(load(arguments.model), target)
    except ModelError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    print(f"{target} written, and checked in ONNX Runtime")
    return 0
