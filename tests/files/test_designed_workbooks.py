import random
import re
from datetime import datetime
from pathlib import Path
from zipfile import ZipFile

import openpyxl
import pytest
from openpyxl.comments import Comment

import outfall
from outfall import Action
from outfall.formats.xlsx.references import copied
from tests.files.designed import MONEY, design, parts_of, sales, saved_by_libreoffice, with_parts

SHEET = "Q1 & more"
LAYOUTS = [{}, {"excel_table": True}, {"panel": True}, {"excel_table": True, "panel": True}]


def opened(path="book.xlsx"):
    return openpyxl.load_workbook(path)


def assert_holds(rows, path="book.xlsx", *, excel_table=False, panel=False):
    """The rows are there, and all else is where the designer would have put it."""
    book, last = opened(path), 4 + max(len(rows), 1)
    sheet, summary = book[SHEET], book["Summary"]
    found = [[cell.value for cell in row] for row in sheet[f"B5:G{last}"]]
    wanted = [
        [*(datetime(*v.timetuple()[:3]) if k == "day" else v for k, v in row.items())]
        for row in rows
    ] or [[None] * 5]
    assert found == [[*row, f"=E{n}*F{n}"] for n, row in enumerate(wanted, 5)]
    for row in range(5, last + 1):
        assert [sheet[f"{at}{row}"].number_format for at in "DEG"] == ["d mmm yyyy", MONEY, MONEY]
        assert sheet[f"C{row}"].border.bottom.style == "hair"
    assert [sheet[at].value for at in ("B1", "B4", "G4")] == ["Month-end sales", "ID", "Amount"]
    assert [str(cells) for cells in sheet.merged_cells.ranges] == ["B1:G1"]
    assert sheet["B2"].hyperlink.target.endswith("method")
    assert sheet[f"G{last + 1}"].value == f"=SUM(G5:G{last})"
    assert sheet[f"B{last + 3}"].hyperlink.target.endswith("finance")
    assert [rule.sqref.ranges.pop().max_row for rule in sheet.conditional_formatting] == [last]
    assert summary["B1"].value == f"='{SHEET}'!G{last + 1}"
    assert summary["B3"].value == f"=\"G8 \"&COUNTA('{SHEET}'!$C$5:$C${last})"
    assert book.defined_names["units"].attr_text == f"'{SHEET}'!$F$5:$F${last}"
    [chart] = sheet._charts
    assert chart.series[0].val.numRef.f == f"'{SHEET}'!$G$5:$G${last}"
    assert (chart.series[0].tx.strRef.f, chart.anchor._from.row) == (f"'{SHEET}'!G4", last + 4)
    if excel_table:
        assert sheet.tables["Sales"].ref == f"B4:G{last}"
    if panel:
        assert [sheet[at].value for at in ("I5", "J5", "I7", "J7")] == [
            *("Rows", f"=COUNT(B5:B{last})", "With tax", f"=G{last + 1}*1.2")
        ]


@pytest.mark.parametrize("seed", range(8))
def test_any_series_of_modes_keeps_the_design(seed):
    chance, layout, held = random.Random(seed), LAYOUTS[seed % 4], {}
    design("book.xlsx", **layout)
    for mode in ["replace", *chance.choices(["replace", "append", "merge", "delete", "sync"], k=6)]:
        ids = chance.sample(range(12), chance.choice([1, 1, 2, 5, 9]))
        ids = [id for id in ids if mode != "append" or id not in held] or [20 + len(held) % 9]
        if mode == "append" and ids[0] in held:
            continue
        new = {row["id"]: row for row in sales(*ids, price=chance.choice([1.5, 2.25]))}
        options = {"mode": mode} if mode in ("replace", "append") else {"key_columns": ["id"]}
        options |= {"mode": "merge", "delete_missing": True} if mode == "sync" else {"mode": mode}
        outfall.publish(list(new.values()), "book.xlsx", **options)
        if mode == "delete":
            held = {id: row for id, row in held.items() if id not in new}
        else:
            held = new if mode == "replace" else held | new
            held = {id: row for id, row in held.items() if mode != "sync" or id in new}
        assert_holds(list(held.values()), **layout)


