"""Shapeset-3×2: one or two triangles, parallelograms or ellipses on a plain background.

docs/data.md defines the distribution. Each example has its own counter-based random state,
so example i is a pure function of (seed, split, i) and a stream supports random access.
"""

import math

import numpy as np
from numpy.typing import NDArray

from glorot.config.dataset import SHAPESET_SIZES
from glorot.data.examples import Examples
from glorot.errors import UserError, build_unknown_name_error
from glorot.utils.jit import compile_entry_point, compile_kernel

STREAM_SPLITS = ("train", "valid", "test", "unlabelled")
SHAPES = ("triangle", "parallelogram", "ellipse")
VERTEX_COUNTS = (3, 4, 20)
PAIR_LABELS = np.array([[6, 3, 5], [3, 7, 4], [5, 4, 8]])
CLASSES = ("T", "P", "E", "T+P", "P+E", "T+E", "T+T", "P+P", "E+E")
MAX_ATTEMPT_COUNT = 50
DARK_LEVEL_COUNT, MIN_LIGHT_LEVEL = 115, 140  # dark is 0..114, light is 140..255

# Regular polygons on a circle of diameter 1, as points x + iy.
_k, _n = np.arange(max(VERTEX_COUNTS)), np.array(VERTEX_COUNTS)[:, None]
POLYGONS = 0.5 * np.exp(2j * np.pi * (_k / _n + 1 / (2 * _n) + 1 / 4))

u64 = np.uint64
State = NDArray[np.uint64]
Points = NDArray[np.complex128]


def shapeset(
    count: int, seed: int = 0, split: str = "train", start: int = 0, size: int = 32
) -> Examples:
    """Generate consecutive examples of a Shapeset-3×2 stream.

    Args:
        count: The number of examples.
        seed: Selects the stream. The validation and test streams are the same for every seed.
        split: "train", "valid", "test" or "unlabelled".
        start: The index of the first example.
        size: The image side in pixels, from 12 to 256.

    Returns:
        uint8 images of shape (count, size, size), indexed [x, y], and int64 labels from 0 to 8.

    Raises:
        UserError: An argument is out of range.
    """
    if split not in STREAM_SPLITS:
        raise build_unknown_name_error("split", split, STREAM_SPLITS)
    if size not in SHAPESET_SIZES:
        raise UserError(
            f"size={size}: expected {SHAPESET_SIZES[0]} to {SHAPESET_SIZES[-1]} pixels."
        )
    for name, value in (("count", count), ("seed", seed), ("start", start)):
        if not 0 <= value < 2**56 or value % 1:
            raise UserError(f"{name}={value}: expected a non-negative integer.")
    images, labels = np.empty((int(count), size, size), np.uint8), np.empty(int(count), np.int64)
    stream = (0 if split in ("valid", "test") else int(seed)) * len(
        STREAM_SPLITS
    ) + STREAM_SPLITS.index(split)
    scratch = (
        np.empty(1, u64),
        np.empty((2, max(VERTEX_COUNTS)), complex),
        np.empty((2, size), np.int64),
    )
    _render_images(images, labels, stream, int(start), *scratch)
    return Examples(images, labels)


@compile_kernel
def _mix_bits(z: u64) -> u64:
    """Apply splitmix64's output function."""
    z = (z ^ (z >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> u64(27))) * u64(0x94D049BB133111EB)
    return z ^ (z >> u64(31))


@compile_kernel
def _draw_uniform(state: State, low: float, high: float) -> float:
    state[0] += u64(0x9E3779B97F4A7C15)
    return low + (high - low) * float(np.int64(_mix_bits(state[0]) >> u64(11))) * 2.0**-53


@compile_kernel
def _draw_index(state: State, choice_count: int) -> int:
    return int(_draw_uniform(state, 0.0, float(choice_count)))


@compile_kernel
def _draw_gray_level(state: State, is_light: bool) -> int:
    return (
        MIN_LIGHT_LEVEL + _draw_index(state, 256 - MIN_LIGHT_LEVEL)
        if is_light
        else _draw_index(state, DARK_LEVEL_COUNT)
    )


@compile_kernel
def _draw_rotation(state: State, limit: float) -> complex:
    angle = _draw_uniform(state, -limit, limit)
    return complex(math.cos(angle), math.sin(angle))


