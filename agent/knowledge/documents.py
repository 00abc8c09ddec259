"""Converts a PDF, DOCX, HTML or spreadsheet file to Markdown.

It runs as a program of its own, so that a huge or malformed file can only stop this process.
So it imports nothing from nevermute. The text goes to standard output, and a problem to the errors.
"""

import csv
import decimal
import io
import logging
import re
import resource
import statistics
import sys
import warnings
import zipfile
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import chardet

MOST_UNPACKED_BYTES = 200_000_000
ROW_BREAK = "\n\f\n"
"""Ends a passage, so that rows on different subjects are found apart."""

_MOST_MEMORY = 2**31
_HEADING_SIZE, _LONGEST_HEADING = 1.15, 120  # times the body's font size; characters
_LONGEST_COLUMN_NAME, _MOST_HEAD_ROWS = 80, 4
_SHORTEST_PASSAGE = 60  # bytes
_SCAN_HEIGHT = 0.2  # of the page; a logo is smaller
_NO_TEXT = "it holds no text; if it is a scan, run it through OCR first"

_UNSEEN = "script, style, template, noscript, nav, svg, title, [hidden]"
_HIDING_STYLE = re.compile(r"(^|;)\s*display\s*:\s*none", re.IGNORECASE)
# In Excel's number formats: a quoted or escaped text, padding, a currency, and a colour.
_LITERAL = re.compile(r'"([^"]*)"|\\(.)|[_*].|\[\$([^]]*)]|\[\w+]')
_NUMBER_FORMAT = re.compile(r"([^#0?[]*)([#,]*0+(?:\.[0#]+)?)([^#0?,]*)")

Row = list[str]


class UnreadableError(Exception):
    """Its message says why, in words for the file's owner."""


def decoded(data: bytes) -> str:
    found = chardet.detect(
        data, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(data) or 1
    )
    if not (encoding := found["encoding"]):
        raise UnreadableError("it is not text")
    return io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace").read()


def _html(path: Path) -> str:
    if not (text := _markdown(decoded(path.read_bytes()))).strip():
        raise UnreadableError("it holds no text; if scripts write the page, print it to PDF")
    return text


def _docx(path: Path) -> str:
    import mammoth

    no_picture = mammoth.images.img_element(lambda _: {})
    return _markdown(
        mammoth.convert_to_html(path, style_map="p.Title => h1", convert_image=no_picture).value
    )


def _markdown(html: str) -> str:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter
    from selectolax.lexbor import LexborHTMLParser

    class Converter(MarkdownConverter):
        def convert_td(self, el: Any, text: str, parent_tags: set[str]) -> str:
            el["markdown"] = text
            return ""

        convert_th = convert_td

        def convert_tr(self, el: Any, text: str, parent_tags: set[str]) -> str:
            return ""

        def convert_table(self, el: Any, text: str, parent_tags: set[str]) -> str:
            if el.find("table"):  # it only lays out the page
                cells = (x for x in el.find_all(("td", "th")) if x.find_parent("table") is el)
                return "\n\n".join([text, *(cell["markdown"] for cell in cells), ""])
            rows = _html_rows(el)
            head = _head(rows)
            return f"\n\n{text.strip()}\n\n{_table(head, rows[len(head) :])}\n\n"

    # Lexbor parses as a browser does, and writes the end tags that the page left out.
    page = BeautifulSoup(LexborHTMLParser(html).html or "", "html.parser")
    for unseen in (*page.select(_UNSEEN), *page.find_all(style=_HIDING_STYLE)):
        unseen.extract()
    converter = Converter(
        heading_style="atx",
        strip=["a", "img"],
        sup_symbol="<sup>",
        escape_asterisks=False,
        escape_underscores=False,
    )
    return str(converter.convert_soup(page))


def _html_rows(table: Any) -> list[Row]:
    """A cell that spans rows or columns is written in each of them."""
    lines = [line for line in table.find_all("tr") if line.find_parent("table") is table]
    rows, width = [dict[int, str]() for _ in lines], 0
    for top, line in enumerate(lines):
        left = 0
        for cell in line.find_all(("td", "th"), recursive=False):
            while left in rows[top]:
                left += 1
            down, across = _span(cell, "rowspan") or len(rows), _span(cell, "colspan") or 1
            for row in rows[top : top + down]:
                row.update(dict.fromkeys(range(left, left + across), _cell(cell["markdown"])))
            width = max(width, left + 1)
    return [[row.get(n, "") for n in range(width)] for row in rows if any(row.values())]


def _span(cell: Any, name: str) -> int:
    return int(value) if (value := cell.get(name, "").strip()).isdecimal() else 1


