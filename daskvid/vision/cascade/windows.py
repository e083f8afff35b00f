"""Find the windows that pass every stage of a cascade.

Sixteen neighbouring windows, a block, go through the cascade together for the price of one. After
each stage the blocks that still hold a window are packed to the front of a list.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from daskvid.vision.cascade.pyramid import integrate, layout
from daskvid.vision.jit import kernel
from daskvid.vision.lanes import WIDTH, load, splat, store, to_bits, where

#: Blocks that go through the cascade together. Their rows of sums stay in the cache.
_BAND_BLOCKS = 512
_ALL = 2**WIDTH - 1
_EVEN_BITS = _ALL // 3


@kernel(inline="always")
def _strips(sums: Any, at: int, c0: int, c1: int, c2: int, c3: int) -> tuple[Any, Any, Any]:
    """Return the sums above the row `at`, in each of a grid's three columns."""
    a, b = load(sums, at + c0), load(sums, at + c1)
    c, d = load(sums, at + c2), load(sums, at + c3)
    return b - a, c - b, d - c


@kernel(inline="always")
def _one_of_two(words: Any, at: int, is_low: Any) -> Any:
    return where(is_low, load(words, at * WIDTH), load(words, (at + 1) * WIDTH))


@kernel(inline="always")
def _one_of_four(words: Any, at: int, is_low_2: Any, is_low_1: Any) -> Any:
    return where(is_low_2, _one_of_two(words, at, is_low_1), _one_of_two(words, at + 2, is_low_1))


@kernel(inline="always")
def _goes_right(sums: Any, at: int, corners: Any, words: Any, node: int) -> Any:
    """Test one node on the block of windows at `at`."""
    c0, c1, c2, c3 = corners[node, 0], corners[node, 1], corners[node, 2], corners[node, 3]
    a0, a1, a2 = _strips(sums, at + corners[node, 4], c0, c1, c2, c3)
    b0, b1, b2 = _strips(sums, at + corners[node, 5], c0, c1, c2, c3)
    m0, m1, m2 = _strips(sums, at + corners[node, 6], c0, c1, c2, c3)
    centre = m1 - b1

    # The code has a bit for each outer cell, clockwise from the top left, which is clear if the
    # cell is darker than the centre. It is never put together, since lanes can't index a table: the
    # four high bits choose among the node's sixteen words, and the four low bits mask out one bit.
    low_128, low_64, low_32 = b0 - a0 < centre, b1 - a1 < centre, b2 - a2 < centre
    low_16, first = m2 - b2 < centre, 16 * node
    word = where(
        low_128,
        where(
            low_64,
            _one_of_four(words, first, low_32, low_16),
            _one_of_four(words, first + 4, low_32, low_16),
        ),
        where(
            low_64,
            _one_of_four(words, first + 8, low_32, low_16),
            _one_of_four(words, first + 12, low_32, low_16),
        ),
    )
    d0, d1, d2 = _strips(sums, at + corners[node, 7], c0, c1, c2, c3)
    word = word & _half(sums, d2 - m2 < centre, 0x00FF) & _half(sums, d1 - m1 < centre, 0x0F0F)
    word = word & _half(sums, d0 - m0 < centre, 0x3333) & _half(sums, m0 - b0 < centre, 0x5555)
    return word == splat(sums.dtype.type(0))


@kernel(inline="always")
def _half(sums: Any, is_low: Any, low_bits: int) -> Any:
    """Return the half of a word's bits that one bit of the code leaves."""
    return where(is_low, splat(sums.dtype.type(low_bits)), splat(sums.dtype.type(~low_bits)))


@kernel
def _run_stage(
    sums: Any,
    corners: Any,
    words: Any,
    gains: Any,
    parents: Any,
    nodes: tuple[int, int],
    threshold: np.int32,
    blocks: Any,
    passed: Any,
) -> None:
    """Set `passed` to a bit for each window of each block that passes the stage of `nodes`."""
    zero = splat(np.int32(0))
    if parents is not None:
        reached = np.empty(2 * (nodes[1] - nodes[0]) * WIDTH, np.int32)
    for i in range(len(blocks)):
        score = zero
        for signed_node in range(*nodes):
            node = np.uint32(signed_node)  # Unsigned, to spare each lookup a test for -1.
            right = _goes_right(sums, blocks[i], corners, words, node)
            if parents is None:
                score = score + where(right, zero, splat(gains[node, 0]))
            else:
                here = splat(np.int32(-1))
                if parents[node] >= 0:
                    here = load(reached, (parents[node] - 2 * nodes[0]) * WIDTH)
                store(reached, 2 * (node - nodes[0]) * WIDTH, where(right, zero, here))
                store(reached, (2 * (node - nodes[0]) + 1) * WIDTH, where(right, here, zero))
                score = score + (here & where(right, splat(gains[node, 1]), splat(gains[node, 0])))
        passed[i] = to_bits(score < splat(threshold)) ^ _ALL


