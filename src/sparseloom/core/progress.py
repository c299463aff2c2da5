"""Progress as log lines, which read well in a terminal, in a job's log and between other jobs' output."""

import io
import logging

from tqdm import tqdm

COUNTED = "{desc}: {n}/{total}{postfix}, {remaining} left"
SHARE = "{desc}: {percentage:.0f}%{postfix}, {remaining} left"

_log = logging.getLogger(__name__)


class _LogLines(io.TextIOBase):
    def write(self, text: str) -> int:
        if text.strip():
            _log.info("%s", text.strip())
        return len(text)


class Progress:
    """Logs at most one line an `interval` of seconds, and none before the first has passed."""

    def __init__(self, label: str, total: float, done: int = 0, interval: float = 5.0, style: str = COUNTED) -> None:
        pace = {"delay": interval, "mininterval": interval, "miniters": 0, "smoothing": 0}
        lines = {"file": _LogLines(), "bar_format": style, "position": 0, "leave": False}
        self._meter = tqdm(desc=label, total=total, initial=done, **pace, **lines)

    def update(self, done: float, detail: str = "") -> None:
        self._meter.set_postfix_str(detail, refresh=False)
        self._meter.update(done - self._meter.n)


def log_to_stderr() -> None:
    """For entry points. A program that imports the package decides for itself what is shown."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("sparseloom").setLevel(logging.INFO)
