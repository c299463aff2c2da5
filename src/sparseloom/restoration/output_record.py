"""An output folder's record of how each file was made, from which an interrupted folder goes on."""

import json
import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from sparseloom.core.files import file_digest, naming_output
from sparseloom.restoration.accounts import Account
from sparseloom.restoration.pairing import Pair

RECORD_NAME = ".sparseloom.jsonl"
COMPARED = ("sha256", "settings", "version")


class OutputRecord:
    """A line of JSON an output. Files are compared by content, so folders may be moved or copied."""

    def __init__(
        self, folder: Path, files_of: Callable[[Path], dict[str, Path]], settings: dict[str, Any], version: str
    ) -> None:
        """`files_of` gives, by role, every file that goes into an input's output."""
        self.path, self._files_of = folder / RECORD_NAME, files_of
        self._shared = {"settings": settings, "version": version}
        self._digests: dict[Path, str] = {}
        self._entries: dict[str, list[tuple[dict[str, Any], Account]]] = defaultdict(list)
        self.up_to_date: dict[Pair, Account] = {}  # as `difference` finds them
        for line in self.path.read_bytes().splitlines() if self.path.is_file() else []:
            with suppress(ValueError, KeyError, TypeError):  # a line that a full disk or a kill cut short
                entry = json.loads(line)
                self._entries[entry["output"]].append(
                    ({key: entry[key] for key in COMPARED}, Account(**entry["account"]))
                )

    def _name(self, pair: Pair) -> str:
        return pair.target.relative_to(self.path.parent).as_posix()

    def read_inputs(self, source: Path) -> dict[str, str]:
        """Their digests, as first seen. Call this before restoring, so that a later edit cannot pass for done."""
        files = self._files_of(source)
        self._digests |= {path: file_digest(path) for path in files.values() if path not in self._digests}
        return {role: self._digests[path] for role, path in files.items()}

    def _compared(self, source: Path, output: Path) -> dict[str, Any]:
        return {"sha256": self.read_inputs(source) | {"output": file_digest(output)}, **self._shared}

    def difference(self, pair: Pair) -> str | None:
        """Why an existing output is not what would be made now, or None if it is."""
        if not (entries := self._entries[self._name(pair)]):
            return "is not in the folder's record"
        now = self._compared(pair.source, pair.target)
        for entry, account in entries:
            if entry == now:
                self.up_to_date[pair] = account
                return None
        own = [entry for entry, _ in entries if entry["sha256"]["output"] == now["sha256"]["output"]]
        if not own:
            return "has changed since it was written"
        then, now = (each["sha256"] | each["settings"] | {"version": each["version"]} for each in (own[-1], now))
        return f"was made with another {', '.join(key for key in then | now if then.get(key) != now.get(key))}"

    def add(self, pair: Pair, written: Path, account: Account) -> None:
        """Before `written` takes its name, so that no output is ever without its line."""
        files = {role: str(path) for role, path in self._files_of(pair.source).items()}
        entry = {"output": self._name(pair), **files, **self._compared(pair.source, written)}
        line = json.dumps(entry | {"account": account._asdict()})
        with naming_output(self.path), self.path.open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            start = b"" if file.read() in (b"", b"\n") else b"\n"
            file.write(start + line.encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
