"""One LISTA step, forward or backward, as Triton kernels. Products are in half precision, sums in single.

Images are (batch, C, H, W). A filter is T taps: its C * F * F weights, then zeros. There are M filters.
"""

import triton
import triton.language as tl


@triton.jit
def _patches(
    image: tl.tensor,
    position: tl.tensor,
    live: tl.tensor,
    tap: tl.tensor,
    H: int,
    W: int,
    C: tl.constexpr,
    F: tl.constexpr,
    S: tl.constexpr,
) -> tl.tensor:
    row = (position // (W // S) * S - (F - S) // 2)[:, None] + (tap // F % F)[None, :]
    column = (position % (W // S) * S - (F - S) // 2)[:, None] + (tap % F)[None, :]
    inside = live[:, None] & (tap < C * F * F)[None, :] & (row >= 0) & (row < H) & (column >= 0) & (column < W)
    return tl.load(image + ((tap // (F * F))[None, :] * H + row) * W + column, inside, other=0.0).to(tl.float16)


@triton.jit
def step(
    image: tl.tensor,
    codes_in: tl.tensor,
    codes_out: tl.tensor,
    encoder: tl.tensor,
    decoder: tl.tensor,
    thresholds: tl.tensor,
    gate: tl.tensor,
    pieces: tl.tensor,
    seen: tl.tensor,
    H: int,
    W: int,
    C: tl.constexpr,
    F: tl.constexpr,
    S: tl.constexpr,
    M: tl.constexpr,
    T: tl.constexpr,
    FIRST: tl.constexpr,
    BACKWARD: tl.constexpr,
    KEEP: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """codes = shrink(codes + patches @ encoderᵀ), then pieces = codes @ decoder.

    The backward step has the same shape: the banks swap roles, `gate` (the forward codes) replaces the
    shrinkage, and `thresholds` receives each block's gradient. With KEEP, the patches go to `seen`.
    """
    n, positions = tl.program_id(1).to(tl.int64), (H // S) * (W // S)
    position = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    live, at, lane = position < positions, (n * positions + position)[:, None], tl.arange(0, 64)
    image += n * C * H * W
    patch = _patches(image, position, live, lane, H, W, C, F, S)
    if KEEP:
        tl.store(seen + at * T + lane[None, :], patch, live[:, None])
        for first in tl.static_range(64, T, 64):
            rest = _patches(image, position, live, first + lane, H, W, C, F, S)
            tl.store(seen + at * T + first + lane[None, :], rest, live[:, None])
    piece = tl.zeros((ROWS, 64), tl.float32)
    for m0 in range(0, M, 64):
        m = m0 + lane
        u = tl.dot(patch, tl.load(encoder + m[None, :] * T + lane[:, None]))
        for first in tl.static_range(64, T, 64):
            more = _patches(image, position, live, first + lane, H, W, C, F, S)
            u = tl.dot(more, tl.load(encoder + m[None, :] * T + first + lane[:, None]), u)
        if not FIRST:
            u += tl.load(codes_in + at * M + m[None, :], live[:, None], other=0.0).to(tl.float32)
        if BACKWARD:
            z = tl.load(gate + at * M + m[None, :], live[:, None], other=0.0)
            u = tl.where(z != 0, u, 0.0)
            block = n * tl.num_programs(0) + tl.program_id(0)
            tl.store(thresholds + block * M + m, tl.sum(tl.where(z > 0, -u, u), 0))
        else:
            level = tl.load(thresholds + n * M + m)[None, :]
            u = u - tl.minimum(tl.maximum(u, -level), level)
        half = u.to(tl.float16)
        tl.store(codes_out + at * M + m[None, :], half, live[:, None])
        piece = tl.dot(half, tl.load(decoder + m[:, None] * T + lane[None, :]), piece)
    tl.store(pieces + at * T + lane[None, :], piece.to(tl.float16), live[:, None])
    if T > 64:  # longer filters read back the codes that this block has just written
        tl.debug_barrier()
        for start in range(64, T, 64):
            tail = tl.zeros((ROWS, 64), tl.float32)
            for m1 in range(0, M, 64):
                written = tl.load(codes_out + at * M + m1 + lane[None, :], live[:, None], other=0.0)
                tail = tl.dot(written, tl.load(decoder + (m1 + lane)[:, None] * T + start + lane[None, :]), tail)
            tl.store(pieces + at * T + start + lane[None, :], tail.to(tl.float16), live[:, None])


@triton.jit
def overlap_add(
    pieces: tl.tensor,
    image: tl.tensor,
    mask: tl.tensor,
    out: tl.tensor,
    H: int,
    W: int,
    C: tl.constexpr,
    F: tl.constexpr,
    S: tl.constexpr,
    T: tl.constexpr,
    SIGN: tl.constexpr,
    ADD_IMAGE: tl.constexpr,
    MASKED: tl.constexpr,
    PIXELS: tl.constexpr,
) -> None:
    """out = mask * (image + SIGN * the sum of the pieces that cover each pixel)"""
    plane, pixel = tl.program_id(1).to(tl.int64), tl.program_id(0) * PIXELS + tl.arange(0, PIXELS)
    live, row, column = pixel < H * W, pixel // W + (F - S) // 2, pixel % W + (F - S) // 2
    pieces += plane // C * (H // S) * (W // S) * T + plane % C * F * F
    total = tl.zeros((PIXELS,), tl.float32)
    for a in tl.static_range((F + S - 1) // S):
        for b in tl.static_range((F + S - 1) // S):
            i, j, y, x = row // S - a, column // S - b, row % S + S * a, column % S + S * b
            inside = live & (i >= 0) & (i < H // S) & (j >= 0) & (j < W // S) & (y < F) & (x < F)
            place = (i * (W // S) + j).to(tl.int64) * T + y * F + x
            total += tl.load(pieces + place, inside, other=0.0).to(tl.float32)
    total *= SIGN
    if ADD_IMAGE:
        total += tl.load(image + plane * H * W + pixel, live)
    if MASKED:
        total *= tl.load(mask + plane * H * W + pixel, live)
    tl.store(out + plane * H * W + pixel, total, live)
