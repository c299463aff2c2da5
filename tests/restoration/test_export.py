import numpy as np
import onnxruntime
import pytest
import torch
from support.samples import REPOSITORY, camera, cat, noisy

from sparseloom import Dictionary, cli, load, untrained_network
from sparseloom.arrays.metrics import psnr
from sparseloom.restoration import export


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def exported(model):
    assert cli.main(["export", model, "-o", "out/model.onnx"]) == 0
    return onnxruntime.InferenceSession("out/model.onnx")


def test_the_shipped_denoiser_gives_the_same_at_any_size_and_noise(tmp_path):
    session, network = exported("grey"), load("grey")
    for clean, sigmas in ((camera(101)[:, :74], [15, 50]), (camera(64), [25])):
        images = np.stack([noisy(clean, sigma) for sigma in [*sigmas, *sigmas][:2]])[:, None] / 255
        (ours,) = session.run(["restored"], {"image": images, "sigma": np.float32(sigmas) / 255})
        for given, *both in zip(images, ours, network(torch.tensor(images), np.divide(sigmas, 255)).numpy()):
            before, in_onnx, in_torch = (psnr(clean, 255 * each[0]) for each in (given, *both))
            assert abs(in_onnx - in_torch) < 0.001 and in_onnx > before + 5
    assert session.get_modelmeta().custom_metadata_map["task"] == "denoise"
    assert str(REPOSITORY).encode() not in (tmp_path / "out/model.onnx").read_bytes()


def test_a_tied_colour_network_for_inpainting_takes_a_mask(random):
    network = untrained_network(2, 16, 7, 3, channels=3, tied=True, thresholds="constant", sigma_range=(0.02, 0.02))
    network.task = "inpaint"
    network.save("mine.safetensors")
    image, known = np.float32(cat(50)[:41].transpose(2, 0, 1)[None] / 255), random.random((1, 1, 41, 50)) < 0.6
    (ours,) = exported("mine.safetensors").run(None, {"image": image * known, "mask": np.float32(known)})
    np.testing.assert_allclose(ours, network(torch.tensor(image), mask=known).detach(), atol=1e-5)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("atoms.safetensors -o a.onnx", "not a dictionary"),
        ("ksvd -o a.onnx", "no weights"),
        ("nowhere -o a.onnx", "no such model"),
        ("grey -o kept.onnx", "pass --overwrite"),
        ("kept.onnx -o kept.onnx --overwrite", "never overwritten"),
        ("grey -o atoms.safetensors --overwrite", "must be named as an ONNX file"),
        ("grey -o kept.onnx --overwrite", "needs absent: install sparseloom with its extra onnx"),
    ],
)
def test_what_cannot_be_done_is_named_and_loses_nothing(tmp_path, capsys, monkeypatch, line, message):
    monkeypatch.setattr(export, "PACKAGES", ("onnx", "absent"))
    Dictionary(np.eye(4)).save("atoms.safetensors")
    (tmp_path / "kept.onnx").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert cli.main(["export", *line.split()]) == 1 and message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
