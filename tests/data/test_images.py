"""Directories and .zip files of images."""

import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from data_helpers import IMAGES, assert_same_inputs, load_path
from PIL import ExifTags, Image

import glorot
from glorot.data.formats.pixels import read_pixels


def save_image(path, image, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)


def save_images(directories, suffix="png", convert=lambda pixels: pixels, **options):
    for offset, directory in enumerate(directories):
        for index in range(offset, 200, 25):
            save_image(f"images/{directory}/{index}.{suffix}", convert(IMAGES[index]), **options)


def create_rotation_tag():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return exif


def test_images_are_read_as_a_viewer_shows_them():
    upright = Image.fromarray(np.repeat([[0, 255]], 16, axis=1).repeat(32, axis=0).astype(np.uint8))
    transparent = Image.merge("LA", [Image.new("L", (32, 32)), upright.point(lambda v: 255 - v)])
    for split in ("Train", "val", "test"):
        root = Path("images", split, "half")
        save_image(root / "a.png", upright.resize((80, 50), Image.Resampling.NEAREST).convert("P"))
        save_image(root / "b.JPG", upright.rotate(90).convert("CMYK"), exif=create_rotation_tag())
        save_image(root / "c.png", np.array(upright).astype(np.uint16) * 257)
        save_image(root / "nested/d.png", transparent)
        for name in (".DS_Store", "._a.png", "Thumbs.db"):
            (root / name).write_text("metadata")
    save_image("images/Train/=other/a.bmp", upright)
    dataset = load_path("images", grey=True)
    assert (
        dataset.encoding.classes == ("=other", "half") and "skipped 3 files" in dataset.description
    )
    inputs = dataset.encoding.encode_inputs(dataset.test.images)
    assert len(inputs) == 4 and abs(inputs - np.ravel(upright) / 255).mean(axis=1).max() < 0.02
    assert (
        dataset.encoding.encode_inputs(["images/test/half/a.png", transparent]) == inputs[::3]
    ).all()
    assert load_path("images", size=5).encoding.shape == (5, 5, 3)

    Path("images/test/half/cut.png").write_bytes(Path("images/test/half/c.png").read_bytes()[:60])
    with pytest.raises(glorot.UserError, match=r"cut\.png"):
        load_path("images")


@pytest.mark.parametrize("suffix", ["png", "tif", "gif", "webp", "tga"])
def test_gray_image_keeps_its_size_and_one_channel(suffix):
    is_rotated = suffix in ("png", "tif")
    options = {"exif": create_rotation_tag()} if is_rotated else {"lossless": True}
    save_images("ab", suffix, lambda pixels: np.rot90(pixels[:3], is_rotated), **options)
    dataset = load_path("images")
    assert dataset.encoding.shape == (3, 4)
    assert set(map(bytes, dataset.test.images)) <= set(map(bytes, IMAGES[:, :3]))


def test_palette_image_with_color_has_three_channels():
    save_images("ab", "gif", lambda pixels: np.dstack([pixels, pixels.T, pixels]))
    assert load_path("images").encoding.shape == (4, 4, 3)


@pytest.mark.parametrize(
    ("suffix", "factor", "dtype"),
    [
        ("png", 1, "u2"),
        ("png", 4, "u2"),
        ("tif", 16, ">u2"),
        ("pgm", 257, "u2"),
        ("tif", 0.5, "f4"),
    ],
)
def test_high_depth_images_keep_full_precision(suffix, factor, dtype):
    save_images("ab", suffix, lambda pixels: (pixels * float(factor)).astype(dtype))
    dataset = load_path("images")
    assert set(map(bytes, (dataset.test.images / factor).astype("u1"))) <= set(map(bytes, IMAGES))
    assert 0.4 < dataset.encoding.encode_inputs(IMAGES * float(factor)).max() < 1.1


@pytest.mark.parametrize("name", ["a.png", "a.ppm"])
def test_16_bit_color_keeps_full_precision(name):
    def pack_chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    pixels = np.random.default_rng(0).integers(0, 4096, (3, 5, 3)).astype(">u2")
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", 5, 3, 16, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels)),
        b"IEND",
    ]
    Path("a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(pack_chunk, chunks)))
    Path("a.ppm").write_bytes(b"P6 5 3 65535\n" + pixels.tobytes())
    assert (read_pixels(Path(name), (3, 5, 3)) == pixels).all()


@pytest.mark.parametrize(
    "directories",
    [
        ["seg_train/a", "seg_train/b", "seg_test/a"],
        ["trainingSet/a", "trainingSet/b", "testSet/a"],
        ["data/TRAINDATA/a", "data/TRAINDATA/b", "data/test2017/a"],
        ["a/train", "b/train", "a/test"],
    ],
)
def test_split_directories_are_recognized(directories):
    save_images(directories)
    dataset = load_path("images")
    assert dataset.encoding.classes == ("a", "b") and dataset.test.labels.tolist() == [0] * 8


def test_class_can_be_named_train():
    save_images(["car", "train"])
    assert load_path("images").encoding.classes == ("car", "train")


@pytest.mark.parametrize(
    ("directories", "message"),
    [
        (["train", "test"], "has no class directories"),
        (["train/a", "train/b", "test"], "test has no class directories"),
        (["train/a", "val/a", "validation/a"], "Move .*validation"),
        (["train/a", "train/b", "extra/a"], "Move .*extra"),
        (["val/a", "test/a"], "no train directory"),
        (["learn/a", "learn/b", "holdout/a", "holdout/b"], "If they are splits"),
        (["train/a", "train/b", "test/A", "test/B"], "test split .* has the labels A, B"),
        (["."], "no class directories"),
    ],
)
def test_invalid_layout_is_rejected(directories, message):
    save_images(directories)
    with pytest.raises(glorot.UserError, match=message):
        load_path("images")


def test_symbolic_links_and_zip_files_give_same_result():
    save_images(["0/more", "0", "1"])
    expected = load_path("images")
    shutil.make_archive("archive", "zip", base_dir="images")
    assert_same_inputs(load_path("archive.zip"), expected)
    assert expected.encoding.decode_labels([1]).tolist() == [1]

    shutil.move("images/0/more", "store")
    Path("images/0/more").symlink_to(Path("store").resolve())
    Path("images/1/cycle").symlink_to("..")
    assert_same_inputs(load_path("images"), expected)


def test_error_in_zip_file_names_the_member():
    save_images("ab")
    Path("images/a/corrupt.png").write_text("corrupt")
    shutil.make_archive("archive", "zip", base_dir="images")
    with pytest.raises(glorot.UserError, match=r"archive\.zip/images/a/corrupt\.png"):
        load_path("archive.zip")
