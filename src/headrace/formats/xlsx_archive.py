"""Looks inside a workbook before the parser does, which holds a whole sheet and trusts its size."""

import re
import string
import zipfile
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from headrace.formats.limits import check_expansion
from headrace.formats.streams import CHUNK_BYTES

_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3}[0-9]{1,9})"[^>/]*>')
_DIGITS, _LETTERS = string.digits.encode(), string.ascii_uppercase.encode()
_UNCALCULATED = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")


@dataclass
class SheetExtent:
    rows: int = 0
    columns: int = 0
    uncalculated: str = ""
    """Names the first cell that has a formula and no result."""


def sheet_extents(path: Path, name: str) -> dict[str, SheetExtent]:
    with zipfile.ZipFile(path) as archive:
        check_expansion(path.stat().st_size, sum(member.file_size for member in archive.infolist()), name)
        members = {member.lower(): member for member in archive.namelist()}
        links = ElementTree.fromstring(archive.read(members["xl/_rels/workbook.xml.rels"]))
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        extents = {}
        for sheet in ElementTree.fromstring(archive.read(members["xl/workbook.xml"])).iterfind(".//{*}sheet"):
            target = next(targets[value] for key, value in sheet.items() if key.endswith("}id"))
            member = target[1:] if target.startswith("/") else f"xl/{target}"
            extents[sheet.get("name", "")] = _extent(archive, members[member.lower()])
        return extents


def _extent(archive: zipfile.ZipFile, member: str) -> SheetExtent:
    extent, tail = SheetExtent(), b""
    with archive.open(member) as stream:
        while chunk := stream.read(CHUNK_BYTES):
            xml = tail + chunk
            tail = xml[-10_000:]
            if cells := b" ".join(_FILLED_CELL.findall(xml)):
                letters, numbers = (
                    set(cells.translate(None, other).split()) for other in (_DIGITS, _LETTERS)
                )
                extent.columns = max(extent.columns, *map(_column_number, letters))
                extent.rows = max(extent.rows, *map(int, numbers))
            for formula in () if extent.uncalculated else _UNCALCULATED.finditer(xml):
                cell = _FILLED_CELL.search(xml, max(xml.rfind(b"<c ", 0, formula.start()), 0), formula.end())
                # The result of a text formula may well be empty.
                if cell and b't="str"' not in cell[0]:
                    extent.uncalculated = cell[1].decode()
                    break
    return extent


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
