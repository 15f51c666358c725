"""Small hand-made results and exhibits, with names that are awkward in every output format."""

import io

from lamaudit.core.notices import Notice
from lamaudit.core.results import Finding, Results, Row
from lamaudit.report.exhibits import (
    DotPanel,
    Dots,
    Figure,
    Guide,
    ImagePanel,
    PlotPanel,
    Section,
    Series,
    Strong,
    Table,
)

AWKWARD_NAMES = [
    "<script>alert(1)</script> & <img src=x>",
    r"50% of $x_1^2$ #3 {a} ~ \input{b} \\",
    "[1] first",
    '*star* _under_ `tick` | "quote" a--b',
    "=SUM(A1:A9)",
    "_hidden",
    "café Ångström Łódź λ=0.1 机器人 🤖",
    "two\nlines\x1b[31m",
]


def finding(question="constraint", verdict="lowers", dataset="kitchen", **more):
    facts = {
        "key": {"dataset": dataset, "state": "learned"},
        "subject": f"the model on {dataset}",
        "summary": f"The {question} came out {verdict}.",
        "primary": True,
        "estimate": 4.2,
        "estimate_name": "corrected fold",
        "interval": (3.0, 5.8),
        "seed_interval": (3.1, 5.7),
        "seeds": 6,
        "positive": 5,
        "sign_p": 0.0625,
    }
    return Finding(question, verdict, **{**facts, **more})


def small_results(dataset="kitchen", value=0.25, verdict="lowers"):
    return Results(
        kind="run",
        subject=f"Reference models on {dataset}.",
        rows=[Row(dataset=dataset, seed=str(s), measure="other", value=value + s) for s in (0, 1)],
        findings=[finding(verdict=verdict, dataset=dataset)],
        warnings=[Notice("pilot", f"Few seeds on {dataset}.")],
        provenance={"command": "lamaudit run", "settings": {"seeds": 2}, "departures": []},
    )


def awkward_table():
    rows = [[name, Strong("0.5"), "\N{MINUS SIGN}1"] for name in AWKWARD_NAMES]
    columns = ["[name]", (AWKWARD_NAMES[1], "R²"), (AWKWARD_NAMES[1], "ε ± 3")]
    return Table("names", AWKWARD_NAMES[1], " ".join(AWKWARD_NAMES), columns, rows)


def awkward_figure():
    from matplotlib.image import imsave

    picture = io.BytesIO()
    imsave(picture, [[0, 1], [1, 0]], format="png")
    dots = [Dots(name, [0.1, 0.2], 0.15, (0.1, 0.3), series=name) for name in AWKWARD_NAMES]
    curve = Series(AWKWARD_NAMES[1], [1, 2, 4], [3, 2, 1], [2, 1, 0.5], [4, 3, 2])
    panels = [
        DotPanel("error", dots, AWKWARD_NAMES[1], [Guide(1, "baseline")], log=True),
        PlotPanel("steps", "error", [curve], log_y=True),
        ImagePanel(picture.getvalue(), "frames"),
    ]
    return Figure("names", AWKWARD_NAMES[0], AWKWARD_NAMES[3], panels, columns=2)


def awkward_sections():
    return [Section(AWKWARD_NAMES[0], AWKWARD_NAMES[1], [awkward_table(), awkward_figure()])]


def awkward_results():
    results = small_results(AWKWARD_NAMES[0])
    results.findings += [
        finding(verdict="unresolved", dataset=name, primary=False) for name in AWKWARD_NAMES[1:]
    ]
    results.failures = {name: f"Traceback:\n{name}" for name in AWKWARD_NAMES[:2]}
    results.provenance["departures"] = AWKWARD_NAMES
    return results
