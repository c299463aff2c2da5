"""cuBLAS, cuSOLVER and Thrust over NumPy and LAPACK, in float32 and float64. The arguments are NVIDIA's."""

from functools import partial

import numpy as np
from scipy.linalg import get_lapack_funcs

from support.cupy_on_cpu.views import DATA_TYPES, array_at, library_call, matrix_at

LOWER = 0


def _multiply(dtype, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc):
    alpha, beta = (array_at(x, (), dtype) if isinstance(x, int) else x for x in (alpha, beta))
    product = alpha * (matrix_at(a, m, k, lda, dtype, trans_a) @ matrix_at(b, k, n, ldb, dtype, trans_b))
    result = matrix_at(c, m, n, ldc, dtype)
    result[:] = product + beta * result if beta else product


def _one_type(*codes):
    if len(set(codes)) > 1 or codes[0] not in DATA_TYPES:
        raise NotImplementedError(f"a product of the CUDA types {codes} is not emulated")
    return np.dtype(DATA_TYPES[codes[0]])


@library_call
def gemm(handle, trans_a, trans_b, m, n, k, alpha, a, a_type, lda, b, b_type, ldb, beta, c, c_type, ldc, *_):
    _multiply(_one_type(a_type, b_type, c_type), trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)


@library_call
def gemm_strided(handle, trans_a, trans_b, m, n, k, alpha, *rest):
    a, a_type, lda, a_step, b, b_type, ldb, b_step, beta, c, c_type, ldc, c_step, count, *_ = rest
    dtype = _one_type(a_type, b_type, c_type)
    for step in range(0, count * dtype.itemsize, dtype.itemsize):
        operands = a + step * a_step, lda, b + step * b_step, ldb, beta, c + step * c_step, ldc
        _multiply(dtype, trans_a, trans_b, m, n, k, alpha, *operands)


def _addresses(pointers, count):
    return array_at(pointers, count, np.uintp).tolist()


@library_call
def gemm_batched(dtype, handle, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, count):
    for each_a, each_b, each_c in zip(*(_addresses(pointers, count) for pointers in (a, b, c))):
        _multiply(dtype, trans_a, trans_b, m, n, k, alpha, each_a, lda, each_b, ldb, beta, each_c, ldc)


@library_call
def geam(dtype, handle, trans_a, trans_b, m, n, alpha, a, lda, beta, b, ldb, c, ldc):
    alpha, beta = array_at(alpha, (), dtype), array_at(beta, (), dtype)
    first = alpha * matrix_at(a, m, n, lda, dtype, trans_a)
    matrix_at(c, m, n, ldc, dtype)[:] = first + beta * matrix_at(b, m, n, ldb, dtype, trans_b) if beta else first


def _lapack(name, dtype):
    return get_lapack_funcs(name, dtype=dtype)


def _factor_lu(dtype, m, n, a, lda, pivots, info):
    matrix = matrix_at(a, m, n, lda, dtype)
    matrix[:], order, array_at(info, 1, "i")[0] = _lapack("getrf", dtype)(matrix)
    array_at(pivots, len(order), "i")[:] = order + 1


def _solve_lu(dtype, trans, n, columns, a, lda, pivots, b, ldb, info):
    factors, order = matrix_at(a, n, n, lda, dtype), array_at(pivots, n, "i") - 1
    sides = matrix_at(b, n, columns, ldb, dtype)
    sides[:], array_at(info, 1, "i")[0] = _lapack("getrs", dtype)(factors, order, sides, trans)


def _factor_cholesky(dtype, fill, n, a, lda, info):
    matrix = matrix_at(a, n, n, lda, dtype)
    matrix[:], array_at(info, 1, "i")[0] = _lapack("potrf", dtype)(matrix, lower=fill == LOWER, clean=False)


def _solve_cholesky(dtype, fill, n, columns, a, lda, b, ldb, info):
    factor, sides = matrix_at(a, n, n, lda, dtype), matrix_at(b, n, columns, ldb, dtype)
    sides[:], array_at(info, 1, "i")[0] = _lapack("potrs", dtype)(factor, sides, lower=fill == LOWER)