def test_libreoffice_calculates_the_right_totals():
    for number, layout in enumerate(LAYOUTS):
        design(f"t{number}.xlsx", **layout)
    # As a spreadsheet program saves them: with shared text, and with results that go out of date.
    templates = saved_by_libreoffice(*(f"t{n}.xlsx" for n in range(4)), folder="templates")
    for number, template in enumerate(templates):
        book = f"{number}.xlsx"
        outfall.publish(sales(1, 2), book, template=str(template))
        outfall.publish(sales(2, 3, 4, 5, 6, price=4), book, mode="merge", key_columns=["id"])
        assert "sample text" in parts_of(template)["xl/sharedStrings.xml"]
        assert not any("sample text" in part for part in parts_of(book).values())
        assert openpyxl.load_workbook(book, data_only=True)["Summary"]["B1"].value is None
    for path, layout in zip(
        saved_by_libreoffice(*(f"{n}.xlsx" for n in range(4))), LAYOUTS, strict=True
    ):
        book = openpyxl.load_workbook(path, data_only=True)
        assert [cell.value for cell in book["Summary"]["B"]] == [82.5, 21, "G8 6"]
        assert [book[SHEET][at].value for at in ("J5", "J7")] == (
            [6, 99] if "panel" in layout else [None] * 2
        )


def test_one_workbook_for_each_region_from_a_template(cli):
    design("t.xlsx", excel_table=True)
    before = Path("t.xlsx").read_bytes()
    for north, south, deleted in ((sales(1), sales(2, 3, 4, 5), 0), (sales(6, 7), sales(8), 5)):
        rows = [row | {"region": "N"} for row in north] + [row | {"region": "S"} for row in south]
        options = {"mode": "replace", "template": "t.xlsx", "new_columns": "ignore"}
        job = outfall.publish(rows, "out/{row.region}.xlsx", **options)
        assert sum(action.deleted for action in job.actions) == deleted
        assert_holds(north, "out/N.xlsx", excel_table=True)
        assert_holds(south, "out/S.xlsx", excel_table=True)
    assert Path("t.xlsx").read_bytes() == before


def test_a_template_only_starts_a_workbook_that_is_appended_to():
    design("t.xlsx")
    for id in (1, 2):
        job = outfall.publish(sales(id), "book.xlsx", mode="append", template="t.xlsx", keep="1d")
    assert_holds(sales(1, 2))
    outfall.undo(job.id)
    assert_holds(sales(1))
    with pytest.raises(outfall.TargetError, match="exists already"):
        outfall.publish(sales(3), "book.xlsx", template="t.xlsx")
    with pytest.raises(outfall.TargetError, match=r"no such sheet\. It has 'Q1 & more', 'Summary'"):
        outfall.publish(sales(3), "other.xlsx::Q2", template="t.xlsx")
    with pytest.raises(outfall.TargetError, match="would lose the rows"):
        outfall.publish(
            sales(3),
            Action(f"book.xlsx::{SHEET}", mode="replace", template="t.xlsx"),
            Action("book.xlsx::Log", mode="append"),
        )


def test_an_empty_result_needs_allow_empty_and_leaves_one_blank_row():
    design("t.xlsx")
    outfall.publish(sales(1, 2), "book.xlsx", template="t.xlsx")
    Path("none.csv").write_text("id,item,day,price,units\n")
    with pytest.raises(outfall.TargetError, match="allow_empty"):
        outfall.publish("none.csv", "book.xlsx", mode="replace", template="t.xlsx")
    outfall.publish("none.csv", "book.xlsx", mode="replace", allow_empty=True)
    assert_holds([])
    outfall.publish(sales(4, 5), "book.xlsx", mode="append")
    assert_holds(sales(4, 5))


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("titled", [True, False])
def test_start_cell(header, titled):
    if titled:
        book = openpyxl.Workbook()
        book.active["A1"] = "Title"
        book.save("book.xlsx")
    options = {"start_cell": "c3", "header": header}
    outfall.publish(
        [{"a": 1, "b": "x"}, {"a": 2, "b": "y"}], "book.xlsx", mode="replace", **options
    )
    outfall.publish([{"a": 3, "b": "z"}], "book.xlsx", mode="replace", **options)
    outfall.publish([{"a": 4, "b": "w"}], "book.xlsx", mode="append", **options)
    sheet = opened().active
    rows = [list(row) for row in sheet.iter_rows(min_row=3, min_col=3, values_only=True)]
    assert rows == [["a", "b"]] * header + [[3, "z"], [4, "w"]]
    assert sheet["A1"].value == ("Title" if titled else None)


