"""Training on noisy images alone: the noise that is added, the check, and the choice."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from scipy import ndimage
from support.samples import camera, cat, noisy
from support.scenes import Studio

from sparseloom import denoise, load
from sparseloom.arrays.hidden_pixels import gaps_of, hidden_errors
from sparseloom.core.errors import InputError
from sparseloom.core.files import file_digest
from sparseloom.core.threads import serial_blas
from sparseloom.pipeline.data.noisy import held_out_rows
from sparseloom.pipeline.jobs.job import Code, InputFile, Job
from sparseloom.pipeline.jobs.records import read_record
from sparseloom.pipeline.stages import prepare_images, train_lista
from sparseloom.pipeline.stages.choosing import decide, gain_of
from sparseloom.training.batches import RECORRUPTION, Batches, Degradation
from sparseloom.training.store import Store

PRETRAINED = {"pretrained": "grey", "train_steps": 2, "batch_size": 1, "crop_size": 16, "learning_rate": 1e-5}


def correlated(random, shape, down, across):
    noise = ndimage.convolve1d(random.standard_normal(shape), [across, 1, across], axis=1)
    noise = ndimage.convolve1d(noise, [down, 1, down], axis=0)
    return noise / noise.std()


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def store(picture, channels=1):
        np.save(path := tmp_path / "a.npy", picture)
        settings = {"noisy": True, "axes": None, "channels": channels, "min_side": 16}
        job = Job(
            "prepare_images",
            Code("", (), "", {}),
            settings,
            {},
            {"images": [InputFile("a", str(path), file_digest(path))]},
            {},
        )
        job.save()
        with serial_blas():  # as in a job
            prepare_images.run(job)
        return Store(job.folder)

    return store


def added_noise(store, count=64):
    """Crops, and the noise that one batch adds to them."""
    degraded = Batches(store, Degradation((0, 0)), count, 64, 0, "cpu").draw(0).degraded.numpy()
    return (degraded[:count] + degraded[count:]) / 2, (degraded[:count] - degraded[count:]) / (2 * RECORRUPTION)


def neighbours(noise):
    """The mean of both directions, since crops are turned."""
    ways = noise, noise.swapaxes(-1, -2)
    return np.mean([np.corrcoef(each[..., 1:].ravel(), each[..., :-1].ravel())[0, 1] for each in ways])


def test_recorrupted_pairs_have_independent_noise(stored):
    batch = Batches(stored(noisy(np.zeros((400, 400)))), Degradation((0, 0)), 32, 64, 0, "cpu").draw(0)
    assert abs(np.corrcoef(batch.degraded[:32].flatten(), batch.target[:32].flatten())[0, 1]) < 0.02
    assert batch.degraded.std() == pytest.approx(batch.sigma[0].item(), rel=0.02)
    torch.testing.assert_close(batch.target.mean(0), batch.degraded.mean(0))  # the added noise cancels in pairs


def test_dark_parts_get_as_little_noise_as_they_have(stored, random):
    store = stored(random.poisson(np.tile(np.repeat([0.1, 3, 10, 30], 96), (320, 1))).astype(np.uint16))
    pixels, deviation, sigma = store.pixels(0), store.pixels(0, twin=True), store.entries[0].sigma
    assert pixels[:, :90].std() < 0.7 * sigma
    for part in (np.s_[:, :90], np.s_[:, 294:]):
        assert sigma * np.sqrt(np.mean(deviation[part] ** 2)) == pytest.approx(pixels[part].std(), rel=0.12)


@pytest.mark.parametrize(("down", "across"), [(0, 0.13), (0.4, 0.4)])
def test_correlated_noise_is_added_as_it_is(stored, random, down, across):
    own = correlated(random, (320, 320), down, across)
    store = stored(200 * Studio(side=320).cells() + 10 * own)
    (_, added), flat = added_noise(store), Studio(side=320).cells()[: store.entries[0].height] < 1e-6
    assert neighbours(added) == pytest.approx(neighbours(own), rel=0.2)
    assert added.std() == pytest.approx(store.pixels(0)[flat].std(), rel=0.16)


def test_grey_saved_as_colour_gets_one_noise_in_all_channels(stored):
    crops, added = added_noise(stored(noisy(np.zeros((256, 256)))[..., None].repeat(3, axis=2), 3), 8)
    np.testing.assert_allclose(added[:, 0], added[:, 2], atol=1e-5)
    assert added.std() == pytest.approx(crops.std(), rel=0.05)


def test_training_sees_what_denoising_shows(stored, random):
    class Onlooker:
        sigma_range = (5, 55)

        def denoise(self, given, sigma):
            self.given, self.sigma = given / 255 - 0.5, sigma / 255
            return given

    picture = random.poisson(Studio().cells() * 50 + 2).astype(np.float32)
    picture[30:34, 30:34] += 1e5
    store, rows = stored(picture), held_out_rows(256)
    denoise(picture, model=(model := Onlooker()))
    np.testing.assert_allclose(store.pixels(0)[..., 0], model.given[: rows.start], atol=1e-5)
    np.testing.assert_allclose(store.pixels(1)[..., 0], model.given[rows.stop :], atol=1e-5)
    assert store.entries[0].sigma == pytest.approx(model.sigma)


def test_pixels_that_do_not_count_teach_nothing(stored):
    picture = noisy(camera(128))
    picture[20:50, 20:50], picture[:, -20:] = np.nan, 0
    store = stored(picture)
    idle = (np.isnan(picture) | (picture == 0))[: store.entries[0].height]
    assert np.array_equal(store.pixels(0, twin=True)[..., 0] == 0, idle)
    clear = ~np.lib.stride_tricks.sliding_window_view(idle, (8, 8)).any(axis=(2, 3))
    assert np.array_equal(store.places(0, 8), np.flatnonzero(clear))
    batch = Batches(store, Degradation((0, 0)), 8, 64, 0, "cpu").draw(0)
    (batch.scored(restored := batch.degraded.requires_grad_()) + 1).sum().backward()
    assert torch.equal(restored.grad, batch.counted) and 0.5 < batch.counted.mean() < 1


@pytest.mark.parametrize(("down", "across"), [(0, 0), (0, 0.06), (0.06, 0), (0.06, 0.06)])
def test_neighbours_that_share_noise_are_hidden_too(random, down, across):
    plane = 100 * Studio().cells() + 10 * correlated(random, (256, 256), down, across)
    assert gaps_of(plane[..., None], np.True_) == [down > 0, across > 0]


@pytest.mark.parametrize("spread", [0, 0.13])
def test_the_check_ranks_as_the_clean_picture_would(random, spread):
    clean = 100 * Studio().cells()[..., None]
    given = clean + 20 * correlated(random, clean.shape, spread, spread)
    blurs = [lambda x, width=width: ndimage.gaussian_filter(x, width, axes=(0, 1)) for width in (0, 0.6, 1.8, 8)]
    checked = [np.nanmean(hidden_errors(blur, given, np.ones(given.shape, bool))) for blur in blurs]
    true = [np.mean((blur(given) - clean) ** 2) for blur in blurs]
    assert np.argmin(checked) == np.argmin(true) == 2 and checked[0] > checked[1]


def test_a_gains_standard_error_is_its_spread(random):
    def errors():
        own = random.standard_normal((64, 128, 1))
        return ((own + 0.3 * random.standard_normal(own.shape)) ** 2 for _ in range(2))

    gains, doubts = np.transpose([gain_of(*errors()) for _ in range(200)])
    assert doubts.mean() == pytest.approx(gains.std(), rel=0.15)


@pytest.mark.parametrize(
    ("gains", "trained", "words"),
    [
        ({"a": (0.1, 0.01), "b": (0.0, 0.01)}, True, "Kept the trained network. "),
        ({"a": (0.02, 0.01)}, False, "not better beyond doubt"),
        ({"a": (0.0, 0.0)}, False, "not better beyond doubt"),
        ({"a": (0.5, 0.01), "b": (-0.05, 0.01)}, False, "worse on b"),
        ({}, False, "too few pixels"),
    ],
)
def test_the_start_stays_unless_training_wins_everywhere_it_shows(gains, trained, words):
    choice = decide(gains)
    assert choice.trained == trained and words in choice.reason


def write_noisy_files():
    Path("images").mkdir()
    for name, clean in (("a", camera(64)), ("b", cat(64)[..., 0])):
        picture = noisy(clean)
        picture[10:20, 10:20] = picture[-4:, :4] = np.nan
        tifffile.imwrite(f"images/{name}.tif", picture)
    return {"train": "images", "test": {"own": "images"}, "noisy": True}


def test_a_network_that_training_spoiled_is_not_kept(run_stages, monkeypatch):
    def spoiling(network, *arguments):
        state = train(network, *arguments)
        network.threshold.data *= 0.3
        return state

    train = train_lista.train
    monkeypatch.setattr(train_lista, "train", spoiling)
    Path("unchanged.py").write_text("def f(x, sigma): return x")
    evaluate = {"methods": ["standard", "lista"], "baselines": {"nothing": "unchanged.py:f"}}
    stages = run_stages(data=write_noisy_files(), lista=PRETRAINED, evaluate=evaluate)
    given = tifffile.imread("images/a.tif")
    np.testing.assert_array_equal(denoise(given, model=f"{stages['model/lista']}/model.safetensors"), denoise(given))
    assert read_record(Path(stages["model/lista"]))["kept"] == "untrained"
    rows = {m: read_record(Path(stages[f"scores/denoise/{m}/own"]))["rows"] for m in ("lista", "untrained", "nothing")}
    for kept, untrained, nothing in zip(*([row["scores"]["hidden_psnr"] for row in each] for each in rows.values())):
        assert kept == untrained > nothing
    assert len(list(Path(stages["figures"]).glob("*-residual.png"))) == 2
    with pytest.raises(InputError, match=r"a\.tif contains NaN"):
        run_stages(data={"noisy": False})


def test_a_network_that_training_improved_is_kept(run_stages):
    lista = {"init": "random", "train_steps": 100, "validate_every": 50}
    stages = run_stages(data=write_noisy_files(), lista=lista, evaluate={"methods": ["lista"], "test": []})
    record = read_record(Path(stages["model/lista"]))
    assert record["kept"] == "trained" and record["metrics"]["hidden_gain"] > 0


def test_fine_tuning_keeps_the_starts_range_of_noise(run_stages):
    stages = run_stages(lista=PRETRAINED | {"sigma_range": [20, 70]}, evaluate={"methods": ["lista"], "test": []})
    assert load(f"{stages['model/lista']}/model.safetensors").sigma_range == pytest.approx((5 / 255, 70 / 255))
