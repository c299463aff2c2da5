import time

import numpy as np
import pytest

from sparseloom.lista.executors.cpu_sweep import Sweep


@pytest.mark.parametrize("seed", range(30))
def test_each_row_takes_each_step_once_and_only_when_its_inputs_are_ready(monkeypatch, seed):
    steps, rows, columns, reach, threads = np.random.default_rng(seed).integers([1, 1, 1, 0, 1], [8, 150, 600, 8, 7])
    monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
    sweep, taken = Sweep(steps, rows, columns, reach), np.zeros(rows, int)

    def advance(step, start, stop):
        assert start < stop and (taken[start:stop] == step).all()
        assert (taken[:start] > step).all() and (taken[: stop + reach] >= step).all()
        assert (taken[: max(stop - sweep.ring_rows, 0)] == steps).all()
        time.sleep(1e-4 * ((step + start) % 3))  # lets other threads overtake
        taken[start:stop] += 1

    sweep.run(advance)
    assert (taken == steps).all()


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_a_failure_leaves_no_thread_waiting(monkeypatch, error):
    def advance(step, start, stop):
        assert step < 2 or stop < 50
        if step == 1 and start <= 50 < stop:
            time.sleep(0.01)
            raise error

    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    with pytest.raises(error):
        Sweep(5, 200, 256, 3).run(advance)
