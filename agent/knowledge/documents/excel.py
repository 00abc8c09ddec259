"""Reads XLSX and XLS. anydoc applies number formats, and leaves out what is hidden."""

import functools
import io
import re
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement

import anydoc

from .office import Package, Writer, attribute, parsed
from .source import Source
from .tables import UNSAVED_FORMULAS, Row, TableWriter

_MOST_CELLS = 200_000
_TRUE = ("1", "true")
_BARE_SYMBOL = re.compile(r'("[^"]*"|[\\_*].|\[[^]]*])|[^ -~]')
_DOLLARS = {
    **dict.fromkeys(("5", "6", "42"), '"$"#,##0'),
    **dict.fromkeys(("7", "8", "44"), '"$"#,##0.00'),
}
_ADDRESS = re.compile(r"([A-Z]+)\$?(\d+)")
# The BoundSheet8 record of a visible worksheet: its size, and its name's length and encoding.
_XLS_SHEET = re.compile(rb"\x85\0(?=(.)\0.{4}\0\0([\x01-\x1f])([\0\x01]))", re.DOTALL)


def read(source: Source) -> str:
    is_xlsx = source.data.startswith(b"PK") and zipfile.is_zipfile(io.BytesIO(source.data))
    sheets = _xlsx_sheets(source) if is_xlsx else _xls_sheets(source.data)
    texts = ((title, TableWriter().text(rows)) for title, rows in sheets)
    return "\n".join(f"# {title}\n{text}" if title else text for title, text in texts if text)


def _sheets(document: anydoc.Document, title: str = "") -> Iterator[tuple[str, list[Row]]]:
    writer = Writer(document)
    for block in document.blocks:
        if block.table:
            yield title, writer.rows(block.table)
        else:
            title = writer.text([block]).partition(" ")[2]


def _xls_sheets(data: bytes) -> Iterator[tuple[str, list[Row]]]:
    """anydoc names the sheets only if several are visible."""
    names = set[str]()
    for record in _XLS_SHEET.finditer(data):
        size, length, is_wide = map(ord, record.groups())
        if size == 8 + length * (1 + is_wide):
            name = data[record.start() + 12 : record.end() + 2 + size]
            names.add(name.decode("utf-16-le" if is_wide else "latin-1", "replace"))
    return _sheets(parsed(data), names.pop() if len(names) == 1 else "")


def _xlsx_sheets(source: Source) -> Iterator[tuple[str, list[Row]]]:
    package = Package(source.data)
    book, parts = package.xml(package.main), package.related(package.main, "worksheet")
    is_uncalculated = any(x.get("fullCalcOnLoad") in _TRUE for x in book.iterfind("{*}calcPr"))
    for part in package.related(package.main, "styles").values():
        _spell_out_formats(styles := package.xml(part))
        package.save(part, styles)
    unsaved = list[str]()
    for entries in book.findall("{*}sheets"):
        for entry in list(entries):
            name = parts.get(attribute(entry, "id") or "")
            if not name or entry.get("state", "visible") != "visible":
                continue
            entries[:] = [entry]
            package.save(package.main, book)
            title, sheet = entry.get("name", ""), package.xml(name)
            unsaved += (f"{title}!{x}" for x in _clear_unsaved_formulas(sheet, is_uncalculated))
            _close_gaps(sheet)
            yield title, list(_rows(package, name, sheet, {*parts.values()} - {name}))
    source.report(UNSAVED_FORMULAS, unsaved)