@compile_kernel
def _draw_polygon(
    points: Points, shape: int, alpha: complex, theta: complex, size: int, state: State
) -> tuple[complex, float]:
    """Rotate, scale, rotate and translate a polygon. Return its center and 8 times its area."""
    a, b = (
        _draw_uniform(state, 0.2 * size, 0.8 * size),
        _draw_uniform(state, 0.2 * size, 0.8 * size),
    )
    a, b = max(a, b), min(a, b)
    left = right = low = high = 0.0
    for k in range(len(points)):
        rotated = POLYGONS[shape, k] * alpha
        points[k] = point = complex(a * rotated.real, b * rotated.imag) * theta
        left, right = min(left, point.real), max(right, point.real)
        low, high = min(low, point.imag), max(high, point.imag)
    x = _draw_uniform(state, 1 - left, size - 1 - right)
    center = complex(x, _draw_uniform(state, 1 - low, size - 1 - high))
    for k in range(len(points)):
        points[k] += center
    return center, a * b * len(points) * math.sin(2 * math.pi / len(points))


@compile_kernel
def _compute_extent(points: Points, origin: complex, direction: complex) -> float:
    """Return the largest projection of `points - origin` onto `direction`, not normalized."""
    extent = -math.inf
    for point in points:
        extent = max(extent, ((point - origin) * direction.conjugate()).real)
    return extent


@compile_kernel
def _is_occluded(
    first: Points, c1: complex, second: Points, c2: complex, area_ratio: float
) -> bool:
    """Estimate whether the second shape would cover more than half of the first."""
    c1 = complex(int(c1.real), int(c1.imag))
    d = math.sqrt(((c2 - c1) * (c2 - c1).conjugate()).real)
    p = (_compute_extent(first, c1, c2 - c1) + _compute_extent(second, c2, c1 - c2)) / d
    return bool(p >= d and area_ratio * (1 - np.exp2(-(p - d) / d)) > 0.5)


@compile_kernel
def _fill_polygon(
    image: NDArray[np.uint8], points: Points, level: int, spans: NDArray[np.int64]
) -> None:
    """Fill a convex polygon by scan lines, each of which crosses its boundary exactly twice."""
    lowest, highest = len(image), 0
    for point in points:
        lowest, highest = min(lowest, int(point.imag)), max(highest, int(point.imag))
    for y in range(lowest, highest + 1):
        spans[0, y], spans[1, y] = len(image), 0
    for k in range(len(points)):
        start, end = points[k - 1], points[k]
        if start.imag > end.imag:
            start, end = end, start
        x1, y1, x2, y2 = int(start.real), int(start.imag), int(end.real), int(end.imag)
        for y in range(y1, y2 + (y1 < y2 == highest)):
            x = x1 + int((y - y1) * (x2 - x1) / (y2 - y1))
            spans[0, y], spans[1, y] = min(spans[0, y], x), max(spans[1, y], x)
    for y in range(lowest, highest + 1):
        for x in range(spans[0, y], spans[1, y] + 1):
            image[u64(x), u64(y)] = level  # unsigned: no check for a negative index


@compile_kernel
def _render_image(
    image: NDArray[np.uint8], state: State, vertex_buffer: Points, spans: NDArray[np.int64]
) -> int:
    """Render one image and return its label."""
    size, is_light = len(image), _draw_index(state, 2) == 1
    image[:] = _draw_gray_level(state, not is_light)

    shape = _draw_index(state, len(SHAPES))
    first = vertex_buffer[0, : VERTEX_COUNTS[shape]]
    alpha, theta = _draw_rotation(state, math.pi / len(first)), _draw_rotation(state, math.pi)
    center, area = _draw_polygon(first, shape, alpha, theta, size, state)
    _fill_polygon(image, first, _draw_gray_level(state, is_light), spans)
    if _draw_index(state, 2) == 0:
        return shape

    second_shape = _draw_index(state, len(SHAPES))
    second = vertex_buffer[1, : VERTEX_COUNTS[second_shape]]
    alpha, theta = _draw_rotation(state, math.pi / len(second)), _draw_rotation(state, math.pi)
    for _ in range(MAX_ATTEMPT_COUNT):
        second_center, second_area = _draw_polygon(second, second_shape, alpha, theta, size, state)
        if not _is_occluded(first, center, second, second_center, second_area / area):
            _fill_polygon(image, second, _draw_gray_level(state, is_light), spans)
            return int(PAIR_LABELS[shape, second_shape])
    return shape


@compile_entry_point
def _render_images(
    images: NDArray[np.uint8],
    labels: NDArray[np.int64],
    stream: int,
    start: int,
    state: State,
    vertex_buffer: Points,
    spans: NDArray[np.int64],
) -> None:
    for i in range(len(labels)):
        state[0] = _mix_bits(_mix_bits(u64(stream + 1)) + u64(start + i))
        labels[i] = _render_image(images[i], state, vertex_buffer, spans)