def _csv(path: Path) -> str:
    text = decoded(path.read_bytes())
    text = text.partition("\n")[2] if text.lower().startswith("sep=") else text  # Excel's hint
    csv.field_size_limit(len(text) + 1)
    lines = text[:10_000].splitlines()
    separator = max("\t;,", key=lambda each: sum(each in line for line in lines))
    rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    return _Tables().text([_cell(value) for value in row] for row in rows)


def _workbook(path: Path) -> str:
    import openpyxl
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    book = CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
    # Only openpyxl reads number formats and hidden rows, but it opens fewer files.
    styled = {}
    with suppress(Exception):
        styled = {sheet.title: sheet for sheet in openpyxl.load_workbook(path).worksheets}
    names = [x.name for x in book.sheets_metadata if x.visible == SheetVisibleEnum.Visible]
    sheets = ((x, _sheet_rows(book.get_sheet_by_name(x), styled.get(x))) for x in names)
    return "\n".join(f"# {name}\n{text}" for name, rows in sheets if (text := _Tables().text(rows)))


def _sheet_rows(sheet: Any, styled: Any) -> list[Row]:
    rows = [
        [
            _formatted(value, styled.cell(y, x).number_format)
            if styled and type(value) in (int, float)
            else _cell(value)
            for x, value in enumerate(row, 1)
        ]
        for y, row in enumerate(sheet.to_python(skip_empty_area=False), 1)
    ]
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        _fill(rows, range(top, bottom + 1), range(left, right + 1))
    if not styled:
        return rows
    columns = styled.column_dimensions.values()
    hidden = {x for each in columns if each.hidden for x in range(each.min, each.max + 1)}
    return [
        [text for x, text in enumerate(row, 1) if x not in hidden]
        for y, row in enumerate(rows, 1)
        if not styled.row_dimensions[y].hidden
    ]


def _formatted(number: float, excel_format: str) -> str:
    """As the sheet shows it, if the format is one number with text around it, such as 15%."""
    from babel.numbers import format_decimal

    positive = re.sub(r"-\w+]", "]", excel_format.partition(";")[0])  # [$€-407] names a locale
    if not (parts := _NUMBER_FORMAT.fullmatch(positive)):
        return _cell(number)
    before, digits, after = parts.groups()
    scale = 100 if "%" in _LITERAL.sub("", after) else 1
    with decimal.localcontext(rounding=decimal.ROUND_HALF_UP):
        shown = format_decimal(decimal.Decimal(_cell(number)) * scale, digits, locale="en")
    return _cell(_LITERAL.sub(r"\1\2\3", before + shown + after))


def _cell(value: object) -> str:
    text = f"{value:.15g}" if isinstance(value, float) else "" if value is None else str(value)
    return " ".join(text.split()).replace("|", r"\|")


def _fill(rows: list[Row], down: range, across: range) -> None:
    """Writes a merged cell's text in each place that it covers."""
    for row in rows[down.start : down.stop]:
        for x in range(across.start, min(across.stop, len(row))):
            row[x] = rows[down.start][across.start]


class _Tables:
    """Writes the tables of one sheet or PDF as short passages, which each repeat the head.

    The rows stay rows, so a wrong guess at the head changes no fact.
    """

    def __init__(self) -> None:
        self._head: list[Row] = []
        self._last: Row = []

    def text(self, rows: Iterable[Row], *, may_continue: bool = False) -> str:
        passages: list[str] = []
        for block in _blocks(rows):
            head = _head(block)
            if may_continue and head and self._is_data(head[-1]):
                head, body = self._head, block
            else:
                body = block[len(head) :]
            passages += (_table(head, group) for group in _groups(body))
            self._head, self._last, may_continue = head, block[-1], True
        return ROW_BREAK.join(passages)

    def _is_data(self, row: Row) -> bool:
        """Whether it has digits where the last row had them, unlike the column names above."""
        new, last, names = (
            [any(map(str.isdigit, cell)) for cell in each if cell]
            for each in (row, self._last, self._head[-1] if self._head else [])
        )
        return any(new) and new == last != names


