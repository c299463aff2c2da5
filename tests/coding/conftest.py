import pytest

from sparseloom import sparse_encode
from sparseloom.core.devices import to_device


@pytest.fixture
def encode(device):
    """`sparse_encode` on each device, with dense NumPy results."""

    def run(signals, *rest, **options):
        codes = sparse_encode(to_device(signals, device), *rest, **options)
        codes = codes.get() if device == "cuda" else codes
        assert all(len(set(row.indices)) == row.nnz for row in codes), "an atom was chosen twice"
        return codes.toarray()

    return run
