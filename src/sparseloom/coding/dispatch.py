"""The coder for the device that the atoms are on."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from sparseloom.coding.coder import Coder
from sparseloom.core.devices import Array, on_gpu
from sparseloom.core.threads import parallel_stream

Item = TypeVar("Item")
Result = TypeVar("Result")


def coder_for(atoms: Array) -> Coder:
    if on_gpu(atoms):
        from sparseloom.coding.cuda import CudaCoder

        return CudaCoder(atoms)
    from sparseloom.coding.cpu import CpuCoder

    return CpuCoder(atoms)


def spread(coder: Coder, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map over threads on a CPU, and in turn on a GPU."""
    return map(function, items) if on_gpu(coder.atoms) else parallel_stream(function, items)
