"""Whatever PyTorch does to a network, it stays the same function."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

from sparseloom import untrained_network

pytestmark = pytest.mark.filterwarnings("error::torch.jit.TracerWarning", "ignore::DeprecationWarning")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def network(request):
    return untrained_network(3, 32).to(request.param)


def inputs(network, *shape):
    random = torch.Generator().manual_seed(shape[-1])
    image, sigma = torch.rand(shape[0], 1, *shape[1:], generator=random), torch.rand(shape[0], generator=random) / 5
    return image.to(network.analysis.device), sigma.to(network.analysis.device)


def assert_close(ours, expected):
    """A GPU's own kernels work in half precision."""
    assert (ours - expected).norm() < (2e-2 if ours.is_cuda else 1e-4) * expected.norm()


def exported(network, example):
    free = torch.export.Dim.DYNAMIC
    return torch.export.export(network, example, dynamic_shapes=({0: free, 2: free, 3: free}, {0: free})).module()


@pytest.mark.parametrize("trace", [torch.jit.trace, exported], ids=["jit.trace", "export"])
def test_a_trace_serves_other_images_sizes_and_noise(network, trace):
    traced = trace(network, inputs(network, 2, 16, 20))
    for other in (inputs(network, 3, 21, 13), inputs(network, 2, 12, 31)):
        assert_close(traced(*other), network(*other))


def test_a_traced_mask_is_an_input_too(network):
    (image, sigma), (other, _) = inputs(network, 1, 16, 16), inputs(network, 1, 19, 22)
    traced = torch.jit.trace(network, (image, sigma, image > 0.5))
    assert_close(traced(other, sigma, other > 0.3), network(other, sigma, other > 0.3))


@pytest.mark.parametrize("how", ["make_fx", "compile"])
def test_a_captured_graph_is_no_constant(network, how):
    example = inputs(network, 2, 16, 20)
    if how == "compile":
        graph = torch.compile(network, backend="eager", fullgraph=True)
    else:
        graph = make_fx(lambda image, sigma: network(image, sigma))(*example)
    for other in (example, (1 - example[0], example[1] / 2)):
        assert_close(graph(*other), network(*other))


def test_vmap_is_a_batch(network):
    images, sigmas = inputs(network, 3, 15, 16)
    assert_close(torch.vmap(network)(images[:, None], sigmas)[:, 0], network(images, sigmas))


def test_every_way_to_a_derivative_agrees(network):
    (image, sigma), direction = inputs(network, 1, 6, 7), inputs(network, 1, 7, 6)[0].mT

    def function(image):
        return network(image, sigma)

    jacobian = torch.autograd.functional.jacobian(function, image)
    assert_close(torch.func.jacrev(function)(image), jacobian)
    assert_close(torch.autograd.functional.jacobian(function, image, vectorize=True), jacobian)
    expected = (jacobian.reshape(42, 42) @ direction.flatten()).view_as(image)
    assert_close(torch.func.jvp(function, (image,), (direction,))[1], expected)
    assert_close(torch.autograd.functional.jvp(function, image, direction)[1], expected)
    with forward_ad.dual_level():
        assert_close(forward_ad.unpack_dual(function(forward_ad.make_dual(image, direction))).tangent, expected)


def test_a_penalty_on_the_jacobian_reaches_the_weights(network):
    found = []
    for dtype in (torch.float32, torch.float64):  # the latter never takes our kernels
        image, sigma = (each.to(dtype) for each in inputs(network, 2, 12, 12))
        restored = network.to(dtype)(image.requires_grad_(), sigma)
        (slopes,) = torch.autograd.grad(restored, image, image.detach() - 0.5, create_graph=True)
        found.append(torch.autograd.grad(slopes.square().sum(), network.analysis)[0].float())
    assert_close(*found)
