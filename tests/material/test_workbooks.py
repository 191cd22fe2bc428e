"""A cell is what its sheet shows, and each sheet has its own columns."""

import io
import zipfile
from datetime import date, time, timedelta

import pytest

from deeptutor_mcp.material.decks.jobs import Sides
from deeptutor_mcp.material.decks.tables.number_formats import as_shown
from deeptutor_mcp.material.reasons import UnusableFileError
from tests.support.decks import sides, workbook, zipped
from tests.support.material import linked, upload, words_of

TWO_SHEETS = workbook(
    "xlsx",
    Japanese=[["会う", "あう", "to meet"], ["青", "あお", "blue"]],
    German=[["dog", "Hund", "Hunde"], ["cat", "Katze", "Katzen"]],
)


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (0.125, "0%", "13%"),
        (2.5, "# ?/?", "2 1/2"),
        (2, "# ?/?", "2"),
        (0.5, "# ?/8", "4/8"),
        (-1234.5, "#,##0.00_);[Red](#,##0.00)", "(1,234.50)"),
        (-5.5, "#,##0.00\\ [$€-407]", "-5.50 €"),
        (9.81, '0.0" m/s²"', "9.8 m/s²"),
        (37, 'General"°C"', "37°C"),
        (6.022e23, "0.00E+00", "6.02E+23"),
        (1234567, "000-0000", "123-4567"),
        (1500, "[>999]0,;0", "1500"),
        (True, "General", "TRUE"),
        (date(1989, 11, 9), "mm-dd-yy", "1989-11-09"),
        (date(1989, 11, 9), "ddd, d mmm yy", "Thu, 9 Nov 89"),
        (date(1989, 10, 9), "[$-407]d\\. mmmm yyyy;@", "9. Oktober 1989"),
        (date(1989, 11, 9), 'yyyy"年"m"月"d"日"', "1989年11月9日"),
        (time(20, 5), "h:mm AM/PM", "8:05 PM"),
        (time(0, 3, 7), "mm:ss", "03:07"),
        (timedelta(hours=36), "[h]:mm", "36:00"),
    ],
)
def test_a_value_in_its_format(value, number_format, shown):
    assert as_shown(value, number_format) == shown


@pytest.mark.parametrize("kind", ["xlsx", "xls", "ods"])
def test_numbers_are_as_the_sheet_shows_them(read, kind):
    formats = {"21%": (0.21, "0%"), "1/3": (1 / 3, "# ?/?"), "$5.50": (5.5, '"$"0.00'), "020": (20, "000")}
    formats["8:30"] = (8.5 / 24, "h:mm")
    rows = [[f"Say {shown}", (value, shown if kind == "ods" else code)] for shown, (value, code) in formats.items()]
    assert [back for _, back in sides(read(workbook(kind, Sheet=rows), f".{kind}"))] == list(formats)


@pytest.mark.parametrize("kind", ["xlsx", "xls", "ods"])
def test_bold_is_kept_where_it_marks_a_part_of_a_cell(read, kind):
    rows = [[["м", "у", "ка"], "torment"], [["мук", "а"], "flour"]]
    assert sides(read(workbook(kind, Sheet=rows), f".{kind}")) == [("м**у**ка", "torment"), ("мук**а**", "flour")]


def test_sheets_with_the_same_headings_share_a_choice(read):
    sheets = {name: [["German", "English", "French"], [f"{name} de", "en", f"{name} fr"]] for name in ("One", "Two")}
    outcome = read(workbook("xlsx", **sheets), ".xlsx", choices=(Sides(1, 3, sheet="One"),))
    assert sides(outcome) == [("One de", "One fr"), ("Two de", "Two fr")]


def test_the_model_is_asked_about_each_sheet_and_a_repeat_answers_no_other(learner):
    upload(learner, TWO_SHEETS, "a.xlsx", subject="Words")
    import_id = learner.call("start_session", subject="Words")["added_material"][0]["import_id"]
    for _ in range(2):
        asked = learner.write("add_material", import_id=import_id, columns={"front": 1, "back": 3})
        assert asked["suggested_columns"]["sheet"] == "German"
    unnamed = learner.error("add_material", import_id=import_id, columns={"front": 2, "back": 1}, confirm=True)
    assert "German" in unnamed["message"]
    learner.write("add_material", import_id=import_id, columns={"front": 2, "back": 1, "sheet": "German"})
    cards = {card["front"]: card["back"] for card in learner.call("list_cards", subject="Words")["cards"]}
    assert cards == {"会う": "to meet", "青": "blue", "Hund": "dog", "Katze": "cat"}


@pytest.mark.slow
def test_the_page_asks_about_each_sheet_and_can_leave_one_out(learner, browser, state):
    link = learner.write("add_material", subject="Words")["upload_url"]
    assert "This sheet is: Japanese" in words_of(upload(learner, TWO_SHEETS, "a.xlsx", link))
    page = browser.new_page(java_script_enabled=False)
    page.goto(str(linked(learner, link).url))
    page.select_option("[name=back]", "3")
    page.select_option("[name=example]", "2")
    page.click("text=Add the cards")
    assert "Hunde" in page.inner_text("table")
    page.click("text=Leave this sheet out")
    assert page.inner_text("strong") == "Cards added: 2"
    assert page.inner_text("details").split("\n") == ["Skipped: 1 · This whole sheet is left out.", "German"]
    assert list((state / "uploads").iterdir()) == []


def test_a_workbook_whose_formats_cannot_be_read_is_refused(read):
    with zipfile.ZipFile(io.BytesIO(workbook("xlsx", Sheet=[["Oxygen in air", (0.21, "0%")]]))) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["xl/styles.xml"] = members["xl/styles.xml"].replace(b"<font>", b'<font><u val="wavy"/>')
    with pytest.raises(UnusableFileError, match="save it again"):
        read(zipped(members), ".xlsx")


def test_the_model_is_told_how_to_answer_a_preview(learner):
    upload(learner, TWO_SHEETS, "a.xlsx", subject="Words")
    import_id = learner.call("start_session", subject="Words")["added_material"][0]["import_id"]
    assert "columns.skips_sheet" in learner.write("add_material", import_id=import_id)["notice"]
    bank = "Question,A,B,C,Answer\n1 + 1?,3,1,2,2\n2 + 1?,3,2,1,3\n"
    assert "send suggested_columns" in learner.write("add_material", subject="Sums", text=bank, kind="cards")["notice"]
