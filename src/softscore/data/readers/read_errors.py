"""Converts errors in decoding or decompressing a file to `SoftscoreError`."""

import codecs
import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from softscore.data.readers.cell_parsing import ParseOptions
from softscore.errors import Option, SoftscoreError, format_value


@contextmanager
def translate_read_errors(path: Path, parse_options: ParseOptions) -> Iterator[None]:
    """Convert errors in decoding or decompressing `path` to `SoftscoreError`."""
    encoding = parse_options.encoding
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise SoftscoreError(
            t"{Option('encoding')} is {format_value(encoding)}, which is not a known encoding. "
            t"Common ones are utf-8 and cp1252."
        ) from None
    try:
        yield
    except UnicodeError:
        raise SoftscoreError(
            f"{path.name} is not {encoding.upper()} text.",
            hint=t"Pass its encoding, such as {Option('encoding', 'cp1252')} (Windows) or "
            t"{Option('encoding', 'utf-16')}.",
        ) from None
    except (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error) as error:
        raise make_damaged_file_error(path, error) from None


def check_file_exists(path: Path) -> None:
    """Raise `SoftscoreError` unless `path` exists and is not a directory."""
    if not path.exists() or path.is_dir():
        raise SoftscoreError(f"There is no file {path}.")


def make_damaged_file_error(path: Path, cause: BaseException | str) -> SoftscoreError:
    """Create the error for an unreadable file at `path`, from the first line of `cause`."""
    reason = str(cause).strip().partition("\n")[0].rstrip(".")
    return SoftscoreError(f"{path.name} is damaged, or its suffix is wrong: {reason}.")
