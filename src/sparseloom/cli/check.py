"""`check`."""

import argparse

from sparseloom.cli.commands import Commands, add_command


def declare(commands: Commands) -> None:
    add_command(commands, "check", _check, "Show versions and devices, test each GPU, and time each path.")


def _check(arguments: argparse.Namespace) -> int:
    from sparseloom.cli.diagnosis import check

    return 0 if check(lambda line: print(line, flush=True)) else 1
