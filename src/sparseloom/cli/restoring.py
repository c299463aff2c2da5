"""`denoise` and `inpaint`."""

import argparse
import sys
from pathlib import Path

from sparseloom.cli.commands import Commands, add_command
from sparseloom.errors import InputError


def declare(commands: Commands) -> None:
    files = argparse.ArgumentParser(add_help=False)
    files.add_argument("input", type=Path, metavar="IN", help="a PNG, JPEG, TIFF or .npy file, or a folder of them")
    files.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help="the file or folder to write")
    files.add_argument("--model", help="a model file (default: the shipped model)")
    files.add_argument("--axes", help="for arrays with ambiguous axes, such as ZYX, YXC or YXS (colour)")
    files.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    files.add_argument("--overwrite", action="store_true", help="replace outputs that exist")
    add_command(commands, "denoise", _restore, "Remove noise from a file or a folder.", files).add_argument(
        "--sigma",
        type=float,
        help="the noise's standard deviation in the image's own units (default: estimated)",
    )
    add_command(commands, "inpaint", _restore, "Fill in missing pixels.", files).add_argument(
        "--mask",
        type=Path,
        required=True,
        help="an image, bright where pixels are known; or a folder with one for each input",
    )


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
