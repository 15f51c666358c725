"""What a run gives for a paper: its methods paragraph, captions, and figures of one column."""

import re
import shutil
from pathlib import Path

import pytest

import lamaudit
from lamaudit.core.storage.results_io import read_results
from lamaudit.report import figures
from lamaudit.report.exhibits import DotPanel, Dots, Figure, Table
from lamaudit.report.latex import figure_tex, table_tex
from lamaudit.report.methods import methods_paragraph

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format_1"


@pytest.mark.parametrize(
    ("name", "said", "unsaid"),
    [
        ("run", ["108 transitions", "8 for training, 1 for validation and 3", "2 seeds"], "scored"),
        ("score", ["scored 1 trained model without retraining", "conditional"], ".py"),
        (
            "plan",
            ["40 steps", "3 seeds", "at most 500 triples", "at most 500 pairs"],
            "reference models",
        ),
        ("policy", ["4 demonstrations", "10 episodes"], "recordings were"),
    ],
)
def test_the_methods_describe_the_run(name, said, unsaid):
    paragraph = methods_paragraph(read_results(FORMAT_1 / name))
    assert [words for words in said if words not in paragraph] == []
    assert unsaid not in paragraph


def test_captions_name_the_data_and_seeds_and_no_equation_of_another_paper(tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "draw", lambda figure: (b"pdf", b"svg"))
    folder = Path(shutil.copytree(FORMAT_1 / "run", tmp_path / "run"))
    lamaudit.report(folder)
    floats = [path.read_text() for path in folder.glob("*/*.tex")]
    assert len(floats) > 15 and (folder / "methods.tex").is_file()
    assert all("Data: features; 2 seeds.}" in text for text in floats)


@pytest.mark.parametrize(("panels", "inches", "kind"), [(2, 3.4, "figure"), (12, 7.4, "figure*")])
def test_a_figure_takes_one_column_if_it_fits(panels, inches, kind):
    figure = Figure("f", "Title", "", [DotPanel("error", [Dots("arm", [1, 2])])] * panels, 3)
    assert rf"\begin{{{kind}}}" in figure_tex(figure)
    if kind == "figure":
        width = re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", figures.draw(figure)[0])[1]
        assert float(width) / 72 == pytest.approx(inches)


def test_a_wide_table_takes_both_columns():
    assert r"\begin{table*}" in table_tex(Table("t", "T", "", ["heading"] * 12, [["1"] * 12]))
