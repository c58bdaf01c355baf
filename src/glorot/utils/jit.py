"""numba compilation options and the on-disk kernel cache."""

import atexit
import hashlib
import logging
import os
import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs

logger = logging.getLogger(__name__)
Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so reference counting (_nrt) would only add contention between threads
# that share an array. The NumPy error model lets loops with a division vectorize.
JIT_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def compile_kernel(function: Function, **options: bool) -> Function:
    """Compile a function that only other compiled functions call."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **JIT_OPTIONS | options)(function))


def compile_entry_point(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk together with its callees."""
    directory = _get_cache_directory(Path(function.__code__.co_filename).parent)
    previous_directory, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(directory)
    try:
        compiled = numba.njit(cache=True, **JIT_OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = previous_directory
    return cast(Function, compiled)


@cache
def _get_cache_directory(package: Path) -> Path:
    # numba invalidates its cache only when the entry point's own file changes. Keying the
    # directory on every file of the package keeps an edited callee from running stale code.
    sources = [Path(__file__), *sorted(package.glob("*.py"))]
    key = hashlib.sha256(b"".join(source.read_bytes() for source in sources))
    key.update(f"{package} {os.environ.get('GLOROT_LANES')}".encode())
    root = Path(numba.config.CACHE_DIR or platformdirs.user_cache_path("glorot") / "kernels")
    directory = root / key.hexdigest()[:16]
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError:  # a read-only home directory
        directory = Path(tempfile.mkdtemp(prefix="glorot-kernels-"))
        atexit.register(shutil.rmtree, directory, ignore_errors=True)
    if not any(directory.rglob("*.nbc")):
        logger.info(f"Compiling the {package.name} kernels for this processor (first run only).")
    return directory