def _rows(package: Package, name: str, sheet: Element, others: set[str]) -> Iterator[Row]:
    """anydoc refuses a large sheet, so it gets some of the rows at a time."""

    def converted() -> list[Row]:
        package.save(name, sheet)
        return [row for _, rows in _sheets(package.document(without=others)) for row in rows]

    data = sheet.find("{*}sheetData")
    if data is None or sum(map(len, data)) <= _MOST_CELLS:
        yield from converted()
        return
    lines, space = list(data), data.tag.removesuffix("sheetData")
    merges = {group: list(group) for group in sheet.iterfind("{*}mergeCells")}
    last_cells = (line[-1].get("r", "").rstrip("0123456789") for line in lines if len(line))
    width = max(*map(len, lines), *map(_column, last_cells))
    for start in range(0, len(lines), step := max(1, _MOST_CELLS // width)):
        data[:] = lines[start : start + step]
        first, last = int(data[0].get("r", start + 1)), int(data[-1].get("r", start + len(data)))
        for group, ranges in merges.items():
            group[:] = (x for x in ranges if all(first <= y <= last for _, y in _ends(x)))
        # anydoc trims empty columns. A full row at the end keeps them the same in each part.
        full = SubElement(data, f"{space}row", r=str(last + 1))
        for _ in range(width):
            SubElement(SubElement(full, f"{space}c"), f"{space}v").text = "0"
        yield from converted()[:-1]


def _spell_out_formats(styles: Element) -> None:
    """Excel quotes a currency's symbol and defines its format. Other programs may do neither."""
    space = styles.tag.removesuffix("styleSheet")
    if (formats := styles.find("{*}numFmts")) is None:
        styles.insert(0, formats := Element(f"{space}numFmts"))
    for id in _DOLLARS.keys() - {each.get("numFmtId") for each in formats}:
        formats.append(Element(f"{space}numFmt", numFmtId=id, formatCode=_DOLLARS[id]))
    for each in formats:
        code = each.get("formatCode", "")
        each.set("formatCode", _BARE_SYMBOL.sub(lambda x: x[1] or f'"{x[0]}"', code))


def _clear_unsaved_formulas(sheet: Element, is_uncalculated: bool) -> Iterator[str]:
    """A program that cannot calculate writes no value for a formula, or writes 0."""
    for cell in sheet.findall("{*}sheetData/{*}row/{*}c/{*}f/.."):
        value = cell.findtext("{*}v")
        is_empty_text = value == "" and cell.get("t") == "str"
        if not (value or is_empty_text) or (is_uncalculated and value == "0"):
            del cell[:]
            yield cell.get("r", "")


def _close_gaps(sheet: Element) -> None:
    """Moves cells together, since anydoc would make every empty cell up to a far one."""
    lines = sheet.findall("{*}sheetData/{*}row")
    if not all("r" in x.attrib for line in lines for x in (line, *line)):
        return
    for line in lines:
        line[:] = filter(len, line)
    used = {int(line.attrib["r"]) for line in lines if len(line)}
    ends = [x for each in sheet.iterfind(".//{*}mergeCell") for x in _ends(each)]
    # One empty row is kept, since it ends a table.
    rows = sorted(used | {y + 1 for y in used} | {y for _, y in ends})
    letters = {cell.attrib["r"].rstrip("0123456789") for line in lines for cell in line}
    columns = sorted({*map(_column, letters), *(x for x, _ in ends)})
    if not columns or rows[-1] * columns[-1] < 1.2 * len(rows) * len(columns):
        return

    def moved(address: re.Match[str]) -> str:
        x, y = bisect_right(columns, _column(address[1])), bisect_right(rows, int(address[2]))
        return f"{_letters(x)}{y}"

    kept = set(rows)
    for data in sheet.iterfind("{*}sheetData"):
        data[:] = [line for line in lines if int(line.attrib["r"]) in kept]
        for line in data:
            line.set("r", str(bisect_right(rows, int(line.attrib["r"]))))
            for cell in line:
                cell.set("r", _ADDRESS.sub(moved, cell.attrib["r"]))
    for merged in sheet.iterfind(".//{*}mergeCell"):
        merged.set("ref", _ADDRESS.sub(moved, merged.attrib["ref"]))
    for group in sheet.iterfind("{*}cols"):
        for each in list(group):
            first = bisect_left(columns, int(each.attrib["min"])) + 1
            last = bisect_right(columns, int(each.attrib["max"]))
            each.attrib.update(min=str(first), max=str(last))
            if first > last:
                group.remove(each)


def _ends(merge: Element) -> list[tuple[int, int]]:
    return [(_column(letters), int(row)) for letters, row in _ADDRESS.findall(merge.attrib["ref"])]


@functools.cache
def _column(letters: str) -> int:
    return _column(letters[:-1]) * 26 + ord(letters[-1]) - ord("A") + 1 if letters else 0


@functools.cache
def _letters(column: int) -> str:
    return _letters((column - 1) // 26) + chr(ord("A") + (column - 1) % 26) if column else ""
