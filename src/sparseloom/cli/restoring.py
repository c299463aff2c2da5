"""`denoise` and `inpaint`."""

import argparse
import sys
from pathlib import Path

from sparseloom.cli.commands import Commands, add_command
from sparseloom.core.errors import ModelError
from sparseloom.core.shutdown import unwinding_on_termination


def declare(commands: Commands) -> None:
    files = argparse.ArgumentParser(add_help=False)
    files.add_argument("input", type=Path, metavar="IN", help="a PNG, JPEG, TIFF or .npy file, or a folder of them")
    files.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help="the file or folder to write")
    files.add_argument(
        "--model", help="a model file, a runs:/ address, or ksvd to adapt to each picture (default: the shipped model)"
    )
    files.add_argument("--axes", help="for arrays with ambiguous axes, such as ZYX, YXC or YXS (colour)")
    files.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    files.add_argument(
        "--overwrite",
        action="store_true",
        help="replace outputs that exist, unless a folder's record shows them up to date",
    )
    denoise = add_command(commands, "denoise", _restore, "Remove noise from a file or a folder.", files)
    denoise.add_argument(
        "--sigma",
        type=float,
        help="the noise's standard deviation in the image's own units (default: estimated)",
    )
    denoise.add_argument(
        "--dtype", choices=["float32", "float64"], help="write floats, to TIFF or .npy (default: the input's own type)"
    )
    denoise.add_argument(
        "--no-neighbours", dest="neighbours", action="store_false", help="denoise each plane of a stack alone"
    )
    denoise.add_argument(
        "--preview",
        type=Path,
        metavar="PAGE.html",
        help="write a page with each file before, after and their difference",
    )
    inpaint = add_command(commands, "inpaint", _restore, "Fill in missing pixels.", files)
    inpaint.add_argument(
        "--mask",
        type=Path,
        help="an image, bright where pixels are known; or a folder with one for each input "
        "(default: fill in NaN and the file's no-data value)",
    )
    inpaint.add_argument(
        "--mask-marks",
        choices=["known", "missing"],
        help="what the mask's bright pixels mark (default: known, unless that would replace over 90%%)",
    )


def _restore(arguments: argparse.Namespace) -> int:
    from sparseloom.pipeline.jobs.job_set import code_version
    from sparseloom.pipeline.tracking.addresses import fetched
    from sparseloom.restoration.accounts import unchanged_clause
    from sparseloom.restoration.request import Request, carry_out

    request = Request(
        arguments.command, **{key: value for key, value in vars(arguments).items() if key in Request._fields}
    )
    try:
        with unwinding_on_termination(), fetched(request.model) as model:
            outcome = carry_out(request._replace(model=model), code_version)
    except (ModelError, MemoryError) as error:
        print(f"error: {str(error) or 'memory ran out'}", file=sys.stderr)
        return 1
    for failure in outcome.failures:
        print(f"error: {failure}", file=sys.stderr)
    done, unchanged = len(outcome.accounts), unchanged_clause(outcome.accounts.values())
    earlier = f" ({outcome.skipped} of them earlier)" if outcome.skipped else ""
    print(f"{done} of {done + len(outcome.failures)} file(s) written to {arguments.output}{earlier}{unchanged}")
    return 1 if outcome.failures else 0
