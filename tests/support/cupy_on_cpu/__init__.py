"""The real CuPy wheel on a CPU. Only what lies below it is replaced: the CUDA runtime, the compiler, and the libraries.

    with cupy_on_cpu.switched_on():             # in this process, and in all that it starts
        import cupy
        with cupy_on_cpu.recording(run=False) as sent:
            cupy.ones(9).sum()
        print(sent.launches, sent.counts())

`environment()` switches it on for one subprocess and its children, and `card` holds the memory and the architecture.

Blocks, warps and streams run one after another, so a race between blocks goes unseen. Reductions and scans are CuPy's
own kernels, where a card would use CUB's. Arithmetic is the processor's: nothing is fused, and no subnormal flushed.
Whatever is not emulated, such as graphs, FFTs and random numbers, raises an error.
"""

from support.cupy_on_cpu.activation import environment, switched_on
from support.cupy_on_cpu.state import card, recording

__all__ = ["card", "environment", "recording", "switched_on"]
