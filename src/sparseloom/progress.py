"""Progress as plain lines, which read well in a terminal, in a log and between other jobs' output."""

import sys
import time


class Progress:
    def __init__(self, label: str, total: int, done: int = 0, interval: float = 5.0) -> None:
        self._label, self._total, self._first, self._interval = label, total, done, interval
        self._started = self._shown = time.monotonic()

    def update(self, done: int, detail: str = "") -> None:
        now = time.monotonic()
        if now - self._shown < self._interval or done <= self._first:
            return
        self._shown = now
        left = (now - self._started) * (self._total - done) / (done - self._first)
        parts = [
            f"{self._label}: {done}/{self._total}",
            detail,
            f"{left // 60:.0f}:{int(left % 60):02d} left",
        ]
        print(", ".join(filter(None, parts)), file=sys.stderr, flush=True)
