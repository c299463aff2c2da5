"""Sweep down an image with all of a network's steps in flight, so that only a ring of codes exists at any time."""

from collections.abc import Callable, Iterator
from threading import Condition

from sparseloom.core.threads import parallel_map, thread_count

BAND_POSITIONS = 4096  # enough work to dwarf the cost of a call


class Sweep:
    """Each step keeps a band and the filters' `reach` behind the one before, so steps can run side by side."""

    def __init__(self, steps: int, rows: int, columns: int, reach: int) -> None:
        self._rows, self._reach, self._band = rows, reach, max(1, min(BAND_POSITIONS // columns, 16))
        self._lag = self._band + reach
        self.ring_rows = min(rows, (steps - 1) * self._lag + self._band)
        self._done, self._changed, self._stopped = [0] * steps, Condition(), False

    def _bands(self) -> Iterator[tuple[int, int, int]]:
        """Step, start and stop, in an order that puts each band long after those that it needs."""
        last, rows, lag = len(self._done) - 1, self._rows, self._lag
        for front in range(self._band, rows + last * lag + self._band, self._band):
            for step in range(min((front - 1) // lag, last), max((front - self._band - rows) // lag, -1), -1):
                yield step, max(front - step * lag - self._band, 0), min(front - step * lag, rows)

    def _is_ready(self, step: int, start: int, stop: int) -> bool:
        needed = min(stop + self._reach, self._rows) if step else stop - self.ring_rows  # the first follows the last
        return self._done[step] == start and self._done[step - 1] >= needed

    def run(self, advance: Callable[[int, int, int], object]) -> None:
        """Call `advance(step, start, stop)` for every band, over threads that wait only for the rows they need."""
        bands = self._bands()

        def take(finished: tuple[int, int, int] | None) -> tuple[int, int, int] | None:
            with self._changed:
                if finished:
                    self._done[finished[0]] = finished[2]
                    self._changed.notify_all()
                band = next(bands, None)
                while band and not self._stopped and not self._is_ready(*band):
                    self._changed.wait()
                return None if self._stopped else band

        def work(_: int) -> None:
            band = None
            try:
                while band := take(band):
                    advance(*band)
            except BaseException:  # Ctrl-C too: the others must not wait for this band
                with self._changed:
                    self._stopped = True
                    self._changed.notify_all()
                raise

        parallel_map(work, range(min(thread_count(), len(self._done), -(-self._rows // self._lag))))
