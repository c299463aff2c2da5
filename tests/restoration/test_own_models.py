import numpy as np
import pytest
import torch
from scipy import ndimage
from support.samples import camera, cat, noisy

from sparseloom import Model, denoise, inpaint, load
from sparseloom.arrays.metrics import psnr
from sparseloom.core.errors import InputError, ModelError
from sparseloom.restoration import model as adapter
from sparseloom.training.own_network import OwnNetwork


class Blur:
    def __init__(self, **extras):
        vars(self).update(extras, seen=[])

    def denoise(self, given, sigma):
        self.seen.append((given.copy(), sigma))
        return ndimage.uniform_filter(given, 3, mode="nearest", axes=(0, 1))


class TorchBlur(torch.nn.Module):
    multiple = 8

    def __init__(self):
        super().__init__()
        self.mean = torch.nn.Conv2d(1, 1, 3, padding=1, padding_mode="replicate", bias=False)
        self.drop = torch.nn.Dropout(0.5)
        torch.nn.init.constant_(self.mean.weight, 1 / 9)

    def forward(self, image, sigma):
        assert sigma.shape == (len(image),) and image.shape[2] % 8 == image.shape[3] % 8 == 0
        return self.drop(self.mean(image))


@pytest.mark.parametrize("model", [Blur(), TorchBlur()], ids=["object", "module"])
def test_a_linear_model_gives_its_own_result_in_the_images_units(model):
    given = noisy(camera(61)) * 40.0 + 9000
    np.testing.assert_allclose(
        denoise(given, 1500, model=model), ndimage.uniform_filter(given, 3, mode="nearest"), atol=0.1
    )
    assert getattr(model, "training", True)


@pytest.mark.parametrize(("extras", "shapes"), [({}, [(96, 96)] * 3), ({"channels": 3}, [(96, 96, 3)])])
def test_a_model_is_told_the_noise_that_it_is_given(extras, shapes):
    model = Blur(sigma_range=(10, 12), **extras)
    denoise(noisy(np.full((96, 96, 3), 5000.0), 70), model=model)
    assert isinstance(model, Model) and [given.shape for given, _ in model.seen] == shapes
    for given, sigma in model.seen:
        assert given.dtype == np.float32 and given.mean() == pytest.approx(127.5, abs=1) and 10 <= sigma <= 12.001
        assert given.std() == pytest.approx(sigma, rel=0.06)


def test_only_a_model_with_a_halo_is_given_tiles(monkeypatch):
    monkeypatch.setattr(adapter, "TILE_PIXELS", 40 * 40)
    whole, tiled, given = Blur(), Blur(halo=1), noisy(np.tile(camera(), (5, 5)))
    np.testing.assert_allclose(denoise(given, 25, model=tiled), denoise(given, 25, model=whole), atol=1e-3)
    assert len(whole.seen) == 1 and len(tiled.seen) > 4


def test_a_model_may_inpaint(random):
    def nearest(degraded, known):
        assert not degraded[~known].any()
        return degraded[tuple(ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True))]

    known = random.random((96, 96)) < 0.5
    filled = inpaint(cat(), known, model=Blur(inpaint=nearest))
    assert psnr(nearest(cat() * known[..., None], known), filled) > 50
    with pytest.raises(InputError, match="not to inpaint"):
        inpaint(cat(), known, model=Blur())


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda given, sigma: 1 / 0, "ZeroDivisionError"),
        (lambda given: given, "TypeError"),
        (lambda given, sigma: None, "not None"),
        (lambda given, sigma: given[1:], r"shape \(96, 96\), not float32 of shape \(95, 96\)"),
        (lambda given, sigma: given * np.nan, "not finite"),
    ],
)
def test_a_models_fault_is_named_with_its_line(function, cause):
    with pytest.raises(ModelError, match=rf"test_own_models.py, line {function.__code__.co_firstlineno}: .*{cause}"):
        denoise(noisy(camera()), 25, model=Blur(denoise=function))


def test_a_modules_file_holds_its_weights_and_names_no_code(tmp_path):
    module, given, path = TorchBlur(), noisy(camera()), tmp_path / "own.safetensors"
    module.mean.weight.data[0, 0, 1] += torch.tensor([-0.1, 0.2, -0.1])
    OwnNetwork(module).save(path)
    assert (denoise(given, model=load(path).into(TorchBlur())) == denoise(given, model=module)).all()
    assert b"TorchBlur" not in path.read_bytes()
    with pytest.raises(InputError, match=r"load\(path\).into"):
        denoise(given, model=path)
    with pytest.raises(InputError, match="do not fit"):
        load(path).into(torch.nn.Linear(1, 1))
