"""The CUDA runtime: memory, copies, and one card on which all work is done at once."""

import ctypes
import mmap
from itertools import count

from support.cupy_on_cpu.state import card, send

VERSION = 13000
OUT_OF_MEMORY = 2
TO_HOST = 2
DIRECTIONS = {1: "to the card", TO_HOST: "to the host", 3: "on the card"}

_on_card, _pinned = {}, {}  # by address
_handles = count(16)


def _map(blocks, size):
    block = mmap.mmap(-1, max(size, 1), mmap.MAP_PRIVATE)
    blocks[address := ctypes.addressof(ctypes.c_char.from_buffer(block))] = block
    return address


def _memory_info():
    return max(card.memory - sum(map(len, list(_on_card.values()))), 0), card.memory


def _malloc(size):
    from cupy_backends.cuda.api.runtime import CUDARuntimeError

    if size > _memory_info()[0]:
        raise CUDARuntimeError(OUT_OF_MEMORY)
    address = _map(_on_card, size)
    if card.running:
        ctypes.memset(address, 0xFF, size)  # NaN, so that reading it first shows
    return address


def _copy(target, source, size, direction, stream=0):
    if send("copy", DIRECTIONS.get(direction, "on the card")):
        ctypes.memmove(target, source, size)
    elif direction == TO_HOST:
        ctypes.memset(target, 0, size)


def _fill(address, value, size, stream=0):
    if send("memset", "memset"):
        ctypes.memset(address, value, size)


def _properties(device):
    return {
        "name": b"Emulated card",
        "major": card.architecture // 100,
        "minor": card.architecture % 100 // 10,
        "totalGlobalMem": card.memory,
        "warpSize": 32,
        "maxThreadsPerBlock": 1024,
        "multiProcessorCount": 4,
        "sharedMemPerBlock": 48 * 1024,
    }


def _attribute(attribute, device):
    names = {1: "maxThreadsPerBlock", 8: "sharedMemPerBlock", 10: "warpSize", 16: "multiProcessorCount"}
    names |= {75: "major", 76: "minor"}
    if attribute not in names:
        raise NotImplementedError(f"device attribute {attribute} is not emulated")
    return _properties(device)[names[attribute]]


def _set_device(device):
    if device != 0:
        raise NotImplementedError("only one card is emulated")


def _nothing(*_):
    pass


RUNTIME = {
    "driverGetVersion": lambda: VERSION,
    "runtimeGetVersion": lambda: VERSION,
    "_getLocalRuntimeVersion": lambda: VERSION,
    "_ensure_context": _nothing,
    "getDeviceCount": lambda: 1,
    "getDevice": lambda: 0,
    "setDevice": _set_device,
    "getDeviceProperties": _properties,
    "deviceGetAttribute": _attribute,
    "memGetInfo": _memory_info,
    "malloc": _malloc,
    "free": lambda address: _on_card.pop(address).close(),
    "hostAlloc": lambda size, flags: _map(_pinned, size),
    "freeHost": lambda address: _pinned.pop(address).close(),
    "pointerGetMemoryType": lambda address: int(address in _pinned),
    "memcpy": _copy,
    "memcpyAsync": _copy,
    "memset": _fill,
    "memsetAsync": _fill,
    "deviceSynchronize": lambda: send("synchronise", "device"),
    "streamCreateWithPriority": lambda flags, priority: next(_handles),
    "streamDestroy": _nothing,
    "streamIsCapturing": lambda stream: False,
    "streamSynchronize": lambda stream: send("synchronise", "stream"),
    "eventCreate": lambda: next(_handles),
    "eventCreateWithFlags": lambda flags: next(_handles),
    "eventDestroy": _nothing,
    "eventRecord": _nothing,
    "eventQuery": lambda event: 0,
    "eventSynchronize": lambda event: send("synchronise", "event"),
}
