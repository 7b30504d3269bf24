"""Open user-supplied files as text, with gzip decompression and a size limit. Encodings are never guessed."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, cast

from corpus.exceptions import BadInput, Location

MAX_FILE_BYTES = 2 * 10**9  # After decompression.
MAX_LINE_LENGTH = 32 * 2**20  # In characters.
BLOCK_SIZE = 2**18
GZIP_MAGIC = b"\x1f\x8b"
# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
ENCODINGS_BY_BOM = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
COMMON_ENCODINGS = {
    "cp1252": "Western European",
    "cp1250": "Central European",
    "cp1251": "Cyrillic",
    "cp1253": "Greek",
    "cp1254": "Turkish",
    "cp1255": "Hebrew",
    "cp1256": "Arabic",
    "cp1257": "Baltic",
    "cp1258": "Vietnamese",
    "cp874": "Thai",
    "cp932": "Japanese",
    "cp949": "Korean",
    "gb18030": "Simplified Chinese",
    "cp950": "Traditional Chinese",
    "mac-roman": "Western European, Mac",
    "latin-1": "Western European, ISO",
}


def check_file_size(file_name: str, byte_count: int) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise BadInput(
            f"the file holds more than the limit of {MAX_FILE_BYTES / 1e9:g} GB. Split it, or take a sample.",
            code="file_too_large",
            location=Location(file_name),
            limit=MAX_FILE_BYTES,
        )


@contextmanager
def open_decompressed(path: Path) -> Iterator[IO[bytes]]:
    """Open `path` in binary mode, and decompress it if it starts with the gzip magic number."""
    check_file_size(path.name, path.stat().st_size)
    with io.BufferedReader(io.FileIO(path), BLOCK_SIZE) as file:
        try:
            if file.peek(len(GZIP_MAGIC)).startswith(GZIP_MAGIC):
                yield cast(IO[bytes], gzip.GzipFile(fileobj=file))
            else:
                yield file
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise BadInput(
                f"this is a corrupt or incomplete gzip file ({error}).",
                code="invalid_gzip",
                location=Location(path.name),
            ) from None


def validate_encoding(encoding: str) -> str:
    try:
        "a".encode(encoding)  # Unlike `codecs.lookup`, this rejects binary codecs such as zlib.
    except LookupError, ValueError:
        message = f"{encoding!r} is not a text encoding. Examples are cp1252, cp1251 and shift-jis."
        raise BadInput(message, code="invalid_encoding", encoding=encoding) from None
    return encoding


class TextFile:
    """A text file that is known to decode. `encoding` applies unless it is valid UTF-8 or has a byte order mark.

    One `encoding` therefore serves a command whose files were not all saved by the same program.
    """

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path = path
        with open_decompressed(path) as file:
            start = file.read(4)
        candidates = [name for bom, name in ENCODINGS_BY_BOM.items() if start.startswith(bom)][:1]
        candidates = candidates or ["utf-8", *([validate_encoding(encoding)] if encoding else [])]
        for candidate in candidates:
            self.encoding = candidate
            if self._count_lines():
                return
        raise BadInput(
            f"the file's encoding is not {' or '.join(candidates)}. Save it as UTF-8, or name its encoding, as in "
            "`--encoding cp1252` (Western European), `--encoding cp1250` (Central European) or `--encoding cp1251` "
            "(Cyrillic). A meta file or API request takes `encoding`.",
            code="unknown_encoding",
            location=Location(path.name, "line", self.line_count + 1),
        )

    def _count_lines(self) -> bool:
        """Set `line_count` to the number of lines that decode, and return whether all do."""
        decoder = codecs.getincrementaldecoder(self.encoding)()
        self.line_count = byte_count = 0
        with open_decompressed(self.path) as file:
            try:
                while block := file.read(BLOCK_SIZE):
                    text = decoder.decode(block)
                    if not byte_count and text.count("\0") > len(text) / 4:  # UTF-16 without a byte order mark.
                        return False
                    byte_count += len(block)
                    check_file_size(self.path.name, byte_count)
                    self.line_count += block.count(b"\n")
                decoder.decode(b"", final=True)
            except UnicodeError as error:
                self.line_count += block.count(b"\n", 0, getattr(error, "start", 0))
                return False
        return True

    @contextmanager
    def open(self, newline: str | None = None) -> Iterator[io.TextIOWrapper]:
        with open_decompressed(self.path) as file:
            stream = io.TextIOWrapper(file, self.encoding, newline=newline)
            stream._CHUNK_SIZE = BLOCK_SIZE // 4  # type: ignore[attr-defined]
            yield stream


def read_text(path: Path | str, encoding: str | None = None) -> str:
    """Read a whole file, with universal newlines."""
    with TextFile(Path(path), encoding).open() as file:
        return file.read()


def iter_lines(stream: IO[str], file_name: str) -> Iterator[str]:
    """Yield the lines of `stream`, without reading more than `MAX_LINE_LENGTH` characters of any."""
    for line_number, line in enumerate(iter(partial(stream.readline, MAX_LINE_LENGTH), ""), 1):
        if len(line) == MAX_LINE_LENGTH:
            raise BadInput(
                f"this line is longer than the limit of {MAX_LINE_LENGTH:,} characters.",
                code="line_too_long",
                location=Location(file_name, "line", line_number),
                limit=MAX_LINE_LENGTH,
            )
        yield line