@pytest.mark.parametrize("start", [{}, {"start_cell": "C3"}], ids=["corner", "start_cell"])
@pytest.mark.parametrize("blank", ["a", "b", "c", "ab", "bc"])
@pytest.mark.parametrize("mode", ["append", "merge", "replace"])
def test_a_column_of_nulls_keeps_its_place_without_a_header(mode, blank, start):
    options = {"header": False, "verify": True, **start}
    full = [{name: f"{name}{number}" for name in "abc"} for number in range(3)]
    rows = [full[0] | dict.fromkeys(blank), full[1] | dict.fromkeys(blank), full[2]]
    outfall.publish(rows[:1], "book.xlsx", **options)
    if mode == "merge":
        options["key_columns"] = min(set("abc") - set(blank))
    for night in (1, 2):
        outfall.publish([rows[night]], "book.xlsx", mode=mode, **options)
    corner = 3 if start else 1
    found = opened().active.iter_rows(min_row=corner, min_col=corner, values_only=True)
    assert list(found) == [tuple(row.values()) for row in rows[-1 if mode == "replace" else 0 :]]


@pytest.mark.parametrize("start", [{}, {"start_cell": "C3"}], ids=["corner", "start_cell"])
def test_a_new_column_is_refused_without_a_header(start):
    options = {"header": False, "mode": "append", **start}
    outfall.publish([{"a": 1, "c": 3}], "book.xlsx", **options)
    with pytest.raises(outfall.TargetError, match="it has 2, and the result 3"):
        outfall.publish([{"a": 1, "b": 2, "c": 3}], "book.xlsx", **options)


def test_a_lost_column_is_refused_without_a_header_though_another_is_blank():
    outfall.publish([{"a": None, "b": 2, "c": 3}], "book.xlsx", header=False)
    with pytest.raises(outfall.TargetError, match="it has 3, and the result 2"):
        outfall.publish([{"a": 1, "c": 3}], "book.xlsx", header=False, mode="append")


def test_without_a_header_a_blank_column_is_a_gap_unless_the_result_needs_it():
    book = openpyxl.Workbook()
    book.active.append((1, None, 3))
    book.save("book.xlsx")
    outfall.publish([{"a": 4, "c": 6}], "book.xlsx", mode="append", header=False, verify=True)
    outfall.publish([{"a": 7, "b": 8, "c": 9}], "book.xlsx", mode="append", header=False)
    assert list(opened().active.values) == [(1, None, 3), (4, None, 6), (7, 8, 9)]


def test_a_start_cell_that_is_no_cell_is_refused():
    with pytest.raises(outfall.SpecError, match="as in A5"):
        outfall.publish(sales(1), "book.xlsx", start_cell="5A")


def test_a_second_table_below_the_first_moves_with_it():
    book = openpyxl.Workbook()
    for row in [("a", "b"), (1, 2), (), ("c", "d"), (3, 4)]:
        book.active.append(row)
    book.save("book.xlsx")
    outfall.publish([{"a": 5, "b": 6}] * 2, "book.xlsx", mode="replace")
    outfall.publish([{"d": 8, "c": 7}], "book.xlsx", mode="replace")
    assert list(opened().active.values) == [
        ("a", "b"),
        (5, 6),
        (5, 6),
        (None, None),
        ("c", "d"),
        (7, 8),
    ]


