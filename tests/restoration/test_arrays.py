import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from support.samples import camera, cat, noisy

from sparseloom import Dictionary, denoise, estimate_noise, inpaint, load, untrained_network
from sparseloom.arrays.metrics import psnr, ssim
from sparseloom.core.errors import InputError
from sparseloom.dictionary.dct import dct_atoms
from sparseloom.dictionary.engine import DictionaryEngine
from sparseloom.io.modelfile import model_path, read_model, write_model
from sparseloom.lista.architecture import Architecture
from sparseloom.lista.engine import NetworkEngine
from sparseloom.lista.engine_cuda import CudaNetworkEngine
from sparseloom.lista.network import ConvLista

DCT = Dictionary(dct_atoms(256, 8))
MODELS = pytest.mark.parametrize("model", [None, DCT], ids=["network", "dictionary"])
MODELS_ON_DEVICES = pytest.mark.parametrize(
    ("model", "device"),
    [
        pytest.param(None, "cpu", id="network-cpu"),
        pytest.param(None, "cuda", id="network-cuda", marks=pytest.mark.gpu),
        pytest.param(DCT, "cpu", id="dictionary-cpu"),
        pytest.param(DCT, "cuda", id="dictionary-cuda", marks=pytest.mark.cupy),
    ],
)
PICTURES = pytest.mark.parametrize("clean", [camera(), cat()], ids=["grey", "colour"])


def small_network(task="denoise"):
    network = untrained_network(3, 32, sigma_range=(0.05, 0.2))
    network.task = task
    return network


def test_metrics_agree_with_scikit_image():
    clean, given = cat(), noisy(cat())
    options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 2, "data_range": 255}
    assert ssim(clean, given) == pytest.approx(structural_similarity(clean / 1.0, given.astype(float), **options))
    assert psnr(clean, given) == pytest.approx(
        peak_signal_noise_ratio(clean / 1.0, given.astype(float), data_range=255)
    )


@MODELS_ON_DEVICES
@PICTURES
@pytest.mark.parametrize("sigma", [25, None])
def test_denoising_gains_several_decibels(clean, model, sigma, device):
    given = noisy(clean)
    restored = denoise(given, sigma, model=model, device=device)
    assert restored.dtype == given.dtype and (given == noisy(clean)).all()
    assert psnr(clean, restored) > psnr(clean, given) + 7


# Model, picture, sigma (None is half the pixels missing) and PSNR. Retraining a model means changing its rows.
PINNED = [
    ("grey", camera, 15, 32.31),
    ("grey", camera, 25, 29.56),
    ("grey", camera, 50, 25.77),
    ("grey", cat, 25, 30.62),
    ("colour", cat, 25, 30.47),
    ("inpaint", camera, None, 32.41),
    ("inpaint", cat, None, 33.39),
]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("model", "picture", "sigma", "expected"), PINNED)
def test_the_shipped_models_keep_their_scores(model, picture, sigma, expected, device):
    clean, known = picture(128), np.random.default_rng(0).random((128, 128)) < 0.5
    if sigma is None:
        restored = inpaint((clean.T * known.T).T.astype(np.float32), known, model=model, device=device)
    else:
        restored = denoise(noisy(clean, sigma), sigma, model=model, device=device)
    assert psnr(clean, restored) == pytest.approx(expected, abs=0.03)


@MODELS_ON_DEVICES
@PICTURES
def test_inpainting_fills_only_unknown_pixels(clean, model, random, device):
    known = random.random(clean.shape[:2]) < 0.5
    given = clean.astype(np.float32)
    given[~known] = np.nan
    restored = inpaint(given, known, model=model, device=device)
    assert (restored[known] == clean[known]).all() and psnr(clean, restored) > 28


@MODELS
@pytest.mark.parametrize("width", [1, 3, 30])
def test_scratches_and_wide_holes_follow_their_surroundings(model, width):
    ramp, known = np.tile(np.linspace(0, 255, 128), (128, 1)), np.ones((128, 128), bool)
    known[20:100, 10 : 10 + width] = False
    assert np.abs(inpaint(ramp * known, known, model=model) - ramp)[~known].mean() < 6


