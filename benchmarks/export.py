"""The shipped networks in ONNX Runtime, beside the torch module, on sizes that the exporter did not see."""

import numpy as np
import onnxruntime
import torch

from benchmarks.common import OUTPUT, SPARSELOOM, compare, pictures, timed, timed_command, with_noise
from sparseloom import load
from sparseloom.arrays.metrics import psnr
from sparseloom.core.threads import thread_count


def check(name, clean):
    seconds, _ = timed_command(*SPARSELOOM, "export", name, "-o", path := OUTPUT / f"{name}.onnx", "--overwrite")
    options, network = onnxruntime.SessionOptions(), load(name)
    options.intra_op_num_threads = thread_count()
    session = onnxruntime.InferenceSession(path, options)
    truth = clean.transpose(2, 0, 1)[None]
    if network.task == "denoise":
        inputs = {"image": with_noise(truth, 25) / 255, "sigma": np.float32([25 / 255])}
    else:
        known = np.float32(np.random.default_rng(0).random(truth.shape) < 0.5)
        inputs = {"image": truth * known / 255, "mask": known}
    in_torch, ours = timed(lambda: network(**{key: torch.tensor(value) for key, value in inputs.items()}).numpy())
    in_onnx, peer = timed(lambda: session.run(None, inputs)[0])
    scores = [psnr(truth, (255 * each).clip(0, 255)) for each in (in_torch, in_onnx)]
    assert abs(scores[0] - scores[1]) < 0.01
    note = "{:.4f} dB, {:.4f}; ".format(*scores) + f"exported in {seconds:.0f} s"
    compare(f"{name}, {clean.shape[0]} × {clean.shape[1]}", ours, "ONNX Runtime", peer, note)


def main():
    for name, images in (("grey", "bsd68"), ("colour", "cbsd68"), ("inpaint", "bsd68")):
        check(name, next(iter(pictures(images).values())))
