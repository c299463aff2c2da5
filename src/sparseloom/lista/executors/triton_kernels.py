"""One LISTA step, forward or backward, as Triton kernels. Products are in half precision, sums in single.

Images are (batch, C, H, W). Planes are those images in half precision, with the filters' overlap as a border of zeros.
A filter is T taps: its C * F * F weights, then zeros. There are M filters. Each image has whole blocks of ROWS
positions, and those past its end hold zeros. Codes are (positions, M), and pieces (T, positions).
"""

import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait


@triton.jit
def _take_turn(EARLY: tl.constexpr) -> None:
    """A kernel that was launched early touches no memory before this, and lets the next be launched in turn."""
    if EARLY:
        gdc_wait()
        gdc_launch_dependents()


@triton.jit
def _patches(
    planes: tl.tensor,
    n: tl.tensor,
    position: tl.tensor,
    tap: tl.tensor,
    H: int,
    W: int,
    C: tl.constexpr,
    F: tl.constexpr,
    S: tl.constexpr,
) -> tl.tensor:
    across, pitch = W // S, W + F - S
    corner = position // across * S * pitch + position % across * S
    within = (tap // (F * F) * (H + F - S) + tap // F % F) * pitch + tap % F
    inside = (position < H // S * across)[:, None]
    if C * F * F % 64:
        inside &= (tap < C * F * F)[None, :]
    places = planes + n * C * (H + F - S) * pitch + (corner[:, None] + within[None, :])
    if F % 2 == 0 and S % 2 == 0:  # then taps lie in pairs, on multiples of 4 bytes
        places = tl.max_contiguous(tl.multiple_of(places, (1, 4)), (1, 2))
    return tl.load(places, inside, other=0.0)


@triton.jit(do_not_specialize=["k", "steps", "H", "W"])
def step(
    k: tl.tensor,
    steps: int,
    planes: tl.tensor,
    codes: tl.tensor,
    encoders: tl.tensor,
    decoders: tl.tensor,
    thresholds: tl.tensor,
    gates: tl.tensor,
    pieces: tl.tensor,
    seen: tl.tensor,
    H: int,
    W: int,
    C: tl.constexpr,
    F: tl.constexpr,
    S: tl.constexpr,
    M: tl.constexpr,
    T: tl.constexpr,
    BACKWARD: tl.constexpr,
    KEEP: tl.constexpr,
    ROWS: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    """Step k: codes = shrink(codes + patches @ encoderᵀ), then pieces = codes @ decoder.

    The backward step has the same shape: the banks swap roles, `gates` (the forward codes) replace the shrinkage,
    and `thresholds` receives each block's gradient. With KEEP, each step has its own `codes` and its patches in `seen`.
    No loop over filters or taps is unrolled, so shared memory does not grow with either.
    """
    blocks, images = tl.num_programs(0), tl.num_programs(1)
    block, n = tl.program_id(0), tl.program_id(1)
    if k % 2:  # back and forth, so that a step starts on the codes that are still in the cache
        block, n = blocks - 1 - block, images - 1 - n
    n, k, row, lane = n.to(tl.int64), k.to(tl.int64), tl.arange(0, ROWS), tl.arange(0, 64)
    first, total = (n * blocks + block) * ROWS, images.to(tl.int64) * blocks * ROWS
    own = first + k * total * KEEP
    codes, gates, seen, pieces = codes + own * M, gates + own * M, seen + own * T, pieces + first
    earlier = codes + (total if BACKWARD else -total) * M * KEEP
    follows = tl.full((ROWS, 64), k, tl.int32) != (steps - 1 if BACKWARD else 0)
    encoders, decoders = encoders + k * M * T, decoders + k * M * T
    thresholds += ((k * images + n) * blocks + block) * M if BACKWARD else (k * images + n) * M

    _take_turn(EARLY)
    patch = _patches(planes, n, block * ROWS + row, lane, H, W, C, F, S)
    if KEEP:
        tl.store(seen + row[:, None] * T + lane[None, :], patch)
    if T > 64:  # the other taps do not fit in registers
        for tap in range(64, T, 64):
            rest = _patches(planes, n, block * ROWS + row, tap + lane, H, W, C, F, S)
            tl.store(seen + row[:, None] * T + tap + lane[None, :], rest)
        tl.debug_barrier()
    piece = tl.zeros((ROWS, 64), tl.float32)
    for start in range(0, M, 64):
        m = start + lane
        at = row[:, None] * M + m[None, :]
        u = tl.dot(patch, tl.load(encoders + m[None, :] * T + lane[:, None]))
        if T > 64:
            for later in range(64, T, 64):
                more = tl.load(seen + row[:, None] * T + later + lane[None, :])
                u = tl.dot(more, tl.load(encoders + m[None, :] * T + later + lane[:, None]), u)
        u += tl.load(earlier + at, follows, other=0.0).to(tl.float32)
        if BACKWARD:
            z = tl.load(gates + at)
            u = tl.where(z != 0, u, 0.0)
            tl.store(thresholds + m, tl.sum(tl.where(z > 0, -u, u), 0))
        else:
            level = tl.load(thresholds + m)[None, :]
            u -= tl.minimum(tl.maximum(u, -level), level)
        half = u.to(tl.float16)
        tl.store(codes + at, half)
        piece = tl.dot(half, tl.load(decoders + m[:, None] * T + lane[None, :]), piece)
    tl.store(pieces + row[:, None] + lane[None, :] * total, piece.to(tl.float16))
    if T > 64:
        tl.debug_barrier()
        for last in range(64, T, 64):
            tail = tl.zeros((ROWS, 64), tl.float32)
            for begin in range(0, M, 64):
                written = tl.load(codes + row[:, None] * M + begin + lane[None, :])
                tail = tl.dot(written, tl.load(decoders + (begin + lane)[:, None] * T + last + lane[None, :]), tail)
            tl.store(pieces + row[:, None] + (last + lane)[None, :] * total, tail.to(tl.float16))


@triton.jit(do_not_specialize=["H", "W", "positions", "total"])
def overlap_add(
    pieces: tl.tensor,
    image: tl.tensor,
    mask: tl.tensor,
    out: tl.tensor,
    H: int,
    W: int,
    positions: int,
    total: tl.tensor,
    C: tl.constexpr,
    F: tl.constexpr,
    S: tl.constexpr,
    RESIDUAL: tl.constexpr,
    PIXELS: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    """Add up the pieces that cover each pixel, into an image.

    With RESIDUAL, `out` are planes, and get mask * (image - that sum); `image` and `mask` may be None.
    """
    plane, pixel = tl.program_id(1).to(tl.int64), tl.program_id(0) * PIXELS + tl.arange(0, PIXELS)
    live, row, column = pixel < H * W, pixel // W + (F - S) // 2, pixel % W + (F - S) // 2
    down, across, total = row // S, column // S, total.to(tl.int64)
    pieces += plane // C * positions + (plane % C * F * F + row % S * F + column % S) * total + down * (W // S) + across
    _take_turn(EARLY)
    value = tl.zeros((PIXELS,), tl.float32)
    for a in tl.static_range((F + S - 1) // S):
        for b in tl.static_range((F + S - 1) // S):
            inside = live & (down >= a) & (down - a < H // S) & (across >= b) & (across - b < W // S)
            if F % S:
                inside &= (row % S + S * a < F) & (column % S + S * b < F)
            value += tl.load(pieces + (S * (a * F + b) * total - a * (W // S) - b), inside, other=0.0).to(tl.float32)
    if RESIDUAL:
        value = -value
        if image is not None:
            value += tl.load(image + plane * H * W + pixel, live)
        if mask is not None:
            value *= tl.load(mask + plane * H * W + pixel, live)
        tl.store(out + (plane * (H + F - S) + row) * (W + F - S) + column, value.to(tl.float16), live)
    else:
        tl.store(out + plane * H * W + pixel, value, live)
