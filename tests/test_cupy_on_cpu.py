"""The emulator against NumPy. With a GPU the same tests hold the card to it, apart from those marked `emulated`."""

import gc
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from support import cupy_on_cpu

from sparseloom.core.devices import choose_device, free_gpu_bytes, visible_gpus

SOURCE = """
#define ALL 0xffffffffu
extern "C" __global__ void warps(const int *given, int *out) {
  const int lane = threadIdx.x, x = given[lane];
  out[lane] = __shfl_down_sync(ALL, x, 3);
  out[32 + lane] = __shfl_up_sync(ALL, x, 2, 8);
  out[64 + lane] = __shfl_xor_sync(ALL, x, 5);
  out[96 + lane] = __ffs(__ballot_sync(ALL, x > LEVEL));
  out[128 + lane] = lane < 16 ? __shfl_sync(0xffffu, x, 1) : __popc(__ballot_sync(0xffff0000u, x > LEVEL));
}
extern "C" __global__ void tiles(const float4 *given, double2 *sums, double *total, int *extremes) {
  __shared__ double tile[1024];
  const int thread = threadIdx.y * blockDim.x + threadIdx.x, block = blockIdx.y * gridDim.x + blockIdx.x;
  const float4 x = given[block * 1024 + thread];
  tile[thread] = rint(ldexp((double)x.w, 4));
  atomicAdd(total, (double)x.x), atomicMin(extremes, ilogb(x.y)), atomicMax(extremes + 1, ilogb(x.y));
  for (int half = 512; half; half >>= 1) {
    BARRIER;
    if (thread < half) tile[thread] += tile[thread + half];
  }
  if (thread == 0) sums[block] = make_double2(tile[0], blockIdx.y);
}
extern "C" __global__ void architecture(int *out, int offset) { *out = __CUDA_ARCH__ + offset; }
extern "C" __global__ void divergent() {
  if (threadIdx.x < 5) __syncwarp(); else __syncthreads();
}
"""
OPTIONS = ("-DLEVEL=20", "-DBARRIER=__syncthreads()")
emulated = pytest.mark.emulated


@pytest.fixture
def cupy():
    import cupy

    return cupy


def kernel(cupy, name, options=OPTIONS):
    return cupy.RawModule(code=SOURCE, options=options).get_function(name)


@pytest.mark.cupy
def test_warp_intrinsics(cupy, random):
    given, out, lanes = random.permutation(32).astype(np.int32), cupy.empty((5, 32), np.int32), np.arange(32)
    kernel(cupy, "warps")((1,), (32,), (cupy.asarray(given), out))
    down, up, butterfly, first, halves = out.get()
    assert (down == given[np.where(lanes < 29, lanes + 3, lanes)]).all()
    assert (up == given[np.where(lanes % 8 >= 2, lanes - 2, lanes)]).all()
    assert (butterfly == given[lanes ^ 5]).all() and (first == np.argmax(given > 20) + 1).all()
    assert halves.tolist() == [given[1]] * 16 + [(given[16:] > 20).sum()] * 16


def run_tiles(cupy, given, options=OPTIONS):
    results = cupy.empty((6, 2)), cupy.zeros(1), cupy.zeros(2, np.int32)
    kernel(cupy, "tiles", options)((3, 2), (64, 16), (cupy.asarray(given), *results))
    return [result.get() for result in results]


@pytest.mark.cupy
def test_shared_memory_and_atomics_in_a_grid_of_two_axes(cupy, random):
    sums, total, extremes = run_tiles(cupy, given := random.standard_normal((6, 1024, 4), np.float32))
    assert ([np.rint(16 * given[..., 3]).sum(axis=1), [0, 0, 0, 1, 1, 1]] == sums.T).all()
    assert total == pytest.approx(given[..., 0].sum(dtype=float))
    exponents = np.frexp(given[..., 1])[1] - 1
    assert extremes.tolist() == [exponents.min(), exponents.max()]


@emulated
def test_a_missing_barrier_gives_nan(cupy):
    assert np.isnan(run_tiles(cupy, np.ones((6, 1024, 4), np.float32), ("-DLEVEL=0", "-DBARRIER="))[0][:, 0]).all()


@pytest.mark.cupy
@pytest.mark.parametrize("batch", [(), (3,)])
def test_products_and_solvers(cupy, random, batch):
    from cupyx.lapack import posv

    tall, sides = random.standard_normal((*batch, 9, 5)), random.standard_normal((*batch, 5, 2))
    expected = np.linalg.solve(tall.mT @ tall, sides)
    for solve in (cupy.linalg.solve, posv):
        gram = cupy.asarray(tall).swapaxes(-1, -2) @ cupy.asarray(tall)
        np.testing.assert_allclose(solve(gram, cupy.asarray(sides)).get(), expected)
    np.testing.assert_allclose((cupy.asarray(tall) @ cupy.ones((5, 4))).get(), tall @ np.ones((5, 4)))


