"""`ui` and `publish`."""

import argparse
import sys
from typing import Any

from sparseloom.cli.commands import Commands, add_command
from sparseloom.cli.layers import layer_flags, settings_of
from sparseloom.core.errors import InputError


def declare(commands: Commands) -> None:
    layers = layer_flags()
    ui = add_command(commands, "ui", _ui, "Open MLflow on the table of runs.", layers)
    ui.add_argument("--port", type=int, default=5000)
    ui.add_argument("--no-browser", action="store_true", help="only print the address")
    add_command(commands, "publish", _publish, "Bring MLflow up to date with results/.", layers)


def _destination(arguments: argparse.Namespace) -> Any:
    from sparseloom.pipeline.locations import VARIANTS
    from sparseloom.pipeline.tracking.destination import Destination

    if not VARIANTS.exists():
        raise InputError("this folder has no results yet: run `sparseloom run` first")
    return Destination.of(settings_of(arguments).tracking)


def _publish(arguments: argparse.Namespace) -> int:
    from sparseloom.pipeline.tracking.publisher import Publisher, reporting_failures

    with reporting_failures(destination := _destination(arguments)):
        publisher = Publisher(destination)
        if not publisher.is_deleted:
            outcome = publisher.publish_stored()
            publisher.save_view()
    if publisher.is_deleted:
        raise InputError(
            f"the experiment {destination.experiment!r} was deleted in {destination.shown}, and stays so until "
            "the next run. To publish without one, name another in tracking.experiment"
        )
    for failure in outcome.failures:
        print(f"error: {failure}", file=sys.stderr)
    deleted = f"; {outcome.deleted} that you deleted stay deleted" if outcome.deleted else ""
    print(f"{outcome.current} run(s) are up to date in {destination.shown}{deleted}")
    return 1 if outcome.failures else 0


def _ui(arguments: argparse.Namespace) -> int:
    from sparseloom.pipeline.tracking.ui import serve

    return serve(_destination(arguments), arguments.port, not arguments.no_browser)
