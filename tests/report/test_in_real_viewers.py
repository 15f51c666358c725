"""The page in Chromium, and the tables and figures in pdflatex."""

import shutil
import subprocess

import pytest
from support.gallery import AWKWARD_NAMES, awkward_results, awkward_sections
from support.tiny_runs import paper_run, score_run

from lamaudit.cli.main import main
from lamaudit.report.render import render

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    awkward = tmp_path_factory.mktemp("awkward")
    render(awkward_results(), awkward_sections(), awkward)
    table = awkward / "scores.csv"
    scores = [
        f"{arm},{seed},{len(arm) * seed % 7}" for arm in ("a_b", "c&d 5%") for seed in range(6)
    ]
    table.write_text("\n".join(["arm,seed,score", *scores]))
    made = {name: tmp_path_factory.mktemp(name) for name in ("paper", "score", "seeds")}
    paper_run(made["paper"])
    score_run(made["score"])
    assert (
        main(["seeds", str(table), "--compare", "a_b", "c&d 5%", "--out", str(made["seeds"])]) == 0
    )
    return {"awkward": awkward, **made}


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "this test needs chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.mark.parametrize("width", [1400, 380])
def test_the_page_is_offline_silent_and_fits(browser, folders, width):
    for folder in folders.values():
        address, requests, complaints = (folder / "report.html").as_uri(), [], []
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.on("request", lambda request, seen=requests: seen.append(request.url))
        for event in ("console", "pageerror", "dialog", "requestfailed"):
            page.on(event, lambda problem, seen=complaints: seen.append(problem))
        page.goto(address)
        assert [url for url in requests if not url.startswith("data:")] == [address]
        assert complaints == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        loaded = page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
        assert loaded == [True] * len(loaded)
        assert page.locator("figure > img").count() == len(list(folder.glob("figures/*.pdf")))
        assert len(page.inner_text("body").split()) <= 900
        if folder == folders["awkward"]:
            assert AWKWARD_NAMES[0] in page.inner_text(".subject")


@pytest.mark.parametrize("graphicx", [False, True])
def test_tables_and_figures_compile(folders, tmp_path, graphicx):
    body = []
    for folder in folders.values():
        body += [rf"\input{{{path}}}\clearpage" for path in folder.glob("tables/*.tex")]
        body += [
            rf"\input{{{folder}/methods.tex}}",
            rf"\graphicspath{{{{{folder}/figures/}}}}" * graphicx,
        ]
        for path in folder.glob("figures/*.tex") if graphicx else []:
            body.append(rf"\input{{{path}}}\clearpage")
    packages = r"\usepackage{booktabs,graphicx}" if graphicx else r"\usepackage{booktabs}"
    style = (
        r"[twocolumn]{article}\usepackage[margin=0.7in]{geometry}\sloppy"
        if graphicx
        else "{article}"
    )
    lines = [rf"\documentclass{style}", packages, r"\begin{document}", *body, r"\end{document}"]
    (tmp_path / "paper.tex").write_text("\n".join(lines))
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert (tmp_path / "paper.aux").read_text().count("newlabel{tab:") == sum(
        "/tables/" in line for line in body
    )
    assert "Float too large" not in done.stdout
    assert not graphicx or r"Overfull \hbox" not in done.stdout
