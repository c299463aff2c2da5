"""The command line. Each command imports what it needs when it runs, so that `--help` is instant."""

import argparse
import logging
import sys
from typing import Any

from sparseloom.cli import check, exporting, restoring, tracking, workflow
from sparseloom.core.errors import InputError
from sparseloom.core.shutdown import skip_final_collection


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from sparseloom.pipeline.jobs.job_set import code_version

        print(f"sparseloom {code_version()}")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="sparseloom", description="Sparse coding for image restoration.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for group in (restoring, exporting, workflow, tracking, check):
        group.declare(commands)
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
