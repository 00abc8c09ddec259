"""Word, PowerPoint and spreadsheet files give what they show."""

import datetime
import io
import zipfile
from pathlib import Path

import docx
import openpyxl
import pytest
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from agent.knowledge.documents import excel
from tests.support.documents import ods, ods_row, pptx, read, rows_in, saved, shape, zipped

NAMES = f'{nsdecls("w", "m")} xmlns:v="urn:schemas-microsoft-com:vml"'


def with_xml(xml):
    paragraph = (document := docx.Document()).add_paragraph("Shown ")
    paragraph._p.extend(parse_xml(f"<w:p {NAMES}>{xml}</w:p>"))
    return document


@pytest.mark.parametrize(
    ("xml", "expected"),
    [
        ("<w:r><w:rPr><w:vanish/></w:rPr><w:t>x</w:t></w:r>", ""),
        ('<w:r><w:rPr><w:vanish w:val="0"/></w:rPr><w:t>x</w:t></w:r>', "x"),
        ("<w:del><w:r><w:delText>x</w:delText></w:r></w:del>", ""),
        ("<w:moveFrom><w:r><w:t>x</w:t></w:r></w:moveFrom>", ""),
        ("<w:ins><w:r><w:t>x</w:t></w:r></w:ins>", "x"),
        ("<w:r><w:rPr><w:strike/></w:rPr><w:t>$10</w:t></w:r>", "~~$10~~"),
        (
            '<w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr><w:t>9</w:t></w:r>',
            "<sup>9</sup>",
        ),
        ("<m:oMath><m:r><m:t>x=1</m:t></m:r></m:oMath>", "$x=1$"),
        (
            "<w:r><w:pict><v:shape><v:textbox><w:txbxContent><w:p><w:r><w:t>boxed</w:t></w:r></w:p>"
            "</w:txbxContent></v:textbox></v:shape></w:pict></w:r>",
            "boxed",
        ),
    ],
)
def test_what_a_paragraph_shows(xml, expected):
    assert read(".docx", saved(with_xml(xml)))[0].split() == f"Shown {expected}".split()


def test_a_style_can_hide_text():
    document = docx.Document()
    (base := document.styles.add_style("Private", WD_STYLE_TYPE.PARAGRAPH)).font.hidden = True
    document.styles.add_style("Staff", WD_STYLE_TYPE.PARAGRAPH).base_style = base
    document.add_paragraph("secret", "Staff").add_run("Shown").font.hidden = False
    document.add_comment(document.paragraphs[0].runs[1], "secret")
    assert read(".docx", saved(document)) == ("Shown", [])


def test_headers_and_footers_that_are_shown():
    section = (document := with_xml("")).sections[0]
    section.header.paragraphs[0].text = "Lantern Hotel"
    section.footer.paragraphs[0].text = "Call 555-0142"
    section.first_page_header.paragraphs[0].text = "switched off"
    assert read(".docx", saved(document))[0] == "Lantern Hotel\n\nCall 555-0142\n\nShown "


def test_a_footnote_is_beside_its_words():
    data = saved(with_xml('<w:r><w:footnoteReference w:id="2"/></w:r>'))
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    note = '<w:footnote w:id="2"><w:p><w:r><w:t>Not in May.</w:t></w:r></w:p></w:footnote>'
    parts["word/footnotes.xml"] = f"<w:footnotes {NAMES}>{note}</w:footnotes>"
    assert read(".docx", zipped(parts))[0] == "Shown  (Note: Not in May.)"


def test_slides_keep_groups_and_tables_but_nothing_private():
    cells = "".join(
        f"<a:tc><a:txBody><a:p><a:r><a:t>{x}</a:t></a:r></a:p></a:txBody></a:tc>" for x in "AB"
    )
    table = f"<a:graphicData><a:tbl><a:tr>{cells}</a:tr></a:tbl></a:graphicData>"
    data = pptx(
        f"<p:grpSp>{shape('Grouped')}</p:grpSp>{shape('secret', 'hidden=' + repr('1'))}",
        shape("secret"),
        f"<p:graphicFrame><a:graphic>{table}</a:graphic></p:graphicFrame>",
        "<p:pic><p:blipFill><a:blip/></p:blipFill></p:pic>",
        hidden=[1],
        notes="secret",
    )
    assert read(".pptx", data) == (
        "## Slide 1\n\nGrouped\n\n## Slide 3\n\n| A | B |",
        ["slide 4 is a picture, whose words need OCR"],
    )