@MODELS
@pytest.mark.parametrize("missing", [0.1, 0.5])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_flat_object_far_from_the_mean_is_filled_flat(model, random, sign, missing):
    clean, known = np.zeros((200, 200)), random.random((200, 200)) >= missing
    clean[70:120, 70:120] = sign * 1000
    assert np.abs(inpaint(clean * known, known, model=model) - clean)[78:112, 78:112].max() < 15


def beads(random, brightness):
    rows, columns = np.indices((300, 300))
    spots = sum(np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / 8) for y, x in ((40, 50), (200, 222)))
    return brightness * spots + random.normal(100, 3, spots.shape)


@MODELS
@pytest.mark.parametrize("brightness", [1e3, 1e4, -1e6])
def test_rare_bright_spots_are_filled_at_their_own_brightness(model, random, brightness):
    clean, known = beads(random, brightness), random.random((300, 300)) < 0.7
    error, inside = inpaint(clean * known, known, model=model) - clean, np.abs(clean - 100) > abs(brightness) / 10
    assert np.linalg.norm(error[inside & ~known]) < 0.15 * np.linalg.norm(clean[inside & ~known])
    assert error[100:160][~known[100:160]].std() < 5


@MODELS
def test_hot_pixels_do_not_spread_into_holes(model, random):
    clean, known, hot = camera(160), random.random((160, 160)) < 0.7, np.zeros((160, 160), bool)
    hot[10::40, 10::40] = True
    plain, spoiled = inpaint(clean, known, model=model), inpaint(np.where(hot, 6e4, clean), known, model=model)
    assert np.abs(spoiled - plain)[~hot].max() < 255 and psnr(plain[~hot], spoiled[~hot]) > 35


@MODELS
@pytest.mark.parametrize(
    ("gain", "offset", "dtype"),
    [
        (8, 1000, np.uint16),
        (4, 33000, np.uint16),
        (1e-6, -5e-5, np.float32),
        (1, 1e12, np.float64),
        (99, 2e9, np.int32),
    ],
)
def test_gain_and_offset_do_not_matter(model, gain, offset, dtype, random):
    given, known = np.rint(noisy(camera())).astype(np.float64), random.random((96, 96)) < 0.5
    stored = (given * gain + offset).astype(dtype)
    for restore in (lambda image: denoise(image, model=model), lambda image: inpaint(image, known, model=model)):
        assert psnr(given, restore(given)) < 30  # or doing nothing would pass
        restored = restore(stored)
        assert restored.dtype == dtype
        assert psnr(restore(given), (restored.astype(np.float64) - offset) / gain) > 50


@MODELS
def test_hot_pixels_do_not_spoil_the_rest(model, random):
    clean, hot = camera(160), random.random((160, 160)) < 5e-4
    plain, spoiled = denoise(noisy(clean), model=model), denoise(np.where(hot, 6e4, noisy(clean)), model=model)
    assert psnr(clean[~hot], spoiled[~hot]) > psnr(clean, plain) - 0.3 > 27


def noise_left_on_a_bright_object(brightness):
    clean = np.zeros((128, 128))
    clean[50:80, 50:80] = brightness
    return (denoise(noisy(clean, 1), 1) - clean)[54:76, 54:76].std()


@pytest.mark.parametrize("brightness", [1e2, 1e3])
def test_a_bright_object_on_a_dark_ground_is_denoised_too(brightness):
    assert noise_left_on_a_bright_object(brightness) < 0.5


@pytest.mark.parametrize("brightness", [1e4, 1e6])
def test_a_very_bright_object_is_denoised_but_for_its_rim(brightness):
    assert noise_left_on_a_bright_object(brightness) < 0.85


@pytest.mark.parametrize("sigma", [10, 25, 50])
def test_the_noise_level_is_estimated(sigma):
    noise = estimate_noise(noisy(camera(256), sigma))
    assert noise.gain == 0 and noise.sigma == pytest.approx(sigma, rel=0.04)


def test_clipping_and_padding_do_not_lower_the_estimate():
    given = np.pad(noisy(camera(256)).clip(0, 255).astype(np.uint8), 80)
    noise = estimate_noise(given)
    assert noise.gain == 0 and noise.sigma == pytest.approx(25, rel=0.06)


