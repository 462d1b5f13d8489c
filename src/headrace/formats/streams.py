"""Streams a file's bytes: decompressed, as UTF-8, and in chunks of whole lines."""

import codecs
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from headrace.formats.limits import check_expansion, check_record_size
from headrace.model.errors import DataError
from headrace.model.format_options import FormatOptions, split_name
from headrace.rows.arrays import count_byte

CHUNK_BYTES = 4 << 20
DAMAGED_FIX = "It may be damaged or cut short: fetch it again, or correct its extension or format=."


@dataclass(frozen=True)
class SourceFile:
    name: str
    """Names the file in messages and `_file`. Its extension gives the format and the compression."""
    path: Path
    on_bad_line: Callable[[int, bytes, DataError], None] | None = None
    """If given, is called for each line that cannot be parsed, and the line is left out."""
    partition: Mapping[str, str | None] = field(default_factory=dict)
    """Holds the values that its folders give to columns."""


def byte_chunks(file: SourceFile) -> Iterator[bytes]:
    if compression := split_name(file.name)[1]:
        yield from _unpacked(file, compression)
        return
    with file.path.open("rb", buffering=0) as stream:
        # Asking for a whole chunk of each of many small files costs more than reading them.
        size = 1 << 16
        while chunk := stream.read(size):
            yield chunk
            size = CHUNK_BYTES if len(chunk) == size else size


def _unpacked(file: SourceFile, compression: str) -> Iterator[bytes]:
    import lzma
    import zipfile
    import zlib

    unpacked = 0
    try:
        with file.path.open("rb") as raw, ExitStack() as stack:
            if compression == "zip":
                stream = _only_member(stack.enter_context(zipfile.ZipFile(raw)), file.name)
            else:
                stream = lzma.open(raw) if compression == "xz" else pa.CompressedInputStream(raw, compression)  # noqa: SIM115
            stack.enter_context(stream)
            while chunk := stream.read(CHUNK_BYTES):
                unpacked += len(chunk)
                check_expansion(raw.tell(), unpacked, file.name)
                yield chunk
    except (OSError, EOFError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"{file.name}: it does not unpack as {compression} ({error}).", DAMAGED_FIX) from None


def _only_member(archive: Any, name: str) -> Any:
    members = [m for m in archive.namelist() if not m.endswith("/") and not m.startswith("__MACOSX/")]
    if len(members) != 1:
        raise DataError(f"{name}: it holds {len(members)} files, not one.", "Unpack it, and read its files.")
    return archive.open(members[0])


def whole_file(file: SourceFile, folder: Path) -> Path:
    """Return the decompressed file, for formats that are not read from front to back."""
    if not split_name(file.name)[1]:
        return file.path
    with (path := folder / "unpacked").open("wb") as copy:
        copy.writelines(byte_chunks(file))
    return path


def decoded(chunks: Iterable[bytes], encoding: str, name: str) -> Iterator[str]:
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    try:
        for chunk in chunks:
            text = decoder.decode(chunk)
            line += text.count("\n")
            yield text
        yield decoder.decode(b"", final=True)
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += count_lines(error.object[: error.start].decode(encoding, "replace").encode())
        raise wrong_encoding(f"{name} line {line}", encoding) from None


def wrong_encoding(where: str, encoding: str) -> DataError:
    return DataError(
        f"{where}: the text is not {encoding.upper()}.",
        'Set encoding= to the one it was saved in, such as "cp1252", "latin-1" or "utf-16".',
    )


def as_text(data: bytes, name: str, line: int) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise wrong_encoding(f"{name} line {line + count_lines(data[: error.start])}", "utf-8") from None


def line_chunks(file: SourceFile, encoding: str) -> Iterator[tuple[bytes, bool]]:
    """Yield chunks that end with a line end, and whether each is the last. UTF-8 is left for the parser to check."""
    chunks = byte_chunks(file)
    if encoding != "utf-8":
        chunks = (text.encode(errors="surrogatepass") for text in decoded(chunks, encoding, file.name))
    start, data = b"", next(chunks, b"").removeprefix(codecs.BOM_UTF8)
    for following in chunks:
        end = 0
        # The last chunk is never short, so a footer lies within it.
        if len(start) + len(data) >= CHUNK_BYTES // 2 and len(following) >= CHUNK_BYTES // 64:
            end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
        if end:
            yield start + memoryview(data)[:end], False
        start, data = data[end:] if end else start + data, following
        check_record_size(len(start) - CHUNK_BYTES, file.name, "Check its format= and its line ends.")
    data = start + data
    if data:
        yield data if data.endswith(b"\n") else data + b"\n", True


def count_lines(data: bytes) -> int:
    count = count_byte(data, b"\n")
    return count + count_byte(data, b"\r") - data.count(b"\r\n") if b"\r" in data else count


def refuse_empty(name: str, options: FormatOptions) -> None:
    if options.if_empty != "skip":
        raise DataError(f"{name}: it is empty.", 'If that can mean "no rows", set if_empty="skip".')


@contextmanager
def output(path: Path, name: str) -> Iterator[IO[bytes]]:
    """Open a file for writing, compressed as the name says, with no time or path in the bytes."""
    compression = split_name(name)[1]
    with path.open("wb") as raw, ExitStack() as stack:
        stream: Any = raw
        if compression == "xz":
            import lzma

            stream = stack.enter_context(lzma.open(raw, "wb", preset=2))
        elif compression == "gzip":
            import gzip

            stream = stack.enter_context(gzip.GzipFile("", "wb", 4, raw, mtime=0))
        elif compression == "zip":
            import zipfile

            member = zipfile.ZipInfo(name.rpartition("/")[2][: -len(".zip")])
            member.compress_type = zipfile.ZIP_DEFLATED
            archive = stack.enter_context(zipfile.ZipFile(raw, "w"))
            stream = stack.enter_context(archive.open(member, "w", force_zip64=True))
        elif compression:
            stream = stack.enter_context(pa.CompressedOutputStream(raw, compression))
        yield stream
