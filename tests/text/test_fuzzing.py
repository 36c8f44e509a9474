"""Damaged files are read or refused. Nothing else is raised."""

import io
import random
import zipfile
from contextlib import suppress
from datetime import date

import openpyxl
import pytest

from outfall.errors import SourceError
from tests.text.support import read

CSV = 'Our sales\n\nk,n,day\n"a, b",1.50,2026-01-05\n# x\nc\\,,2,05/01/26\nTotal,3.5,\n2 rows\n'
CSV_PIECES = [*',;"\r\n\t \\#\0é-.$()', "\ufeff", '""', "Total", "1e999", "sep=;\n", "k,n,day\n"]
CSV_OPTIONS = {
    "comment": "#",
    "escape": "\\",
    "short_rows": "null",
    "skip_footer": 2,
    "skip_rows": 2,
    "header_rows": 2,
    "header": False,
    "quoted": False,
    "null": ["2"],
    "decimal": ",",
}
JSON = '{"data": [{"a": 1.50, "b": {"c": [1, {"d": null}], "e": "x\\u00e9"}}, {"a": 2, "b": {}}]}\n'
JSON_PIECES = [*'{}[]:,"\\\n0-.e', "null", "NaN", "1e999", "\\ud800", '"":1,', '"b_c":true,', "[]"]
JSON_OPTIONS = {"records": "data", "flatten": True, "null": ["x"]}
XML_PIECES = [
    *'<>/"&09-E.',
    *("<c>", "</c>", "<row>", "</row>", "<f/>", "<v></v>", ' t="b"', ' t="s"', ' s="99"'),
    *("99999999999999999999", "ZZZ", "&#0;", "&#x110000;", "_xD800_", "<!--", "NaN", "1e999"),
]
XLSX_OPTIONS = {"skip_footer": 2, "skip_rows": 2, "header_rows": 2, "header": False}


def damaged(text, pieces, chance):
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(text) + 1)
        end = start + chance.choice([0, 0, 1, 1, 3, 20])
        other = chance.randrange(len(text) + 1)
        text = text[:start] + chance.choice(["", text[other : other + 9], *pieces]) + text[end:]
    return text


def workbook_parts():
    content = io.BytesIO()
    book = openpyxl.Workbook()
    rows = [["North", 1.5, date(2026, 1, 5)], [None, 2, True], ["Total", 3.5]]
    for row in [["k", "n", "day"], *rows]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(content)
    with zipfile.ZipFile(content) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def damaged_workbook(parts, chance):
    names = [name for name in parts if "theme" not in name and "docProps" not in name]
    name = chance.choice(names + ["xl/worksheets/sheet1.xml"] * 12)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for own, text in parts.items():
            archive.writestr(own, damaged(text, XML_PIECES, chance) if own == name else text)
    return content.getvalue()


@pytest.mark.parametrize(
    "seeds", [range(100), pytest.param(range(100, 3000), marks=pytest.mark.long)]
)
@pytest.mark.parametrize("ending", ["csv", "json", "xlsx"])
def test_damaged_files(ending, seeds):
    parts, were_read = workbook_parts(), 0
    make, choices = {
        "csv": (lambda chance: damaged(CSV, CSV_PIECES, chance), CSV_OPTIONS),
        "json": (lambda chance: damaged(JSON, JSON_PIECES, chance), JSON_OPTIONS),
        "xlsx": (lambda chance: damaged_workbook(parts, chance), XLSX_OPTIONS),
    }[ending]
    for seed in seeds:
        chance = random.Random(seed)
        options = {name: value for name, value in choices.items() if chance.random() < 0.4}
        try:
            with suppress(SourceError):
                read(make(chance), f"in.{ending}", **options)
                were_read += 1
        except Exception as error:
            error.add_note(f"The seed is {seed}, and the options are {options}.")
            raise
    assert 0 < were_read < len(seeds)


def test_a_workbook_whose_packed_bytes_are_damaged_is_refused():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in workbook_parts().items():
            archive.writestr(name, text)
        sheet = archive.getinfo("xl/worksheets/sheet1.xml")
    read(content.getvalue(), "in.xlsx")
    start = sheet.header_offset + len(sheet.FileHeader())
    for place in range(start, start + sheet.compress_size - 2, 11):
        broken = bytearray(content.getvalue())
        broken[place] ^= 0xFF
        with pytest.raises(SourceError, match="cut short or damaged"):
            read(bytes(broken), "in.xlsx")