@pytest.mark.parametrize("photons", [8, 60])
def test_poisson_noise_is_fitted_and_removed_without_bias(random, photons):
    clean, gain = camera(256).astype(np.float64), 255 / photons
    given = gain * random.poisson(clean / gain) + random.normal(0, 3, clean.shape) + 500
    restored, uniform = denoise(given) - 500, denoise(given, estimate_noise(given).sigma) - 500
    assert estimate_noise(given).gain == pytest.approx(gain, rel=0.12)
    assert psnr(clean, restored) > psnr(clean, uniform) + 0.5
    assert abs((restored - clean).mean()) < 0.05 * gain  # the algebraic inverse is off by 0.25


@PICTURES
def test_a_clean_photograph_is_almost_unchanged(clean):
    assert psnr(clean, denoise(clean)) > 43


def test_drawings_constants_and_specks_are_unchanged():
    drawing = (np.indices((64, 64)).sum(axis=0) // 9 % 2 * 255).astype(np.uint8)
    for image in (drawing, np.full((20, 20), 7.5), np.array([[3]], np.uint8), drawing > 0):
        assert (denoise(image) == image).all()
    assert (denoise(drawing, 0) == drawing).all()
    for sigma in (0, 1e-60, 1e-8):
        np.testing.assert_allclose(denoise(drawing / 1.0, sigma), drawing, atol=1e-4)


def test_integers_saturate_and_do_not_wrap():
    restored = denoise(noisy(np.full((40, 40), 270.0)).clip(0, 255).astype(np.uint8), 25)
    assert restored.min() > 240


def test_channels_without_noise_of_their_own():
    grey = noisy(camera())
    assert (denoise(np.dstack([grey] * 3))[..., 1] == denoise(grey)).all()
    two = denoise(np.dstack([grey, noisy(camera()[::-1], 5, 1), 0 * grey]))
    assert not two[..., 2].any() and psnr(camera(), two[..., 0]) > 27 and psnr(camera()[::-1], two[..., 1]) > 35


def test_stacks_can_go_plane_by_plane_and_alpha_is_kept():
    stack = np.stack([noisy(camera(32), seed=seed) for seed in range(4)])
    expected = np.stack([denoise(plane, 25) for plane in stack])
    assert (denoise(stack, 25, neighbours=False) == expected).all()
    assert (denoise(stack.T, 25, axes="XYC") == expected.T).all()
    assert (denoise(stack.T, 25, axes="YXS")[..., 3] == stack.T[..., 3]).all()
    with pytest.raises(InputError, match="ambiguous: set axes"):
        denoise(stack.T, 25)


@MODELS_ON_DEVICES
def test_tiled_equals_untiled(monkeypatch, random, model, device, emulating):
    height, width, tile = (61, 47, 40) if emulating else (151, 133, 90)
    given, known = noisy(cat(height))[:, :width], random.random((height, width)) < 0.5
    given[height // 2 - 5 : height // 2 - 2, 40:43, 0] = 3000  # beyond what inpainting shows a model at once
    denoiser, filler = (DCT, DCT) if model is DCT else (small_network(), small_network("inpaint"))

    def both():
        return denoise(given, model=denoiser, device=device), inpaint(given, known, model=filler, device=device)

    whole = both()
    for engine in (NetworkEngine, CudaNetworkEngine, DictionaryEngine):
        monkeypatch.setattr(engine, "tile_pixels", lambda self: tile * tile)
    np.testing.assert_allclose(both(), whole, atol=1e-3 if device == "cpu" else 0.1)


@pytest.mark.parametrize("model", [DCT, small_network()], ids=["dictionary", "network"])
def test_a_saved_model_gives_the_same_output_in_a_new_process(model, tmp_path):
    model.save(tmp_path / "model.safetensors")
    np.save(tmp_path / "dark.npy", dark := noisy(camera()) / 5)
    command = [
        sys.executable,
        "-m",
        "sparseloom",
        "denoise",
        "dark.npy",
        "-o",
        "out.npy",
        "--model",
        "model.safetensors",
    ]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert (np.load(tmp_path / "out.npy") == denoise(dark, model=model)).all()


class GpuEngineOnCpu(CudaNetworkEngine):
    device = "cpu"


@pytest.mark.parametrize("kind", [NetworkEngine, GpuEngineOnCpu])
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("shape", [(24, 30, 1), (23, 31, 3)])
def test_the_engine_computes_the_module(random, shape, tied, kind):
    network = ConvLista(Architecture(3, 20, 7, 2, shape[2], tied), (0.05, 0.2)).requires_grad_(False)
    for weight in network.parameters():
        weight.copy_(torch.tensor(0.03 * random.standard_normal(weight.shape)))
    network.threshold.abs_()
    tile, known = random.standard_normal(shape, np.float32), random.random(shape[:2]) < 0.5
    engine, image = kind(network.weights()), torch.tensor(tile).permute(2, 0, 1)[None].double()
    for ours, sigma, mask in (
        (engine.denoise(tile, 0.1), 0.1, None),
        (engine.inpaint(tile, known, known), 0.05, known),
    ):
        expected = network.double()(image, sigma, None if mask is None else torch.tensor(mask), mean=torch.zeros(()))
        rounding = 0.02 * float(expected.abs().max()) if kind is NetworkEngine else 1e-5
        np.testing.assert_allclose(ours, expected[0].permute(1, 2, 0), atol=rounding)


def test_restoring_on_a_cpu_does_not_import_torch():
    script = """
import sys, numpy, sparseloom
image = numpy.random.default_rng(0).random((20, 20))
sparseloom.denoise(image, 0.1, device="cpu"), sparseloom.inpaint(image, image > 0.5, device="cpu")
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    "damage", [{"filters": 64}, {"steps": 3.0}, {"stride": 0}, {"stride": 9}, {"tied": True}], ids=str
)
def test_a_network_that_does_not_fit_its_description_is_refused(tmp_path, damage):
    small_network().save(tmp_path / "network")
    arrays, description = read_model(tmp_path / "network")
    write_model(tmp_path / "network", arrays, **description | {"architecture": description["architecture"] | damage})
    with pytest.raises(InputError, match="network is damaged"):
        denoise(camera(), model=tmp_path / "network")


def test_format_1_stays_readable(tmp_path):
    description = {"format": 1, "kind": "dictionary", "channels": 1, "intensity": "any, mean removed"}
    save_file({"atoms": np.eye(4, dtype=np.float32)}, tmp_path / "d", {"sparseloom": json.dumps(description)})
    assert (load(tmp_path / "d").atoms == np.eye(4)).all()
    assert load("grey").architecture == Architecture(30, 256, 8, 2)


def test_unusable_model_files_are_named(tmp_path):
    atoms = {"atoms": np.eye(4, dtype=np.float32)}
    (tmp_path / "cut").write_bytes(model_path("grey").read_bytes()[:5000])
    save_file(atoms, tmp_path / "foreign")
    save_file(atoms, tmp_path / "newer", {"sparseloom": '{"format": 99}'})
    save_file(atoms, tmp_path / "odd", {"sparseloom": '{"format": 1, "kind": "network"}'})
    causes = {
        "cut": "damaged",
        "foreign": "not a sparseloom model",
        "newer": "upgrade",
        "odd": "damaged",
        "no": "no such",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            load(tmp_path / name)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: denoise(camera(), dtype="uint8"), "dtype must be a floating"),
        (lambda: denoise(camera(), -1), "sigma"),
        (lambda: denoise(np.zeros(9)), "two axes"),
        (lambda: denoise(camera(), model="colour"), "3 channels"),
        (lambda: denoise(camera(), model="inpaint"), "trained to inpaint"),
        (lambda: denoise(camera(), device="gpu"), "device must be"),
        (lambda: inpaint(camera(), np.ones((5, 5))), "does not fit"),
        (lambda: inpaint(camera(), np.zeros((96, 96))), "no known pixel"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_the_shipped_models_fit_in_ten_megabytes():
    assert sum(model_path(name).stat().st_size for name in ("grey", "colour", "inpaint")) < 10e6
