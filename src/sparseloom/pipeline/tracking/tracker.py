"""Start the follower beside the workflow, and never let a store that does not answer hold the run up."""

import json
import os
import select
import subprocess
import sys
from pathlib import Path
from typing import Any

from sparseloom.core.files import read_json, write_json
from sparseloom.pipeline.jobs.fingerprint import digest
from sparseloom.pipeline.jobs.variant import Variant
from sparseloom.pipeline.locations import ARTIFACTS, RESULTS
from sparseloom.pipeline.tracking.contents import is_complete, state_of
from sparseloom.pipeline.tracking.destination import Destination

SERVER_PATIENCE, DATABASE_PATIENCE = 9, 120  # seconds of silence; a new database takes a while to set up
STAMP = RESULTS / ".published.json"


class Tracker:
    def __init__(self, destination: Destination, variants: list[Variant]) -> None:
        self.destination, self._variants = destination, variants
        self._follower: Any = None

    def start(self) -> None:
        command = [sys.executable, "-P", "-m", "sparseloom.pipeline.tracking.follower"]
        # Its own session lets it close the runs after Ctrl-C. MLflow's messages may hold credentials.
        self._follower = subprocess.Popen(
            command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._follower.stdin.write(
            json.dumps([self.destination, [each.key for each in self._variants]]).encode() + b"\n"
        )

    def _state(self) -> str | None:
        """While this stays the same, there is nothing to publish. None if only the store itself can tell."""
        database = self.destination.database
        if not (database and database.is_file()):
            return None
        results = {variant.key: state_of(variant) for variant in self._variants}
        return digest([self.destination, str(Path.cwd()), database.stat().st_mtime_ns, ARTIFACTS.exists(), results])

    def _outcome(self) -> str:
        self._follower.stdin.close()
        said = b""
        patience = DATABASE_PATIENCE if self.destination.database else SERVER_PATIENCE
        while select.select([self._follower.stdout], [], [], patience)[0]:
            if not (more := os.read(self._follower.stdout.fileno(), 4096)):
                self._follower.wait()
                return said.decode(errors="replace").strip().rpartition("\n")[2].lstrip(".") or "the publisher stopped"
            said += more
        self._follower.kill()
        self._follower.wait()
        return f"no answer for {patience} s"

    def finish(self) -> str | None:
        """The experiment's number; or None, after one warning."""
        if self._follower is None:
            if (state := self._state()) and STAMP.exists() and (stamp := read_json(STAMP))["state"] == state:
                return stamp["experiment"]
            self.start()
        if not (outcome := self._outcome()).startswith("ok "):
            print(
                f"Warning: MLflow at {self.destination.shown} was not updated ({outcome}). "
                "The results are safe: `sparseloom publish` catches up.",
                file=sys.stderr,
            )
            return None
        if all(map(is_complete, self._variants)) and (state := self._state()):
            write_json(STAMP, {"state": state, "experiment": outcome[3:]})
        return outcome[3:]
