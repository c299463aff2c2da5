import pytest
import pytorch_msssim
import torch
import torch.nn.functional as F
from support.samples import camera, noisy

from sparseloom import Dictionary, denoise, load, untrained_network
from sparseloom.arrays.metrics import psnr
from sparseloom.dictionary.dct import dct_atoms
from sparseloom.training.losses import ms_ssim, ms_ssim_l1


def started(*sizes, **options):
    return untrained_network(*sizes, **options, sigma_range=(0.1, 0.1))


def test_the_tied_network_is_equation_12():
    torch.manual_seed(0)
    network, image = started(3, 64, 7, 1, tied=True, thresholds="constant"), torch.rand(2, 1, 15, 18)
    network.synthesis.data[1] += 0.1 * torch.randn(64, 1, 7, 7)
    encoder, inner, decoder = (
        w / 8 / w.norm(dim=(2, 3), keepdim=True) for w in (*network.analysis, *network.synthesis)
    )
    mean, codes = image.mean((2, 3), keepdim=True), torch.zeros(2, 64, 15, 18)
    for _ in range(3):
        codes = codes + F.conv2d(image - mean - F.conv_transpose2d(codes, inner, padding=3), encoder, padding=3)
        codes = codes.sign() * (codes.abs() - network.threshold[0, 0, :, None, None]).relu()
    restored, found = network.encode(image, 0.1)
    torch.testing.assert_close(found, codes)
    for result in (restored, network(image, 0.1)):
        torch.testing.assert_close(result, F.conv_transpose2d(codes, decoder, padding=3) + mean, atol=1e-4, rtol=0)


@pytest.mark.parametrize("shape", [(1, 1), (7, 10), (33, 21)])
def test_any_image_size_comes_back(shape, device):
    network, image = started(2, 16, 8, 3, channels=3).to(device), torch.rand(2, 3, *shape, device=device)
    assert network(image, torch.tensor([0.1, 0.2])).shape == image.shape


def test_unknown_pixels_are_never_read():
    network, image, known = started(3, 32, 8, 2), torch.rand(1, 1, 21, 21), torch.rand(1, 1, 21, 21) > 0.5
    assert torch.equal(network(image, 0.1, known), network(image.where(known, torch.nan), 0.1, known))


def test_proportional_thresholds_commute_with_gain_and_offset():
    network, image = started(3, 32, 8, 2, thresholds="proportional"), torch.rand(1, 1, 20, 20)
    torch.testing.assert_close((network(50 * image + 7, 5.0) - 7) / 50, network(image, 0.1))


def test_the_shipped_network_gives_sparse_codes():
    _, codes = load("grey").encode(torch.tensor(noisy(camera(32)))[None, None] / 255, 25 / 255)
    assert codes.shape == (1, 256, 16, 16) and 0 < (codes != 0).float().mean() < 0.5


def test_ms_ssim_agrees_with_pytorch_msssim():
    clean, given = (torch.tensor(picture)[None, None] / 255 for picture in (camera(192), noisy(camera(192))))
    assert ms_ssim(given, clean).item() == pytest.approx(pytorch_msssim.ms_ssim(given, clean, 1).item(), abs=1e-4)


@pytest.mark.parametrize("side", [8, 64, 192])
def test_the_loss_of_a_negative_image_has_a_gradient(side):
    clean = torch.tensor(camera(side))[None, None] / 255
    negative = (1 - clean).requires_grad_()
    (gradient,) = torch.autograd.grad(ms_ssim(negative, clean).sum(), negative)
    assert ms_ssim_l1(negative, clean, torch.ones(1)).isfinite() and gradient.isfinite().all() and gradient.any()


def test_an_untrained_network_learns_in_a_plain_loop_and_then_restores(tmp_path):
    network, clean = untrained_network(3, 32, dictionary=Dictionary(dct_atoms(64, 8))), camera(64)
    target, optimiser = torch.tensor(clean / 255).float()[None, None], torch.optim.Adam(network.parameters(), 1e-3)
    before = psnr(clean, denoise(noisy(clean), 25, model=network))
    for step in range(40):
        given = torch.tensor(noisy(clean, seed=step + 1) / 255)[None, None]
        optimiser.zero_grad()
        (network(given, 25 / 255) - target).square().mean().backward()
        optimiser.step()
    network.save(tmp_path / "mine")
    assert psnr(clean, denoise(noisy(clean), 25, model=tmp_path / "mine")) > before + 1 > 22
    with pytest.raises(ValueError, match="with 3 channel"):
        untrained_network(channels=3, dictionary=Dictionary(dct_atoms(64, 8)))
