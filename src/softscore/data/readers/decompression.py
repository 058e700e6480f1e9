"""Opens a plain, gzipped or zipped file as a stream, and limits how far it may expand."""

import gzip
import io
import zipfile
from collections.abc import Buffer
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from softscore.data.readers.limits import check_compression_ratio
from softscore.data.readers.read_errors import check_file_exists
from softscore.errors import SoftscoreError, format_values

_ZIP_ENCRYPTED_FLAG = 1
_READ_BYTES = 1 << 20


class _LimitedGzipStream(io.RawIOBase):
    """The decompressed content of `file`. The ratio is checked as it is read.

    The size in a gzip trailer is modulo 4 GiB and covers only the last member, so it is not used.
    """

    def __init__(self, file: IO[bytes], file_name: str) -> None:
        self._file = file
        self._file_name = file_name
        self._content = gzip.GzipFile(fileobj=file)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._content.seek(offset, whence)

    def readinto(self, buffer: Buffer) -> int:
        byte_count = self._content.readinto(memoryview(buffer)[:_READ_BYTES])
        check_compression_ratio(self._content.tell(), self._file.tell(), self._file_name)
        return byte_count

    def close(self) -> None:
        self._content.close()
        super().close()


def open_binary_stream(path: Path, exit_stack: ExitStack) -> tuple[IO[bytes], str]:
    """Open `path`, and decompress it if its suffix is `.zip` or `.gz`.

    Returns:
        The stream, which `exit_stack` closes, and the name of the decompressed file.
    """
    check_file_exists(path)
    suffix = path.suffix.lower()
    if suffix == ".zip":
        return _open_zip_member(path, exit_stack)
    if suffix == ".gz":
        content = _LimitedGzipStream(exit_stack.enter_context(path.open("rb")), path.name)
        return exit_stack.enter_context(io.BufferedReader(content, _READ_BYTES)), path.stem
    return exit_stack.enter_context(path.open("rb")), path.name


def _open_zip_member(path: Path, exit_stack: ExitStack) -> tuple[IO[bytes], str]:
    """Open the only file in an archive. Hidden files, such as those of macOS, do not count."""
    archive = exit_stack.enter_context(zipfile.ZipFile(path))
    members = [
        member
        for member in archive.namelist()
        if not member.endswith("/") and not Path(member).name.startswith(".")
    ]
    if len(members) != 1:
        raise SoftscoreError(
            f"{path.name} contains {len(members)} files ({format_values(members)}). "
            "Unzip it, and pass the files."
        )
    member_info = archive.getinfo(members[0])
    check_compression_ratio(member_info.file_size, path.stat().st_size, path.name)
    if member_info.flag_bits & _ZIP_ENCRYPTED_FLAG:
        raise SoftscoreError(f"{path.name} has a password. Unzip it first.")
    try:
        return exit_stack.enter_context(archive.open(members[0])), members[0]
    except NotImplementedError:
        raise SoftscoreError(
            f"{path.name} is compressed by a method that Python lacks, such as Deflate64. "
            "Unzip it first."
        ) from None
