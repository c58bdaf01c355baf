"""Locations of the YAML configs, the download cache and users' modules."""

import os
import sys
from functools import cache
from pathlib import Path

import platformdirs

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
# A wheel has conf/ inside the package; a checkout has it at the repository root.
CHECKOUT_DIRECTORY = None if (PACKAGE_DIRECTORY / "conf").is_dir() else PACKAGE_DIRECTORY.parents[1]
CONFIG_DIRECTORY = (CHECKOUT_DIRECTORY or PACKAGE_DIRECTORY) / "conf"
DOWNLOAD_DIRECTORY = (CHECKOUT_DIRECTORY or platformdirs.user_cache_path("glorot")) / "data"


@cache
def list_bundled_names(group: str) -> tuple[str, ...]:
    """Return the options of a config group in conf/, sorted."""
    return tuple(sorted(path.stem for path in (CONFIG_DIRECTORY / group).glob("*.yaml")))


def add_import_directory(directory: os.PathLike[str] | str) -> None:
    """Let a `_target_` name a module in `directory`. Installed packages take precedence."""
    if str(directory) not in sys.path:
        sys.path.append(str(directory))
