"""Downloading a file from the first mirror that has an intact copy."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from glorot.errors import UserError
from glorot.utils.files import lock_directory

logger = logging.getLogger(__name__)
TIMEOUT_SECONDS = 30


def download_file(
    path: Path, mirrors: Sequence[str], is_intact: Callable[[Path], bool], hint: str
) -> None:
    """Ensure that `path` is intact, downloading it if it is missing or corrupt.

    Args:
        path: The destination. Its name is appended to each mirror.
        mirrors: Base URLs, tried in order.
        is_intact: Verifies a file's checksum.
        hint: The end of the error message.

    Raises:
        UserError: No mirror has an intact copy.
    """
    if is_intact(path):
        return
    import pooch

    with lock_directory(path.parent):
        if is_intact(path):  # another process downloaded it meanwhile
            return
        partial_path, failures = path.with_name(f"{path.name}.partial"), []
        for url in (mirror + path.name for mirror in mirrors):
            logger.info(f"Downloading {url}")
            try:
                pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)(url, str(partial_path), None)
                if is_intact(partial_path):
                    partial_path.replace(path)
                    return
                failures.append(f"  {url}: wrong checksum")
            except OSError as error:
                failures.append(f"  {url}: {error}")
            finally:
                partial_path.unlink(missing_ok=True)
    raise UserError("\n".join([f"Could not download {path.name}:", *failures, hint]))
