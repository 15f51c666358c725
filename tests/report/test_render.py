import html
import itertools
from xml.etree import ElementTree

from support.gallery import (
    AWKWARD_NAMES,
    awkward_figure,
    awkward_results,
    awkward_table,
    finding,
    small_results,
)

from lamaudit.report import figures
from lamaudit.report.exhibits import DotPanel, Dots, Figure, Section, Table
from lamaudit.report.latex import escape, table_tex
from lamaudit.report.methods import scope
from lamaudit.report.render import page_html, render
from lamaudit.report.verdicts import answers, is_fault


def dots(*values):
    return Figure("dots", "Dots", "", [DotPanel("error", [Dots("arm", values)], log=True)])


def table(name):
    return Table(name, "Title", "", ["arm", "error"], [["a", "1"]])


def show(folder, *exhibits):
    render(small_results(), [Section("Section", "", exhibits)], folder)


def test_an_edited_page_is_kept_and_a_copy_without_the_record_loses_nothing(tmp_path):
    show(tmp_path, table("same"), table("edited"), table("gone"))
    (tmp_path / "report.html").write_text("my page")
    (tmp_path / "tables/edited.tex").write_text("my table")
    (tmp_path / ".outputs.json").unlink()
    show(tmp_path, table("same"), table("edited"))
    kept = {path.name: path.read_text() for path in tmp_path.rglob("*.bak")}
    assert kept == {"report.html.bak": "my page", "edited.tex.bak": "my table"}
    assert (tmp_path / "tables/gone.tex").is_file()


def test_stale_exhibits_go_and_the_users_files_stay(tmp_path):
    show(tmp_path, table("old"), table("old_edited"), table("kept"), dots(1))
    tables = tmp_path / "tables"
    for name in ("mine", "old_edited", "kept"):
        (tables / f"{name}.tex").write_text("first edit")
    show(tmp_path, table("kept"))
    (tables / "kept.tex").write_text("second edit")
    show(tmp_path, table("kept"))
    assert {path.name: path.read_text() for path in tables.iterdir()} == {
        "mine.tex": "first edit",
        "old_edited.tex": "first edit",
        "kept.tex": table_tex(table("kept"), scope(small_results())),
        "kept.tex.bak": "first edit",
        "kept.tex.bak1": "second edit",
    }
    assert not list((tmp_path / "figures").iterdir())


def svg_texts(svg):
    texts = ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
    return [text.text.strip() for text in texts]


def test_figures_keep_names_as_text():
    pdf, svg = figures.draw(awkward_figure())
    assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf
    assert {*AWKWARD_NAMES[:-1], "baseline", "steps", "error"} <= set(svg_texts(svg))
    assert svg_texts(svg).count("_hidden") == 2  # On the axis, and in the legend.


def test_a_zero_error_stays_visible_and_drawing_is_repeatable():
    first = figures.draw(dots(0.0, 10.0, 100.0))
    assert "0" in svg_texts(first[1])
    assert figures.draw(dots(0.0, 10.0, 100.0)) == first


def test_the_page_escapes_names_and_puts_failures_before_verdicts():
    page = page_html(awkward_results(), [Section("Names", "", [awkward_table()])], {})
    assert "<script" not in page and "<img" not in page
    assert all(name in html.unescape(page) for name in AWKWARD_NAMES)
    assert page.index("2 cells failed or missing") < page.index("The constraint came out lowers")


def test_the_page_names_a_subject_that_disagrees():
    results = small_results()
    results.findings.insert(0, finding(dataset="agrees", primary=False))
    assert 'class="dissent"' not in page_html(results, [], {})
    results.findings.insert(0, finding(verdict="raises", dataset="surgery", primary=False))
    page = page_html(results, [], {})
    assert "About: the model on kitchen" in page
    assert "raises</span> for the model on surgery." in page


def test_only_answers_that_speak_against_the_model_are_marked():
    asked = itertools.product(("informative", "leakage"), ("yes", "no", "unresolved"))
    assert [one for one in asked if is_fault(*one)] == [("informative", "no"), ("leakage", "yes")]


def test_dissent_names_a_subject_under_the_same_measure_first():
    def found(verdict, state, measure="additivity"):
        key = {"state": state, "measure": measure}
        return finding("certificate", verdict, key=key, subject=f"{state} {measure}", primary=False)

    findings = [found("refuted", "a"), found("survives", "a", "ratio"), found("survives", "b")]
    assert answers(findings)[0].dissent == {"survives": "b additivity and 1 other"}


def test_a_long_table_continues_in_further_floats():
    rows = [["model", f"row{number}", "1"] for number in range(80)]
    tex = table_tex(Table("long", "Title", "", ["a", "b", "c"], rows, labels=2))
    assert (tex.count(r"\begin{table}"), tex.count("model &"), tex.count(r"\label")) == (3, 3, 1)
    assert all(f"& row{number} &" in tex for number in range(80))


def test_latex_escapes():
    assert escape(r"5% a_b & \x") == r"5\% a\_b \& \textbackslash{}x"
    assert escape("e\u0301 λ Δ a--b 机") == r"\'{e} $\lambda$ $\Delta$ a-{}-b {[}U+673A{]}"
    assert table_tex(awkward_table()).isascii()
