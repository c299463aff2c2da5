"""Numbers of odd types and sizes give the answer of plain ones, or a clear refusal."""

from itertools import product

import numpy as np
import pytest
from sklearn.linear_model import orthogonal_mp
from support import cupy_on_cpu
from support.samples import unit_atoms

from sparseloom import Dictionary, DictionaryLearner, load, sparse_encode
from sparseloom.core.devices import to_device

EXTREMES = {
    np.float64: [1e-300, 1e-170, 1e-160, 1e-99, 1, 1e99, 1e170, 1e307],
    np.float32: [1e-33, 1e-24, 1, 1e24, 3e37],
}


@pytest.mark.parametrize("sparsity", [np.uint8(250), np.int8(120), np.uint64(3)], ids=repr)
def test_a_numpy_sparsity_is_the_plain_one(encode, random, sparsity):
    atoms, signals = unit_atoms(random, 260, 256), random.standard_normal((2, 256))
    codes = encode(signals, atoms, sparsity=sparsity, max_residual=np.float16(0))
    np.testing.assert_allclose(codes, orthogonal_mp(atoms.T, signals.T, n_nonzero_coefs=int(sparsity)).T, atol=1e-8)


@pytest.mark.parametrize(
    "options",
    [
        *({"sparsity": value} for value in (True, 2.0, "2", 10**30, np.int8(-1))),
        *({"max_residual": value} for value in (10**400, np.nan, "1")),
        {"mask": np.array(list("abcd")), "sparsity": 1},
    ],
)
def test_what_is_no_such_number_is_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must"):
        sparse_encode(np.ones((1, 4)), np.eye(4), **options)


@pytest.mark.parametrize(("dtype", "masked"), list(product(EXTREMES, [False, True])))
def test_signals_of_any_size_side_by_side(encode, random, dtype, masked):
    scales = np.array([*EXTREMES[dtype], 0])[:, None]
    atoms, signals = unit_atoms(random, 60, 30), random.standard_normal((len(scales), 30))
    known = np.arange(30) >= 5 * masked
    lengths = np.linalg.norm(atoms[:, known], axis=1)
    expected = orthogonal_mp(atoms[:, known].T / lengths, signals[:, known].T, n_nonzero_coefs=6).T / lengths
    codes = encode((signals * scales).astype(dtype), atoms, sparsity=6, mask=known if masked else None)
    np.testing.assert_allclose(codes[:-1] / scales[:-1], expected[:-1], atol=1e-4 if dtype == np.float32 else 1e-10)
    assert codes.dtype == dtype and not codes[-1].any()


def test_a_wide_dictionary_codes_every_size(random):
    atoms, signal, scales = unit_atoms(random, 2048, 32), random.standard_normal(32), 10.0 ** np.c_[-300:301:5]
    codes = sparse_encode(signal * scales, atoms, sparsity=8).toarray()
    assert np.abs(codes / scales - orthogonal_mp(atoms.T, signal, n_nonzero_coefs=8)).max() < 1e-10


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("dtype", "scale"), [("f8", 1e-170), ("f8", 1e170), ("f4", 1e-30), ("f4", 1e30)])
def test_a_bound_of_any_size(encode, dtype, scale):
    signals = (scale * np.array([[4, 3, 0.1, 0], [0.1, 0, 0, 0], [0, 0, 0, 0]])).astype(dtype)
    codes = encode(signals, np.eye(4), max_residual=0.5 * scale)
    np.testing.assert_allclose(codes / scale, [[4, 3, 0, 0], [0] * 4, [0] * 4], rtol=1e-6)
    assert not encode(signals, np.eye(4), max_residual=1e300).any()
    with pytest.warns(RuntimeWarning, match="1 signals stay above"):
        encode(signals, np.eye(4)[:1], max_residual=0.5 * scale)


def test_atoms_of_any_size(encode, random):
    atoms, signals = unit_atoms(random, 60, 30), random.standard_normal((4, 30))
    lengths, expected = random.choice([1e-170, 1, 1e170], 60), orthogonal_mp(atoms.T, signals.T, n_nonzero_coefs=6).T
    np.testing.assert_allclose(encode(signals, atoms * lengths[:, None], sparsity=6) * lengths, expected, atol=1e-10)
    for scale, fault in ((1e-170, "small"), (1e170, "large")):
        np.testing.assert_allclose(encode(signals * scale, atoms * scale, sparsity=6), expected, atol=1e-10)
        with pytest.raises(ValueError, match=f"too {fault} for float64"):
            encode(signals * scale, atoms / scale, sparsity=6)


@pytest.mark.emulated
def test_zero_signals_cost_a_gpu_no_more_calls(random):
    atoms, signals, sent = unit_atoms(random, 60, 30), random.standard_normal((4, 30)), []
    for rows in (signals, signals * np.c_[[1, 0, 1, 1]]):
        placed = to_device(rows, "cuda")
        with cupy_on_cpu.recording() as recording:
            sparse_encode(placed, atoms, sparsity=6)
        sent.append([event.name for event in recording.events if event.kind != "compile"])
    assert sent[0] == sent[1] and sent[0].count("in_registers") == 1


def test_the_learner_takes_numpy_integers(random):
    signals = random.standard_normal((4000, 16))
    counts = {"n_atoms": 200, "sparsity": 4, "n_shards": 2, "local_atoms": 100, "local_passes": 1, "passes": 2}
    plain = DictionaryLearner(**counts, device="cpu", random_state=0).fit(signals)
    small = DictionaryLearner(**{k: np.uint8(v) for k, v in counts.items()}, device="cpu", random_state=0).fit(signals)
    assert (small.components_ == plain.components_).all() and type(small.n_atoms) is np.uint8
    for name in counts:
        with pytest.raises(ValueError, match=f"{name} must be a whole number"):
            DictionaryLearner(**counts | {name: 9999999967}).fit(signals)


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_learning_and_dictionaries_ignore_scale(random, scale, device):
    signals, atoms = random.standard_normal((60, 9)), unit_atoms(random, 12, 9)
    plain, scaled = (
        DictionaryLearner(12, 2, 1, passes=2, init=atoms * each, device=device, random_state=0).fit(signals * each)
        for each in (1, scale)
    )
    np.testing.assert_allclose(scaled.transform(signals * scale) / scale, plain.transform(signals), atol=1e-6)
    np.testing.assert_allclose(Dictionary(to_device(atoms * scale, device)).atoms, atoms, atol=1e-7)


def test_a_dictionary_has_plain_channels_and_real_atoms(random, tmp_path):
    Dictionary(atoms := unit_atoms(random, 5, 300), np.uint8(3)).save(tmp_path / "model")
    assert load(tmp_path / "model").as_patches().shape == (5, 10, 10, 3)
    for arguments, name in (((atoms, 0), "channels"), ((atoms, 3.0), "channels"), ((atoms * 1j, 3), "atoms")):
        with pytest.raises(ValueError, match=f"{name} must be"):
            Dictionary(*arguments)
