"""The limits on zip containers: .zip and .xlsx files."""

import zipfile
import zlib
from pathlib import Path

from glorot.errors import UserError

MAX_UNPACKED_BYTE_COUNT = 4 * 10**9
MAX_MEMBER_COUNT = 1_000_000
# zipfile raises RuntimeError for encryption and for unsupported compression methods.
ARCHIVE_ERRORS = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)


def check_archive_size(
    archive: zipfile.ZipFile, path: Path, max_byte_count: int = MAX_UNPACKED_BYTE_COUNT
) -> None:
    """Reject an archive by its declared sizes, past which zipfile never decompresses."""
    members = archive.infolist()
    byte_count = sum(member.file_size for member in members)
    if byte_count > max_byte_count or len(members) > MAX_MEMBER_COUNT:
        raise UserError(
            f"{path} unpacks to {byte_count / 1e9:,.1f} GB in {len(members):,} files. The limits "
            f"are {max_byte_count / 1e9:g} GB and {MAX_MEMBER_COUNT:,} files."
        )