def _blocks(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """An empty row ends a table, unless the row before it stands alone, as a title does."""
    block, unbroken = list[Row](), 0
    for row in rows:
        if any(row):
            block.append(row)
        elif unbroken > 1:
            yield block
            block = []
        unbroken = unbroken + 1 if any(row) else 0
    if block:
        yield block


def _head(rows: list[Row]) -> list[Row]:
    """The rows down to the likely column names: the first row that is wide and has no repeats."""
    width = statistics.median_high([len(_trimmed(row)) for row in rows] or [0])
    head = rows[:1]
    for count, row in enumerate(rows[:_MOST_HEAD_ROWS], 1):
        names = list(filter(None, row))
        is_wide = len(_trimmed(row)) >= width and len(names) > width / 2
        if is_wide and not any(map(str.__eq__, names, names[1:])):
            head = rows[:count]
            break
    is_short = all(len(name) <= _LONGEST_COLUMN_NAME for row in head[-1:] for name in row)
    return head if is_short else []


def _groups(rows: list[Row]) -> Iterator[list[Row]]:
    """Each row alone, except that short ones are joined."""
    group, size = list[Row](), 0
    for row in rows:
        if size >= _SHORTEST_PASSAGE:
            yield group
            group, size = [], 0
        group.append(row)
        size += len(_line(row).encode())
    yield group


def _table(head: list[Row], body: list[Row]) -> str:
    rule = [["---"] * len(_trimmed(head[-1]))] if head and body else []
    return "\n".join(map(_line, [*head, *rule, *body]))


def _line(row: Row) -> str:
    return f"| {' | '.join(_trimmed(row))} |"


def _trimmed(row: Row) -> Row:
    return row[: max((n for n, cell in enumerate(row, 1) if cell), default=0)]


def _pdf(path: Path) -> str:
    import pdfplumber

    tables, lines, has_picture = _Tables(), list[tuple[str, int]](), False
    with pdfplumber.open(path) as pdf:
        for page in pdf.pages:
            lines += _lines_of(page, tables)
            has_picture |= any(x["height"] > _SCAN_HEIGHT * page.height for x in page.images)
            page.close()
    # A scanner may stamp one line on its pages, with a date or a page number.
    wordings = {"".join(filter(str.isalpha, x)) for text, _ in lines for x in text.split("\n")}
    if not lines or (has_picture and len(wordings - {""}) <= 1):
        raise UnreadableError(_NO_TEXT)
    sizes = Counter[int]()
    for text, size in lines:
        sizes[size] += len(text) if size else 0
    body = sizes.most_common(1)[0][0]
    levels = sorted((size for size in sizes if size > body * _HEADING_SIZE), reverse=True)
    return "\n".join(
        f"{'#' * min(6, levels.index(size) + 1)} {text.strip()}"
        if size in levels and len(text) <= _LONGEST_HEADING
        else text
        for text, size in lines
    )


def _lines_of(page: Any, writer: _Tables) -> Iterator[tuple[str, int]]:
    """Each line with its font size, in reading order. A ruled table is one item, of size 0."""
    tables = [table for table in page.find_tables() if len(table.columns) > 1]
    unwritten, bottom = list(tables), 0.0
    for line in page.extract_text_lines(use_text_flow=True):
        x, y = (line["x0"] + line["x1"]) / 2, (line["top"] + line["bottom"]) / 2
        around = (t for t in tables if t.bbox[0] < x < t.bbox[2] and t.bbox[1] < y < t.bbox[3])
        if (table := next(around, None)) is None:
            size = round(statistics.median(char["size"] for char in line["chars"]))
            gap = "\n" if line["top"] - bottom > 0.8 * size else ""
            bottom = line["bottom"]
            yield gap + line["text"], size
        elif table in unwritten:
            text = writer.text(_pdf_rows(table), may_continue=unwritten == tables)
            unwritten.remove(table)
            yield f"\n{text}{ROW_BREAK}", 0


def _pdf_rows(table: Any) -> list[Row]:
    rows = [[_cell(value) for value in row] for row in table.extract()]
    lefts, tops = (sorted({box[side] for box in table.cells}) for side in (0, 1))
    for left, top, right, bottom in table.cells:
        down = range(tops.index(top), bisect_left(tops, bottom))
        _fill(rows, down, range(lefts.index(left), bisect_left(lefts, right)))
    return rows


CONVERTERS: dict[str, Callable[[Path], str]] = {
    ".pdf": _pdf,
    ".docx": _docx,
    **dict.fromkeys((".html", ".htm"), _html),
    **dict.fromkeys((".csv", ".tsv"), _csv),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), _workbook),
}


def _convert(path: Path) -> str:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
                raise UnreadableError(f"it unpacks to over {MOST_UNPACKED_BYTES // 10**6} MB")
    if not (text := CONVERTERS[path.suffix.lower()](path)).strip():
        raise UnreadableError(_NO_TEXT)
    return text


def main() -> None:
    logging.disable()
    warnings.simplefilter("ignore")
    with suppress(ValueError, OSError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY))
    try:
        sys.stdout.buffer.write(_convert(Path(sys.argv[1])).encode(errors="replace"))
    except UnreadableError as problem:
        sys.exit(str(problem))
    except MemoryError:
        sys.exit("it needs too much memory")
    except Exception as error:  # each library has its own types
        is_locked = "password" in repr(error).lower()
        sys.exit("it needs a password" if is_locked else "it is damaged, or needs a password")


if __name__ == "__main__":
    main()
