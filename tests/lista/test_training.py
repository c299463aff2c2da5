import math
import tracemalloc

import numpy as np
import pytest
import torch
from support.samples import camera, cat

from sparseloom import untrained_network
from sparseloom.core.errors import InputError
from sparseloom.training.batches import Batches, Degradation
from sparseloom.training.loop import Recipe, train
from sparseloom.training.own_network import OwnNetwork
from sparseloom.training.store import Store, write_store

NOISE = Degradation((0.1, 0.1))


class Killed(Exception):
    pass


@pytest.fixture
def store(tmp_path):
    pictures = [(cat(128)[..., 1:2], False), (cat(20)[..., :1], False), (camera(64)[..., None], True)]
    write_store(tmp_path, ((picture / 255, 0.0, held_out) for picture, held_out in pictures))
    return tmp_path


def fit(store, name, steps=40, every=10, rate=3e-3, device="cpu", degradation=NOISE, watch=None, **recipe):
    network = untrained_network(3, 32, sigma_range=NOISE.sigma_range)
    batches = [Batches(Store(store, held_out), degradation, 4, 32, 0, device) for held_out in (False, True)]
    recipe = Recipe(steps, rate, **{"optimiser": "muon", "loss": "mse"} | recipe, validate_every=every)
    state = train(network.to(device), *batches, recipe, store / name, lambda c: watch and watch(network, c))
    return network, state


@pytest.mark.parametrize(
    "options", [{}, {"optimiser": "adam", "loss": "ms_ssim_l1"}, {"degradation": Degradation((0.1, 0.1), (0.3, 0.6))}]
)
def test_training_improves_validation(store, device, options):
    history = fit(store, "a", 100, 5, device=device, **options)[1].history
    assert history[-1]["validation_psnr"] > history[0]["validation_psnr"] + 1


def test_a_killed_run_ends_with_the_weights_of_an_unbroken_one(store, monkeypatch):
    def kill(network, state):
        raise Killed

    with pytest.raises(Killed):
        fit(store, "broken", 10, 5, watch=kill)
    seen = []
    resumed, state = fit(store, "broken", 10, 5, watch=lambda network, state: seen.append(state.step))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert seen == [5, 10] == [point["step"] for point in state.history]
    assert all(map(torch.equal, resumed.parameters(), fit(store, "whole", 10, 5)[0].parameters()))


class Awkward(torch.nn.Module):
    """With running means, dropout, a frozen layer and an unused one."""

    def __init__(self):
        super().__init__()
        nn, self.unused = torch.nn, torch.nn.Linear(2, 2)
        self.frozen = nn.Conv2d(1, 8, 3, padding=1).requires_grad_(False)
        self.rest = nn.Sequential(nn.BatchNorm2d(8), nn.Dropout(0.05), nn.Conv2d(8, 1, 3, padding=1))

    def forward(self, image, sigma):
        return 0.5 + self.rest(self.frozen(image - 0.5)) / 4


def test_any_module_learns_and_resumes_to_the_same_weights(store):
    def kill(state):
        raise Killed

    def fit_own(name, watch=lambda state: None):
        torch.manual_seed(0)
        batches = [Batches(Store(store, held_out), NOISE, 4, 32, 0, "cpu") for held_out in (False, True)]
        network = OwnNetwork(Awkward())
        return network.state_dict(), train(network, *batches, Recipe(60, 0.03, "muon", "mse", 20), store / name, watch)

    with pytest.raises(Killed):
        fit_own("broken", kill)
    (resumed, _), (whole, state) = fit_own("broken"), fit_own("whole")
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)
    assert state.best_error < 0.1**2 / 1.5 and whole["module.rest.0.num_batches_tracked"] == state.best_step


def test_divergence_is_rolled_back(store, monkeypatch):
    draw = Batches.draw

    def poisoned(self, number):
        batch = draw(self, number)
        return batch._replace(target=batch.target * math.nan) if number == 15 else batch

    monkeypatch.setattr(Batches, "draw", poisoned)
    network, state = fit(store, "a")
    assert state.rollbacks == 1 and [point["step"] for point in state.history] == [10, 30, 40]
    assert all(weight.isfinite().all() for weight in network.parameters())


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("steps", [4, 40])
def test_lasting_divergence_fails_clearly(store, steps):
    with pytest.raises(InputError, match=r"diverged.*lower learning_rate"):
        fit(store, "a", steps, 2, rate=1e4)


def test_the_best_weights_are_kept(store):
    snapshots = {}

    def spoil(network, state):
        snapshots[state.step] = network.synthesis.detach().clone()
        if state.step == 90:
            network.synthesis.data[-1] *= 0.9

    network, state = fit(store, "a", 92, 30, watch=spoil)
    assert state.best_step < 92 and torch.equal(network.synthesis, snapshots[state.best_step])


def test_memory_does_not_follow_the_image_count(tmp_path):
    peaks = []
    for count in (100, 1000):
        tracemalloc.start()
        write_store(tmp_path, ((np.full((128, 128, 1), n, np.float32), 0.0, False) for n in range(count)))
        Batches(Store(tmp_path), NOISE, 8, 64, 0, "cpu").draw(0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 900 * 1000  # a picture is 65,536 bytes
