"""Decoding one image as a viewer shows it: upright, on white where transparent, at full depth."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from glorot.errors import UserError

# Pillow identifies these, but they are documents, video or scientific containers.
NON_RASTER_FORMATS = {"BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF"}
# Image formats that need a Pillow plugin. Such a file is reported as unreadable, not skipped.
PLUGIN_SUFFIXES = {".heic", ".heif", ".avif", ".jxl", ".dcm", ".exr"}
LUMA_WEIGHTS = (0.299, 0.587, 0.114)  # ITU-R 601, as in Pillow
MAX_CHROMA_NOISE = 2  # lossy compression leaves this much color in a gray image


class ImageHeader(NamedTuple):
    """What is known of an image before its pixels are decoded."""

    size: tuple[int, int]  # width and height when upright
    is_gray: bool | None  # None if the format has no gray mode, so that the pixels decide
    is_high_depth: bool  # more than 8 bits per channel
    is_rotated_tiff: bool


@cache
def _list_image_suffixes() -> frozenset[str]:
    formats = Image.registered_extensions()
    readable = Image.OPEN.keys() - NON_RASTER_FORMATS
    return frozenset(PLUGIN_SUFFIXES | {each for each in formats if formats[each] in readable})


def is_image_file(path: Path) -> bool:
    return path.suffix.lower() in _list_image_suffixes()


@contextmanager
def _open_image(source: Path | Image.Image) -> Iterator[Image.Image]:
    try:
        if isinstance(source, Image.Image):
            yield source
        else:
            # Given a path, Pillow before 13.1 memory-maps a rotated TIFF with its sides swapped.
            with source.open("rb") as file, Image.open(file) as image:
                yield image
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise UserError(f"Can't read the image {source} ({error}). Fix or remove it.") from error


def read_header(path: Path) -> ImageHeader:
    with _open_image(path) as image:
        is_high_depth = _is_high_depth_gray(image) or _is_16_bit_color(image)
        is_rotated = image.getexif().get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
        # Pillow reports a TIFF's size after the rotation, and any other format's before it.
        is_tiff = image.format == "TIFF"
        width, height = image.size
        lacks_gray_mode = image.mode in ("P", "PA") or image.format == "WEBP"
        return ImageHeader(
            (height, width) if is_rotated and not is_tiff else (width, height),
            None if lacks_gray_mode else Image.getmodebase(image.mode) == "L",
            is_high_depth,
            is_rotated and is_tiff and width != height,
        )


def has_gray_pixels(path: Path) -> bool:
    with _open_image(path) as image:
        pixels = np.asarray(_composite_on_white(image).convert("RGB"))
    return bool(np.ptp(pixels, axis=2).max() <= MAX_CHROMA_NOISE)


def read_pixels(source: Path | Image.Image, shape: tuple[int, ...]) -> NDArray[Any]:
    """Return an image resized to `shape`, which is (height, width) or (height, width, 3).

    An image of 8 bits per channel gives uint8, and a deeper one float32 on its own scale.
    """
    size, is_gray = (shape[1], shape[0]), len(shape) == 2
    with _open_image(source) as image:
        if _is_high_depth_gray(image):
            planes = np.asarray(ImageOps.exif_transpose(image), np.float32)[:, :, None]
        elif _is_16_bit_color(image):
            planes = _read_16_bit_color(image)
        else:
            image.draft(None, (4 * max(size),) * 2)  # a large JPEG decodes faster at a small scale
            upright = _composite_on_white(ImageOps.exif_transpose(image))
            return np.asarray(upright.convert("L" if is_gray else "RGB").resize(size))
        if not np.isfinite(planes).all():
            raise ValueError("it has a NaN or infinite value")
    if is_gray and planes.shape[2] == 3:
        planes = planes @ np.array(LUMA_WEIGHTS, np.float32)[:, None]
    resized = np.dstack(
        [np.array(Image.fromarray(p).resize(size)) for p in planes.transpose(2, 0, 1)]
    )
    resized = resized.clip(planes.min(), planes.max())  # bicubic interpolation overshoots
    return resized[:, :, 0] if is_gray else np.broadcast_to(resized, shape)


def read_example_images(sources: Any, shape: tuple[int, ...], white_level: int) -> NDArray[Any]:
    """Return PIL images or image files, one or a sequence, as examples of `shape`."""
    if len(shape) < 2 or shape[2:] not in ((), (3,)):
        raise UserError(f"Expected numeric examples of shape {shape}, not images or paths.")
    sources = sources if isinstance(sources, list | tuple) else [sources]
    images = [read_pixels(_get_decodable_source(source), shape) for source in sources]
    factor = white_level / 255
    return np.array([image * factor if image.dtype == np.uint8 else image for image in images])


def _get_decodable_source(source: Any) -> Any:
    """Return a path where one gives the same image, since decoding modifies an unloaded image."""
    if isinstance(source, str | PathLike):
        return Path(source).expanduser()
    is_unloaded_file = getattr(source, "tile", None) and source.filename and source.tell() == 0
    return Path(source.filename) if is_unloaded_file else source.copy()


def _composite_on_white(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))


def _is_high_depth_gray(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _is_16_bit_color(image: Any) -> bool:
    """Return whether Pillow would keep only the high byte of each channel."""
    tags = getattr(image, "tag_v2", {})
    is_planar_tiff = tags.get(ExifTags.Base.PlanarConfiguration) == 2
    if is_planar_tiff and max(tags.get(ExifTags.Base.BitsPerSample, [8])) > 8:
        raise ValueError("16-bit color planes are unsupported; save the channels interleaved")
    for tile in getattr(image, "tile", [])[:1]:
        if tile.codec_name == "ppm":
            return bool(tile.args[-1] > 255)
        return bool(re.fullmatch(r"RGB[AX]?;16[BLN]|LA;16B", str(_get_raw_mode(tile))))
    return False


def _get_raw_mode(tile: Any) -> Any:
    return tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args


def _read_16_bit_color(image: Any) -> NDArray[np.float32]:
    """Decode a file twice, since Pillow has no 16-bit color mode: its high and its low bytes."""

    def decode_as(raw_mode: str) -> NDArray[np.float32]:
        with Image.open(image.fp) as copy:
            for index, tile in enumerate(copy.tile):
                if tile.codec_name == "ppm":
                    tile = tile._replace(codec_name="raw", args=raw_mode)
                arguments = (raw_mode, *tile.args[1:]) if isinstance(tile.args, tuple) else raw_mode
                copy.tile[index] = tile._replace(args=arguments)
            return np.asarray(ImageOps.exif_transpose(copy), np.float32)

    raw_mode = "RGB;16B" if image.format == "PPM" else _get_raw_mode(image.tile[0])
    if raw_mode == "LA;16B":  # four bytes per pixel, which RGBA passes through
        pairs = decode_as("RGBA")
        high, low = pairs[:, :, [0, 0, 0, 2]], pairs[:, :, [1, 1, 1, 3]]
    else:
        is_big_endian = raw_mode.endswith("B" if np.little_endian else ("B", "N"))
        high, low = decode_as(raw_mode), decode_as(raw_mode[:-1] + ("L" if is_big_endian else "B"))
    color, alpha = np.split(256 * high + low, [3], axis=2)
    opacity = alpha / 65535 if alpha.size else 1
    return np.asarray(color * opacity + 65535 * (1 - opacity), np.float32)