@library_call
def getrf(dtype, handle, m, n, a, lda, work, pivots, info):
    _factor_lu(dtype, m, n, a, lda, pivots, info)


@library_call
def getrs(dtype, handle, *arguments):
    _solve_lu(dtype, *arguments)


@library_call
def getrf_batched(dtype, handle, n, a, lda, pivots, infos, count):
    for index, each in enumerate(_addresses(a, count)):
        _factor_lu(dtype, n, n, each, lda, pivots + 4 * n * index, infos + 4 * index)


@library_call
def getrs_batched(dtype, handle, trans, n, columns, a, lda, pivots, b, ldb, info, count):
    for index, (each_a, each_b) in enumerate(zip(_addresses(a, count), _addresses(b, count))):
        _solve_lu(dtype, trans, n, columns, each_a, lda, pivots + 4 * n * index, each_b, ldb, info)


def _getrs_batched_checked(dtype, *arguments):
    array_at(arguments[-2], 1, "i")[0] = 0  # this status lies on the host, and is read even when nothing runs
    getrs_batched(dtype, *arguments)


@library_call
def potrf(dtype, handle, fill, n, a, lda, work, work_size, info):
    _factor_cholesky(dtype, fill, n, a, lda, info)


@library_call
def potrs(dtype, handle, *arguments):
    _solve_cholesky(dtype, *arguments)


@library_call
def potrf_batched(dtype, handle, fill, n, a, lda, infos, count):
    for index, each in enumerate(_addresses(a, count)):
        _factor_cholesky(dtype, fill, n, each, lda, infos + 4 * index)


@library_call
def potrs_batched(dtype, handle, fill, n, columns, a, lda, b, ldb, info, count):
    if columns != 1:
        raise ValueError("potrsBatched takes one right-hand side")
    for each_a, each_b in zip(_addresses(a, count), _addresses(b, count)):
        _solve_cholesky(dtype, fill, n, columns, each_a, lda, each_b, ldb, info)


@library_call
def sort(dtype, values, keys, shape):
    array_at(values, shape, dtype).sort(axis=-1)


@library_call
def argsort(dtype, order, values, keys, shape):
    array_at(order, shape, np.intp)[:] = array_at(values, shape, dtype).argsort(axis=-1, kind="stable")


@library_call
def lexsort(dtype, order, keys, count, length):
    array_at(order, length, np.intp)[:] = np.lexsort(array_at(keys, (count, length), dtype))


def _in_both_precisions(**functions):
    named = {}
    for prefix, dtype in (("s", "f"), ("d", "d")):
        for name, function in functions.items():
            named[prefix + name] = partial(function, dtype)
            named[prefix + name].__name__ = prefix + name
    return named


def _workspace(*_):
    return 1


CUBLAS = {
    "CUBLAS_OP_N": 0,
    "CUBLAS_OP_T": 1,
    "CUBLAS_FILL_MODE_LOWER": LOWER,
    "CUBLAS_FILL_MODE_UPPER": 1,
    "CUBLAS_COMPUTE_32F": 68,
    "CUBLAS_COMPUTE_32F_PEDANTIC": 69,
    "CUBLAS_COMPUTE_64F": 70,
    "CUBLAS_COMPUTE_64F_PEDANTIC": 71,
    "CUBLAS_COMPUTE_32F_FAST_TF32": 77,
    "CUBLAS_GEMM_DEFAULT": -1,
    "CUBLAS_GEMM_DEFAULT_TENSOR_OP": 99,
    "gemmEx": gemm,
    "gemmStridedBatchedEx": gemm_strided,
} | _in_both_precisions(
    geam=geam, gemmBatched=gemm_batched, getrfBatched=getrf_batched, getrsBatched=_getrs_batched_checked
)
CUSOLVER = _in_both_precisions(
    getrf_bufferSize=_workspace,
    getrf=getrf,
    getrs=getrs,
    potrf_bufferSize=_workspace,
    potrf=potrf,
    potrs=potrs,
    potrfBatched=potrf_batched,
    potrsBatched=potrs_batched,
)
THRUST = {"sort": sort, "argsort": argsort, "lexsort": lexsort}
