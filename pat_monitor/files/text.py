"""Bytes to text."""

import io
from typing import IO

from charset_normalizer import from_bytes

from pat_monitor.errors import InputError

# A table has too few letters to tell one code page from another, so these are preferred in this
# order, and others have to be named.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_CHUNK = 1 << 20


def decode_text(data: bytes, source: object) -> str:
    """Return the text of a file saved as UTF-8, UTF-16 or Windows-1252, without a byte-order mark."""
    return data.decode(_encoding(data, source)).removeprefix("\ufeff")


def open_text(file: IO[bytes], source: object, encoding: str | None) -> IO[str]:
    """Read a seekable file as text, with any line end turned into a newline."""
    if encoding is None:
        chunks = iter(lambda: file.read(_CHUNK) + file.readline(_CHUNK), b"")
        sample = next((chunk for chunk in chunks if not chunk.isascii()), b"")
        encoding = _encoding(sample.removesuffix(b"\n") if len(sample) % 2 else sample, source)
        file.seek(0)
    try:
        text = io.TextIOWrapper(file, encoding)
    except LookupError:
        raise InputError(f"{encoding!r} is not a text encoding. Name one such as cp1251.") from None
    text._CHUNK_SIZE = 1 << 18  # type: ignore[attr-defined]  # the default is shorter than one spectrum
    return text


def _encoding(data: bytes, source: object) -> str:
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
    if not matches:
        raise InputError(f"{source} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return min((match.encoding for match in matches), key=_ENCODINGS.index)
