"""Converts a PDF, DOCX, HTML or spreadsheet file to Markdown.

It runs as a program of its own, so that a huge or malformed file can only stop this process.
So it imports nothing from nevermute. The text goes to standard output, and a problem to the errors.
"""

import csv
import io
import logging
import resource
import statistics
import sys
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import chardet

MOST_UNPACKED_BYTES = 200_000_000
ROW_BREAK = "\n\f\n"
"""Ends a passage, so that rows on different subjects are found apart."""

_MOST_MEMORY = 2**31
_HEADING_SIZE, _LONGEST_HEADING = 1.15, 120  # times the body's font size; characters
_LONGEST_COLUMN_NAME, _SHORTEST_PASSAGE = 40, 60


class UnreadableError(Exception):
    """Its message says why, in words for the file's owner."""


def decoded(data: bytes) -> str:
    if not (encoding := chardet.detect(data, max_bytes=len(data) or 1)["encoding"]):
        raise UnreadableError("it is not text")
    return io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace").read()


def _html(path: Path) -> str:
    return _markdown(decoded(path.read_bytes()))


def _docx(path: Path) -> str:
    import mammoth

    no_picture = mammoth.images.img_element(lambda _: {})
    return _markdown(
        mammoth.convert_to_html(path, style_map="p.Title => h1", convert_image=no_picture).value
    )


def _markdown(html: str) -> str:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(html, "html.parser")
    for unseen in page.select("script, style, template, noscript, nav, svg, title, [hidden]"):
        unseen.extract()
    converter = MarkdownConverter(
        heading_style="atx",
        strip=["a", "img"],
        table_infer_header=True,
        escape_asterisks=False,
        escape_underscores=False,
    )
    return str(converter.convert_soup(page))


def _csv(path: Path) -> str:
    text = decoded(path.read_bytes())
    text = text.partition("\n")[2] if text.lower().startswith("sep=") else text  # Excel's hint
    csv.field_size_limit(len(text) + 1)
    lines = text[:10_000].splitlines()
    separator = max("\t;,", key=lambda each: sum(each in line for line in lines))
    return _rows(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True))


def _workbook(path: Path) -> str:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    book = CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
    names = [x.name for x in book.sheets_metadata if x.visible == SheetVisibleEnum.Visible]
    sheets = ((name, _rows(book.get_sheet_by_name(name).to_python())) for name in names)
    return "\n".join(f"# {name}\n{text}" for name, text in sheets if text)


def _rows(rows: Iterable[Sequence[object]]) -> str:
    """Each row as one line, with its column names. A title above the table stays as it is."""
    text, size = io.StringIO(), 0
    names: list[str] | None = None
    for row in rows:
        values = list(filter(None, cells := list(map(_cell, row))))
        if names is None and len(values) > 1:
            names = cells if all(map(_is_column_name, values)) else []
            if names:
                continue
        labels = [*(names or ()), *[""] * len(cells)]
        named = (f"{k}: {v}" if k else v for k, v in zip(labels, cells, strict=False) if v)
        if values:
            size += len((line := "; ".join(named)).encode())
            text.write(line + (ROW_BREAK if size >= _SHORTEST_PASSAGE else "\n"))
            size *= size < _SHORTEST_PASSAGE
    return text.getvalue() or "; ".join(names or ())


def _cell(value: object) -> str:
    return " ".join(
        (
            f"{value:.15g}" if isinstance(value, float) else "" if value is None else str(value)
        ).split()
    )


def _is_column_name(text: str) -> bool:
    return len(text) <= _LONGEST_COLUMN_NAME and not text.endswith(("?", "？", "。"))


def _pdf(path: Path) -> str:
    import pdfplumber

    with pdfplumber.open(path) as pdf:
        lines = [line for page in pdf.pages for line in _lines_of(page)]
    if not lines:
        raise UnreadableError("it holds no text, as in a scan; run it through OCR first")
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


def _lines_of(page: Any) -> Iterator[tuple[str, int]]:
    """Each line with its font size, in reading order. A ruled table is one item, of size 0."""
    tables = [table for table in page.find_tables() if len(table.rows) > 1 < len(table.columns)]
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
            unwritten.remove(table)
            yield f"\n{_rows(table.extract())}\n", 0
    page.close()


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
    return CONVERTERS[path.suffix.lower()](path)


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
