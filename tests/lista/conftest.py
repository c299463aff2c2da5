import pytest


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """The network runs in PyTorch, which is not emulated."""
    return request.param
