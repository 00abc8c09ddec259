"""Documents as other programs write them."""

import zipfile
from pathlib import Path

import docx
import openpyxl
import pytest
from fpdf import FPDF
from PIL import Image

from agent.knowledge import Knowledge

pytestmark = pytest.mark.slow

ROWS = [["Room", "Price"], ["Garden suite", "240"], ["Single", "90"]]


@pytest.fixture(autouse=True)
def notes():
    (folder := Path("notes")).mkdir()
    return folder


def indexed(notes):
    index = Knowledge(notes).index
    return {each.source: each.text for each in index.all()}, index.problems()


def pdf_with(*, password=None):
    pdf = FPDF()
    if password:
        pdf.set_encryption(owner_password=password, user_password=password)
    pdf.add_page()
    for size, line in ((20, "Pets"), (11, "Dogs are welcome on the ground floor."), (20, "Rates")):
        pdf.set_font("Helvetica", size=size)
        pdf.cell(text=line, h=12, new_x="LMARGIN", new_y="NEXT")
    pdf.set_font("Helvetica", size=11)
    with pdf.table(ROWS):
        pass
    return pdf


def test_a_pdf_keeps_its_headings_and_rows(notes):
    pdf_with().output(notes / "Guide.PDF")
    texts, problems = indexed(notes)
    assert (texts["Guide.PDF#Pets"], problems) == (
        "Pets\nDogs are welcome on the ground floor.",
        {},
    )
    assert "Room: Garden suite; Price: 240" in texts["Guide.PDF#Rates"]


def test_a_word_file_keeps_its_headings_and_rows(notes):
    document = docx.Document()
    document.add_heading("房价")
    table = document.add_table(0, 2)
    for row in ROWS:
        for cell, text in zip(table.add_row().cells, row, strict=True):
            cell.text = text
    document.save(notes / "rates.docx")
    (notes / "~$rates.docx").write_text("Word's lock file")
    texts, problems = indexed(notes)
    assert not problems
    assert "| Room | Price |\n| --- | --- |\n| Garden suite | 240 |" in texts["rates.docx#房价"]


def test_a_web_page_loses_its_scripts_and_menus(notes):
    page = "<nav>Home</nav><script>secret()</script>"
    page += "<h1>宠物</h1><p>一楼的<a href=x>客房</a>可以带宠物。"
    (notes / "pets.html").write_bytes(f"<meta charset=gbk>{page}".encode("gbk"))
    assert indexed(notes) == ({"pets.html#宠物": "宠物\n一楼的客房可以带宠物。"}, {})


def test_a_workbook_names_each_cell_and_leaves_out_hidden_sheets(notes):
    book = openpyxl.Workbook()
    book.active.title = "Rates"
    for row in (["Winter rates"], [], ["Room", "Price", "Extra bed"], ["Single", 90, 0]):
        book.active.append(row)
    (hidden := book.create_sheet("Margins")).append(["secret"])
    hidden.sheet_state = "hidden"
    book.save(notes / "rates.xlsx")
    text = "Rates\nWinter rates\nRoom: Single; Price: 90; Extra bed: 0"
    assert indexed(notes) == ({"rates.xlsx#Rates": text}, {})


@pytest.mark.parametrize(
    ("separator", "encoding"), [(",", "utf-8-sig"), (";", "gbk"), ("\t", "utf-16")]
)
def test_each_row_of_a_csv_is_a_passage(notes, separator, encoding):
    rows = [
        ("问题", "回答"),
        ("可以带狗吗？", '"一楼的客房可以带宠物,\r\n不收费。"'),
        ("有停车场吗？", "在大楼后面。"),
    ]
    (notes / "faq.csv").write_bytes("\r\n".join(map(separator.join, rows)).encode(encoding))
    assert [each.text for each in Knowledge(notes).index.all()] == [
        "问题: 可以带狗吗？; 回答: 一楼的客房可以带宠物, 不收费。",
        "问题: 有停车场吗？; 回答: 在大楼后面。",
    ]


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-16-be", "utf-8-sig"])
def test_text_in_any_usual_encoding(notes, encoding):
    (notes / "a.txt").write_bytes("早餐时间是七点到十点。\r\n在二楼。".encode(encoding))
    assert indexed(notes) == ({"a.txt": "早餐时间是七点到十点。\n在二楼。"}, {})


def test_a_file_that_cannot_be_read_is_named_and_stops_nothing(notes):
    (notes / "good.md").write_text("Lanterns.")
    pdf_with(password="x").output(notes / "locked.pdf")
    Image.new("RGB", (60, 60)).save(notes / "scan.pdf")
    for name in ("broken.docx", "slides.pptx"):
        (notes / name).write_bytes(b"PK\x03\x04 and no more")
    with (
        zipfile.ZipFile(notes / "bomb.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bomb,
        bomb.open("xl/sharedStrings.xml", "w") as member,
    ):
        member.writelines([bytes(10**6)] * 201)
    texts, problems = indexed(notes)
    assert list(texts) == ["good.md"]
    causes = {
        "bomb.xlsx": "unpacks to over",
        "broken.docx": "damaged",
        "locked.pdf": "it needs a password",
        "scan.pdf": "OCR",
        "slides.pptx": "kind",
    }
    assert {name: cause for name, cause in causes.items() if cause in problems.pop(name)} == causes
    assert not problems
