"""MNIST, Fashion-MNIST and CIFAR-10, with small files in their formats."""

import gzip
import hashlib
import http.server
import shutil
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from data_helpers import IMAGES, compose_dataset_config, load_path

import glorot
from glorot.data.formats.binary import CIFAR_BATCHES
from glorot.data.published import CIFAR_ARCHIVE, IDX_FILES, PUBLISHED_SETS, PublishedSet
from glorot.data.sources import load_dataset
from glorot.utils import paths


def encode_idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


def build_idx_files(class_count):
    labels = (np.arange(200) % class_count).astype(np.uint8)
    arrays = IMAGES[:120], labels[:120], IMAGES[120:], labels[120:]
    return dict(zip(IDX_FILES, map(encode_idx, arrays), strict=True))


def write_idx_files(directory, class_count):
    Path(directory).mkdir(parents=True, exist_ok=True)
    for name, data in build_idx_files(class_count).items():
        Path(directory, name.removesuffix(".gz").replace("-idx", ".idx")).write_bytes(data)


MNIST_FILES = build_idx_files(3)


@pytest.fixture
def set_mirrors(monkeypatch):
    """Return a function that points MNIST at loopback mirrors, and returns the request log."""
    requests = []

    class MirrorHandler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            _, behavior, name = self.path.split("/")
            body = (
                b"<html>Sign in</html>" if behavior == "html" else gzip.compress(MNIST_FILES[name])
            )
            self.send_response(int(behavior) if behavior.isdigit() else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if behavior == "truncated" else body)

    def set_behaviors(*behaviors):
        urls = [f"http://127.0.0.1:{server.server_port}/{behavior}/" for behavior in behaviors]
        checksums = {name: hashlib.md5(data).hexdigest() for name, data in MNIST_FILES.items()}
        monkeypatch.setitem(PUBLISHED_SETS, "mnist", PublishedSet(urls, [checksums]))
        return requests

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), MirrorHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield set_behaviors
        server.shutdown()


def test_concurrent_jobs_download_once_and_skip_bad_mirrors(set_mirrors):
    requests = set_mirrors("403", "503", "html", "truncated", "intact")
    with ThreadPoolExecutor(2) as pool:
        dataset, _ = pool.map(load_dataset, [compose_dataset_config(None, "mnist").dataset] * 2)
    assert sum("intact" in request for request in requests) == 4
    assert (dataset.valid.images == IMAGES[100:120]).all()
    assert (dataset.test.labels == np.arange(120, 200) % 3).all()

    (paths.DOWNLOAD_DIRECTORY / "mnist" / IDX_FILES[0]).write_text("corrupt")
    assert (load_path(None, "mnist").valid.images == IMAGES[100:120]).all()


def test_failed_download_leaves_no_file_and_names_the_directory(set_mirrors):
    set_mirrors("html", "truncated")
    with pytest.raises(glorot.UserError, match=r"downloads/mnist manually"):
        load_path(None, "mnist")
    assert not list(paths.DOWNLOAD_DIRECTORY.rglob("*ubyte*"))


def test_local_copy_has_same_hash_only_if_verified(set_mirrors):
    requests = set_mirrors("intact")
    expected = compose_dataset_config(None, "mnist").compute_hash()
    write_idx_files("copy/raw", 3)
    write_idx_files("modified", 4)
    assert compose_dataset_config("copy", "mnist").compute_hash() == expected
    assert compose_dataset_config("modified", "mnist").compute_hash() != expected
    assert "not verified" in load_path("modified", "mnist").description
    assert "not verified" not in load_path("copy", "mnist").description and not requests


def test_each_set_is_found_in_a_shared_root(set_mirrors):
    set_mirrors()
    for directory, class_count in [("FashionMNIST", 4), ("KMNIST", 5), ("MNIST", 3)]:
        write_idx_files(f"root/{directory}/raw", class_count)
    assert len(load_path("root", "fashion_mnist").encoding.classes) == 4
    assert len(load_path("root", "mnist").encoding.classes) == 3
    with pytest.raises(glorot.UserError, match="is mnist, not fashion_mnist"):
        load_path("root/MNIST", "fashion_mnist")
    Path("root/FashionMNIST").rename("root/a")
    Path("root/MNIST").rename("root/z")
    assert len(load_path("root", "mnist").encoding.classes) == 3
    with pytest.raises(glorot.UserError, match="different copies"):
        load_path("root", "fashion_mnist")


def test_cifar_is_read_packed_or_unpacked_and_verified_per_file(monkeypatch):
    records = np.random.default_rng(0).integers(0, 256, (6, 4, 3073), np.uint8)
    records[..., 0] = [0, 1, 0, 9]
    Path("batches").mkdir()
    checksums = {}
    for name, batch in zip(CIFAR_BATCHES, records, strict=True):
        batch.tofile(f"batches/{name}")
        checksums[name] = hashlib.sha1(batch.tobytes()).hexdigest()
    with tarfile.open(CIFAR_ARCHIVE, "w:gz") as archive:
        archive.add("batches")
    for path in (CIFAR_ARCHIVE, "batches"):
        dataset = load_path(path, "cifar10")
        assert dataset.encoding.size == 3072 and dataset.valid.labels.tolist() == [0, 1, 0, 2]
        # Row 2, column 5 of the green plane.
        assert dataset.valid.images[3, 2, 5, 1] == records[4, 3, 1 + 1024 + 2 * 32 + 5]
        assert "not verified" in dataset.description

    cifar = PUBLISHED_SETS["cifar10"]
    assert list(cifar.distributions[1]) == CIFAR_BATCHES
    distributions = [cifar.distributions[0], checksums]
    offline = replace(cifar, mirrors=[], distributions=distributions)
    monkeypatch.setitem(PUBLISHED_SETS, "cifar10", offline)
    assert "not verified" not in load_path("batches", "cifar10").description

    directory = shutil.copytree("batches", paths.DOWNLOAD_DIRECTORY / "cifar10")
    assert load_path(None, "cifar10").valid.labels.tolist() == [0, 1, 0, 2]
    records[1].tofile(directory / CIFAR_BATCHES[0])
    with pytest.raises(glorot.UserError, match=f"Could not download {CIFAR_ARCHIVE}"):
        load_path(None, "cifar10")
