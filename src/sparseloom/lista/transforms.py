"""Whether PyTorch must see each operation. Our own kernels are opaque to it: a trace of them is a constant."""

import torch
from torch import Tensor
from torch.autograd import forward_ad


def is_traced() -> bool:
    """Under `jit.trace`, `export`, `compile`, any `torch.func` transform, forward-mode gradients or a dispatch mode."""
    return (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack() > 0
        or forward_ad._current_level >= 0
    )


def needs_plain_backward(out_grad: Tensor) -> bool:
    """Whether this backward pass is itself to be differentiated, traced or batched."""
    return torch.is_grad_enabled() or is_traced() or not torch._C._has_storage(out_grad)