@kernel(inline="always")
def _skip_after_rejections(passed: Any, alive: Any) -> None:
    """Clear, along one row, the windows that OpenCV steps over.

    It skips the window after each that it tries and that fails the first stage: that is, after
    any run of failures of odd length. Adding a run's first bit to it carries just past its end.
    """
    first_is_skipped = 0
    for i in range(len(passed)):
        failed = (passed[i] ^ _ALL) & ~first_is_skipped
        follows_failure = failed << 1 | first_is_skipped
        carried = (failed & ~_EVEN_BITS & ~follows_failure) + failed
        alive[i] &= ~((_EVEN_BITS ^ carried << 1) & follows_failure)
        first_is_skipped = carried >> WIDTH


@kernel
def find_windows(
    image: NDArray[np.uint8],
    levels: NDArray[np.int64],
    grids: Any,
    codes: Any,
    gains: Any,
    parents: Any,
    stage_ends: Any,
    thresholds: Any,
) -> NDArray[np.int64]:
    """Return ``level, x, y`` for each window that passes, in its level's pixels."""
    found = [0 for _ in range(0)]
    room = 0
    for width, height, step, _, _ in levels:
        room = max(room, step * step * layout(width, height, step)[1])
    sums = np.empty(room, codes.dtype)
    words = np.empty(codes.size * WIDTH, codes.dtype)
    for i, word in enumerate(codes.flat):
        store(words, i * WIDTH, splat(word))
    corners = np.empty((len(grids), 8), np.int64)
    most = _BAND_BLOCKS + image.shape[1] // WIDTH + 1
    blocks, alive, passed = (
        np.empty(most, np.int64),
        np.empty(most, np.int64),
        np.empty(most, np.int64),
    )

    for level, (width, height, step, columns, rows) in enumerate(levels):
        if not (columns and rows):
            continue
        integrate(image, width, height, step, sums)
        stride, plane = layout(width, height, step)
        for node, (x, y, cell_width, cell_height) in enumerate(grids):
            for k in range(4):
                column, row = x + k * cell_width, y + k * cell_height
                corners[node, k] = (column & step - 1) * plane + (column >> step - 1)
                corners[node, 4 + k] = (row & step - 1) * step * plane + (row >> step - 1) * stride

        per_row = (columns + WIDTH - 1) // WIDTH
        band = max(1, _BAND_BLOCKS // per_row)
        for top in range(0, rows, band):
            count = 0
            for row in range(top, min(top + band, rows)):
                for column in range(0, columns, WIDTH):
                    blocks[count] = row * stride + column
                    alive[count] = _ALL >> max(0, column + WIDTH - columns)
                    count += 1

            for stage in range(len(stage_ends)):
                nodes = (stage_ends[stage - 1] if stage else 0, stage_ends[stage])
                _run_stage(
                    sums,
                    corners,
                    words,
                    gains,
                    parents,
                    nodes,
                    thresholds[stage],
                    blocks[:count],
                    passed,
                )
                for i in range(0, count if stage == 0 else 0, per_row):
                    _skip_after_rejections(passed[i : i + per_row], alive[i : i + per_row])
                kept = 0
                for i in range(
                    count
                ):  # Without a branch, which would be mispredicted half the time.
                    blocks[kept], alive[kept] = blocks[i], alive[i] & passed[i]
                    kept += alive[kept] != 0
                if not (count := kept):
                    break

            for i in range(count):
                for lane in range(WIDTH):
                    if alive[i] >> lane & 1:
                        found.append(level)
                        found.append((blocks[i] % stride + lane) * step)
                        found.append(blocks[i] // stride * step)
    return np.array(found).reshape(-1, 3)