def test_a_formula_with_no_saved_value_is_named():
    sheet = (book := openpyxl.Workbook()).active
    sheet.append(["Off", "Day", "Triple"])
    sheet.append([0.15, datetime.date(2026, 3, 4), "=A2*3"])
    sheet["A2"].number_format = "#%"
    text, (problem,) = read(".xlsx", saved(book))
    assert rows_in(text)[1] == ["15%", "2026-03-04"]
    assert "Sheet!C2 has no saved value" in problem


def test_far_cells_cost_nothing_and_hide_nothing():
    sheet = (book := openpyxl.Workbook()).active
    sheet.append(["Room", None, None, "secret", "Price"])
    sheet["XFD1048576"], sheet["A900"] = "far", "secret"
    sheet.column_dimensions["D"].hidden = sheet.row_dimensions[900].hidden = True
    assert rows_in(read(".xlsx", saved(book))[0]) == [["Room", "Price"], ["", "", "far"]]


def test_a_large_sheet_is_read_in_parts_that_keep_their_columns(monkeypatch):
    sheet = (book := openpyxl.Workbook()).active
    sheet.append(["Note", "Room", "secret", "Price"])
    for n in range(20):
        sheet.append([None, f"Room {n}", "secret", n if n < 9 else None])
    sheet.column_dimensions["C"].hidden = sheet.row_dimensions[8].hidden = True
    sheet.merge_cells("D5:D6")
    whole = read(".xlsx", saved(book))
    monkeypatch.setattr(excel, "_MOST_CELLS", 12)
    assert read(".xlsx", saved(book)) == whole


def test_an_xls_sheet_is_read_as_it_is_shown():
    """LibreOffice saved it, with a hidden row, column and sheet that each say "secret"."""
    text, problems = read(".xls", Path(__file__).with_name("rates.xls").read_bytes())
    assert not problems
    assert text.startswith("# Rates\n")
    assert rows_in(text) == [
        ["Room", "Off", "Day", "Price"],
        ["Single", "15%", "2026-03-04", "80"],
        ["双人间", "10%", "09:30:00", "240"],
    ]


def test_an_xls_sheet_keeps_a_chinese_name():
    data = Path(__file__).with_name("rates.xls").read_bytes()
    # The hidden sheet's record takes one more byte, so that nothing else in the file moves.
    old = b"\x85\0\x0d\0\xbf\x05\0\0\0\0\x05\0Rates\x85\0\x09\0\xc4\x08\0\0\x01\0\x01\0H"
    new = b"\x85\0\x0c\0\xbf\x05\0\0\0\0\x02\x01" + "房价".encode("utf-16-le")
    new += b"\x85\0\x0a\0\xc4\x08\0\0\x01\0\x02\0HH"
    assert read(".xls", data.replace(old, new))[0].startswith("# 房价\n")


def test_an_ods_sheet_is_read_as_it_is_shown():
    hidden = 'table:visibility="collapse"'
    rows = [
        f"<table:table-column/><table:table-column {hidden}/>",
        ods_row("Room", "secret", "Off", "Day"),
        ods_row(
            ("Loft", 'table:number-rows-spanned="2"'),
            ("15%", 'office:value="0.15" table:number-columns-repeated="2"'),
            ("3/4/26", 'office:date-value="2026-03-04"'),
        ),
        ods_row("", "", "5%", ("", 'table:formula="of:=1"')),
        ods_row("secret", attributes=hidden),
        ods_row("", attributes='table:number-rows-repeated="1000000"'),
        ods_row("far"),
    ]
    style = (
        '<style:style style:name="h"><style:table-properties table:display="false"/></style:style>'
    )
    sheets = f'<table:table table:name="Rates">{"".join(rows)}</table:table>'
    sheets += f'<table:table table:style-name="h">{ods_row("secret")}</table:table>'
    text, (problem,) = read(".ods", ods(sheets, style))
    assert rows_in(text) == [
        ["Room", "Off", "Day"],
        ["Loft", "15%", "2026-03-04"],
        ["Loft", "5%"],
        ["far"],
    ]
    assert "row 3 of Rates has no saved value" in problem