def test_a_new_column_joins_the_excel_table():
    design("book.xlsx", excel_table=True)
    rows = [row | {"note": "n"} for row in sales(1)]
    with pytest.raises(outfall.TargetError, match="new_columns=add"):
        outfall.publish(rows, "book.xlsx", mode="replace")
    outfall.publish(rows, "book.xlsx", mode="replace", new_columns="add")
    sheet = opened()[SHEET]
    table = sheet.tables["Sales"]
    assert (table.ref, table.autoFilter.ref, table.column_names[-1]) == ("B4:H5", "B4:H5", "note")
    assert (sheet["H4"].value, sheet["H5"].value) == ("note", "n")
    assert sheet["H4"].fill.fgColor.rgb == sheet["G4"].fill.fgColor.rgb


def test_a_format_never_shows_a_value_as_another_kind():
    design("book.xlsx")
    outfall.publish(
        [{"id": 1, "day": 45000, "price": sales(1)[0]["day"], "item": "007"}],
        "book.xlsx",
        mode="replace",
    )
    row = opened()[SHEET][5]
    assert [cell.value for cell in row[1:5]] == [1, "007", 45000, datetime(2026, 5, 2)]
    assert row[3].border.bottom.style == "hair"


def test_shared_formulas_and_a_pivot_follow():
    def shared(xml):
        xml = xml.replace("<f>E5*F5</f>", '<f t="shared" ref="G5:G7" si="0">E5*F5</f>')
        return re.sub(r"<f>E[67]\*F[67]</f>", '<f t="shared" si="0"/>', xml)

    design("book.xlsx")
    link = '<Relationship Id="p" Type="a/pivotCacheDefinition" Target="pivot.xml"/></Rel'
    with_parts("book.xlsx", sheet1_xml=shared, workbook_xml_rels=lambda x: x.replace("</Rel", link))
    with ZipFile("book.xlsx", "a") as archive:
        source = '<worksheetSource ref="B4:G7" sheet="Q1 &amp; more"/>'
        archive.writestr(
            "xl/pivot.xml", f"<definition><cacheSource>{source}</cacheSource></definition>"
        )
    outfall.publish([{"id": 1}], "book.xlsx", mode="delete", key_columns=["id"])
    assert [cell.value for cell in opened()[SHEET]["G"][4:7]] == ["=E5*F5", "=E6*F6", "=SUM(G5:G6)"]
    assert re.search('refreshOnLoad="1".*ref="B4:G6"', parts_of("book.xlsx")["xl/pivot.xml"])


def setting(**cells):
    def change(sheet):
        for at, value in cells.items():
            sheet[at] = value

    return change


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (setting(H6="checked"), {}, "cells in column H stand beside"),
        (setting(G6="=E6*2"), {}, "formulas in column G differ"),
        (setting(C2="=E7"), {}, "E7 of the sheet 'q1 & more', whose row would go"),
        (setting(J5="panel", A8="Sum"), {}, "wider than it"),
        (lambda sheet: sheet.merge_cells("C5:C6"), {}, "merged cells C5:C6"),
        (lambda sheet: setattr(sheet["G8"], "comment", Comment("?", "a")), {}, "comment on G8"),
        (setting(H4="Note"), {"mode": "drop"}, "its design relies on"),
        (setting(F5="=1", F6="=1", F7="=1"), {}, "computes its column 'Units'"),
    ],
)
def test_what_cannot_be_kept_is_refused(change, options, message):
    design("book.xlsx", change=change)
    before = Path("book.xlsx").read_bytes()
    for dry_run in (True, False):
        with pytest.raises(outfall.TargetError, match=message):
            outfall.publish(sales(1), "book.xlsx", dry_run=dry_run, **{"mode": "replace"} | options)
    assert Path("book.xlsx").read_bytes() == before


@pytest.mark.parametrize(
    ("formula", "below"),
    [
        ("A1+$B$2+C$3+$D4", "A2+$B$2+C$3+$D5"),
        ('LOG10(A1)&"A1"&Q1_total', 'LOG10(A2)&"A1"&Q1_total'),
        ("SUM('It''s A1'!A1:B2,A:A,3:4)", "SUM('It''s A1'!A2:B3,A:A,4:5)"),
        ("Sales[[#This Row],[A1]]*[1]Rates!B2*1E5", "Sales[[#This Row],[A1]]*[1]Rates!B3*1E5"),
    ],
)
def test_only_references_change_in_a_formula(formula, below):
    assert copied(formula, 1) == below
