import numpy as np
import pytest
import torch
from support.samples import camera

from sparseloom import denoise, load, untrained_network
from sparseloom.lista.architecture import Architecture

IMAGE = torch.rand(2, 1, 12, 300, generator=torch.Generator().manual_seed(0))


def started(number=int):
    network = untrained_network(*map(number, (2, 200, 8, 2)), channels=number(1), sigma_range=np.float32([0.125, 0.25]))
    return network.requires_grad_(False)


def test_numpy_numbers_are_the_plain_ones(tmp_path):
    started(np.uint8).save(tmp_path / "model")
    expected = started()(IMAGE, 0.125)
    for network in (started(np.uint8), load(tmp_path / "model")):
        for sigma in (np.float16(0.125), np.full(2, 0.125), [0.125]):
            torch.testing.assert_close(network(IMAGE, sigma), expected)
    mean = IMAGE.double().mean((2, 3), keepdim=True)
    torch.testing.assert_close(started()(IMAGE, 0.125, np.ones((12, 300), bool), mean=mean), expected)


@pytest.mark.parametrize(
    "change", [{"steps": 0}, {"filters": 2.0}, {"channels": -1}, {"stride": 9}, {"tied": "no"}, {"thresholds": "afine"}]
)
def test_an_impossible_architecture_is_named(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        Architecture(**{"steps": 2, "filters": 8, "filter_size": 8, "stride": 2} | change)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sigma": torch.ones(3)}, "one for each of the 2 images, not 3"),
        ({"sigma": -0.1}, "sigma must be"),
        ({"sigma": None}, "needs sigma"),
        ({"sigma": torch.tensor([0.1, np.nan])}, "sigma must be"),
        ({"mask": torch.ones(2, 12, 300)}, "mask has shape"),
        ({"mask": torch.ones(2, 1, 6, 300)}, "mask has shape"),
        ({"mean": torch.ones(2, 3, 1, 1)}, "mean has shape"),
        ({"image": IMAGE[..., :0]}, "expected"),
        ({"image": IMAGE.numpy()}, "must be a tensor"),
        ({"image": IMAGE.double()}, "float64 on cpu, but analysis is torch.float32"),
        ({"image": IMAGE.to("meta")}, "on meta, but analysis"),
    ],
)
def test_an_argument_that_does_not_fit_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        started()(**{"image": IMAGE, "sigma": 0.1} | arguments)


def test_only_an_inpainting_network_has_a_level_of_its_own():
    for call in (started(), started().encode):
        with pytest.raises(ValueError, match=r"needs sigma.*25 / 255"):
            call(IMAGE)
    network, clean = load("inpaint"), torch.tensor(camera(48) / 255, dtype=torch.float32)[None, None]
    known = torch.rand(clean.shape, generator=torch.Generator().manual_seed(0)) < 0.5
    for restored in (network(clean * known, mask=known), network.encode(clean * known, mask=known)[0]):
        torch.testing.assert_close(restored, network(clean, network.sigma_range[0], known), atol=1e-4, rtol=0)
        assert (restored - clean).square().mean().sqrt() < 0.07


@pytest.mark.parametrize("name", ["analysis", "synthesis", "threshold"])
def test_parameters_that_do_not_fit_reach_no_kernel(name, tmp_path):
    network = started()
    weight = getattr(network, name)
    weight.data = weight.data.double()
    with pytest.raises(ValueError, match=f"{name} is torch.float64"):
        network(IMAGE, 0.1)
    weight.data = weight.data.float()[..., :4]
    for use in (
        lambda image: network(image, 0.1),
        lambda image: denoise(image[0, 0].numpy(), 0.1, model=network),
        lambda _: network.save(tmp_path / "m"),
    ):
        with pytest.raises(ValueError, match="do not fit the architecture"):
            use(IMAGE)


def test_negative_thresholds_count_as_zero_and_zero_ones_still_learn():
    network = started().requires_grad_()
    network.threshold.data.zero_()
    (expected := network(IMAGE, 0.1)).square().sum().backward()
    assert network.threshold.grad.any()
    network.threshold.data -= 0.01
    torch.testing.assert_close(network(IMAGE, 0.1), expected)
