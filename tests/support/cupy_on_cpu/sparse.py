"""cuSPARSE over SciPy: enough to sort a CSR matrix, make it dense, and multiply it by a dense one."""

import numpy as np
from scipy.sparse import csr_matrix

from support.cupy_on_cpu.views import DATA_TYPES, array_at, library_call, matrix_at

VERSION = 12600
INDEX_TYPES = {2: np.int32, 3: np.int64}  # cusparseIndexType_t

# CuPy only hands descriptors back, so here they are views, or functions that make one.


def describe_csr(rows, columns, count, starts, indices, values, start_type, index_type, base, value_type):
    parts = (
        array_at(values, count, DATA_TYPES[value_type]),
        array_at(indices, count, INDEX_TYPES[index_type]),
        array_at(starts, rows + 1, INDEX_TYPES[start_type]),
    )

    def checked():
        matrix = csr_matrix(parts, (rows, columns))
        matrix.check_format()
        return matrix

    return checked


def describe_matrix(rows, columns, leading, values, value_type, order):
    return matrix_at(values, rows, columns, leading, DATA_TYPES[value_type])


def describe_vector(length, values, value_type):
    return array_at(values, length, DATA_TYPES[value_type])


def describe_sparse_vector(length, count, indices, values, index_type, base, value_type):
    return array_at(indices, count, INDEX_TYPES[index_type]), describe_vector(count, values, value_type)


@library_call
def gather(handle, dense, sparse):
    indices, values = sparse
    values[:] = dense[indices]


@library_call
def identity_permutation(handle, count, order):
    array_at(order, count, "i")[:] = np.arange(count)


def _rows_of(starts, rows):
    return np.arange(rows).repeat(np.diff(array_at(starts, rows + 1, "i")))


def _sort_entries(rows, columns, order):
    permutation = np.lexsort((columns, rows))
    for each in (rows, columns, order):
        each[:] = each[permutation]


@library_call
def sort_csr(handle, rows, columns, count, descriptor, starts, indices, order, work):
    _sort_entries(_rows_of(starts, rows), array_at(indices, count, "i"), array_at(order, count, "i"))


@library_call
def csr_to_coo(handle, starts, count, rows, row_indices, base):
    array_at(row_indices, count, "i")[:] = _rows_of(starts, rows)


@library_call
def coo_to_csr(handle, row_indices, count, rows, starts, base):
    array_at(starts, rows + 1, "i")[:] = np.searchsorted(array_at(row_indices, count, "i"), np.arange(rows + 1))


@library_call
def to_dense(handle, sparse, dense, algorithm, work):
    dense[:] = sparse().toarray()


@library_call
def multiply(handle, trans_a, trans_b, alpha, sparse, dense, beta, result, value_type, algorithm, work):
    alpha, beta = (array_at(each, (), DATA_TYPES[value_type]) for each in (alpha, beta))
    product = alpha * ((sparse().T if trans_a else sparse()) @ (dense.T if trans_b else dense))
    result[:] = product + beta * result if beta else product


CUSPARSE = {
    "CUSPARSE_INDEX_BASE_ZERO": 0,
    "CUSPARSE_INDEX_32I": 2,
    "CUSPARSE_INDEX_64I": 3,
    "CUSPARSE_ORDER_COL": 1,
    "CUSPARSE_OPERATION_NON_TRANSPOSE": 0,
    "CUSPARSE_OPERATION_TRANSPOSE": 1,
    "CUSPARSE_MM_ALG_DEFAULT": 0,
    "CUSPARSE_SPARSETODENSE_ALG_DEFAULT": 0,
    "is_cuda_python_build": lambda: False,
    "get_build_version": lambda: VERSION,
    "getVersion": lambda handle: VERSION,
    "createMatDescr": lambda: 1,
    "createCsr": describe_csr,
    "createDnMat": describe_matrix,
    "createDnVec": describe_vector,
    "createSpVec": describe_sparse_vector,
    "createIdentityPermutation": identity_permutation,
    "gather": gather,
    "xcsrsort": sort_csr,
    "xcsr2coo": csr_to_coo,
    "xcoo2csr": coo_to_csr,
    "sparseToDense": to_dense,
    "spMM": multiply,
    **dict.fromkeys(["xcsrsort_bufferSizeExt", "sparseToDense_bufferSize", "spMM_bufferSize"], lambda *_: 1),
    **dict.fromkeys(["csrGet", "dnMatGet", "dnVecGet", "spVecGet"]),
    **{f"destroy{kind}": lambda descriptor: None for kind in ("MatDescr", "SpMat", "DnMat", "DnVec", "SpVec")},
}