@pytest.mark.cupy
def test_norms_scans_and_sorts(cupy, random):
    given = random.standard_normal((3, 700))
    for function in (
        lambda xp, x: xp.linalg.norm(x, axis=1),
        lambda xp, x: x.cumsum(),
        lambda xp, x: xp.sort(x),
        lambda xp, x: xp.argsort(x),
    ):
        np.testing.assert_allclose(function(cupy, cupy.asarray(given)).get(), function(np, given))


@pytest.mark.cupy
def test_a_csr_matrix_with_unsorted_rows(cupy, random):
    from cupyx.scipy.sparse import csr_matrix

    parts = random.standard_normal(5), np.int32([3, 0, 2, 1, 0]), np.int32([0, 2, 2, 5])
    expected, dense = scipy.sparse.csr_matrix(parts, (3, 4)).toarray(), random.standard_normal((4, 6))
    matrix = csr_matrix(tuple(map(cupy.asarray, parts)), (3, 4))
    assert (matrix.get().toarray() == expected).all() and (matrix.toarray().get() == expected).all()
    np.testing.assert_allclose((matrix @ cupy.asarray(dense)).get(), expected @ dense)


@emulated
def test_memory_runs_out_and_comes_back(cupy, monkeypatch):
    gc.collect()
    cupy.get_default_memory_pool().free_all_blocks()
    used = cupy_on_cpu.card.memory - cupy.cuda.runtime.memGetInfo()[0]
    monkeypatch.setattr(cupy_on_cpu.card, "memory", used + 2**24)
    held = cupy.empty(2**23, np.uint8)
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        cupy.empty(2**23 + 512, np.uint8)
    del held
    assert cupy.cuda.runtime.memGetInfo()[0] == 2**23 and free_gpu_bytes() >= 2**24
    assert cupy.empty(2**24, np.uint8).size == 2**24


@emulated
@pytest.mark.parametrize("run", [True, False])
def test_what_is_sent_is_counted(cupy, run):
    add_one = cupy.ElementwiseKernel("T x", "T y", "y = x + 1", f"add_one_{run}")
    with cupy_on_cpu.recording(run) as sent:
        result = add_one(add_one(cupy.zeros((2, 2))) @ cupy.asarray(np.ones((2, 2)))).get()
    assert (result == 3 * run).all() and sent.launches == 6
    assert sent.counts() == {"kernel": 2, "library": 1, "memset": 1, "copy": 2, "compile": 1, "synchronise": 1}


@emulated
def test_the_architecture_can_be_set(cupy, monkeypatch):
    report, out = kernel(cupy, "architecture"), cupy.empty(1, np.int32)
    for architecture in (900, 750):
        monkeypatch.setattr(cupy_on_cpu.card, "architecture", architecture)
        report((1,), (1,), (out, np.int32(1)))
        assert out.item() == architecture + 1


@emulated
def test_faults_and_gaps_raise_errors(cupy):
    report, out, one = kernel(cupy, "architecture"), cupy.empty(4, np.int32), np.int32(1)
    for call, message in (
        (lambda: report((1,), (1,), (out,)), "takes 2 arguments"),
        (lambda: report((1,), (1,), (out, 1)), "argument 1 of architecture"),
        (lambda: report((1,), (1,), (out[::2], one)), "argument 0"),
        (lambda: report((1,), (1,), (out.view(np.float32), one)), "argument 0"),
        (lambda: report((1, 2**16), (1,), (out, one)), "no card takes a grid"),
        (lambda: report((1,), (1025,), (out, one)), "no card takes a block"),
        (lambda: report((1,), (1,), (out, one), shared_mem=2**16), "shared memory"),
        (lambda: kernel(cupy, "divergent")((1,), (32,), ()), "not those of its mask"),
        (lambda: cupy.RawKernel('extern "C" __global__ void f() { __brkpt(); }', "f")((1,), (1,), ()), "__brkpt"),
        (lambda: cupy.cuda.Stream().begin_capture(), "streamBeginCapture is not emulated"),
        (lambda: cupy.linalg.eigh(cupy.zeros((2, 2))), "is not emulated"),
    ):
        with pytest.raises(Exception, match=message):
            call()


def test_a_process_and_its_children_can_be_given_the_card_while_this_one_has_none():
    if visible_gpus():
        pytest.skip("the real card is used")
    child = "import cupy; print(cupy.arange(5).sum(), cupy.__version__)"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}], check=True)"
    assert subprocess.check_output([sys.executable, "-c", parent], env=cupy_on_cpu.environment()) == b"10 14.2.0\n"
    assert choose_device("auto") == "cpu"
