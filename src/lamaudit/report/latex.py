"""Tables, figures and a paragraph for a paper. They compile with pdflatex."""

from __future__ import annotations

import re
import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from lamaudit.core.formatting import one_line
from lamaudit.report.exhibits import (
    Exhibit,
    Figure,
    Strong,
    Table,
    column_groups,
    column_titles,
    row_groups,
)

_LETTERS = {
    **{c: "\\" + c for c in "&%$#_{}"},
    # After a line break, LaTeX would read these as the break's own arguments.
    **{c: "{" + c + "}" for c in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "\N{EN DASH}": "{--}",
    "\N{EM DASH}": "{---}",
    "\N{LEFT SINGLE QUOTATION MARK}": "{`}",
    "\N{RIGHT SINGLE QUOTATION MARK}": "{'}",
    "\N{LATIN SMALL LETTER DOTLESS I}": r"\i{}",
    "“": "{``}",
    "”": "{''}",
    "…": r"\ldots{}",
    **{c: f"\\{name}{{}}" for c, name in zip("øØłŁ", ("o", "O", "l", "L"), strict=True)},
    **{c: f"\\{name}{{}}" for c, name in zip("ßæÆœ", ("ss", "ae", "AE", "oe"), strict=True)},
}
_MATHS = {
    "\N{MINUS SIGN}": "-",
    "\N{MULTIPLICATION SIGN}": r"\times",
    "±": r"\pm",
    "≤": r"\leq",
    "≥": r"\geq",
    "≈": r"\approx",
    "→": r"\rightarrow",
    "↑": r"\uparrow",
    "↓": r"\downarrow",
    "∞": r"\infty",
    "·": r"\cdot",
    "‖": r"\|",
    "°": r"^\circ",
    "²": "^2",
    "†": r"\dagger",
    "µ": r"\mu",
    "ε": r"\varepsilon",
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
_GREEK = re.compile(
    r"GREEK (?:SMALL LETTER (?!OMICRON)(\w+)|CAPITAL LETTER (DELTA|SIGMA|PHI|OMEGA))"
)
_WRAP_BEYOND = 45
_CHARACTERS_IN_A_WRAPPED_CELL = 26
_LINES_A_PAGE = 36
_CHARACTERS_IN_A_COLUMN = 64


def _character(character: str) -> str:
    if character in _LETTERS:
        return _LETTERS[character]
    if character.isascii():
        return character
    if character in _MATHS:
        return f"${_MATHS[character]}$"
    if greek := _GREEK.fullmatch(unicodedata.name(character, "")):
        return (
            "$\\"
            + (greek[1] or "").lower().replace("lamda", "lambda")
            + (greek[2] or "").title()
            + "$"
        )
    base, *marks = list(unicodedata.normalize("NFD", character))
    if base.isascii() and base.isalpha() and marks and all(mark in _ACCENTS for mark in marks):
        for mark in marks:
            base = f"\\{_ACCENTS[mark]}{{{base}}}"
        return base
    return f"{{[}}U+{ord(character):04X}{{]}}"


def escape(text: str) -> str:
    """Plain text as ASCII LaTeX. A character that pdflatex cannot set shows its code point."""
    composed = unicodedata.normalize("NFC", one_line(text))
    # An empty group keeps two hyphens, quotes or commas from joining into one sign.
    parts = re.split(r"(?<=-)(?=-)|(?<=')(?=')|(?<=,)(?=,)", composed)
    return "{}".join("".join(map(_character, part)) for part in parts)


def _line(cells: list[str]) -> str:
    return "    " + " & ".join(cells) + r" \\"


def _header(table: Table) -> list[str]:
    lines, cells, rules, column = [], [], [], 1
    for title, width in column_groups(table):
        cells.append(f"\\multicolumn{{{width}}}{{c}}{{{escape(title)}}}")
        if title:
            rules.append(f"\\cmidrule(lr){{{column}-{column + width - 1}}}")
        column += width
    if rules:
        lines += [_line(cells), "    " + " ".join(rules)]
    return [*lines, _line([escape(title) for title in column_titles(table)])]


def _cell(text: str) -> str:
    return f"\\textbf{{{escape(text)}}}" if isinstance(text, Strong) else escape(text)


def _body(table: Table) -> list[str]:
    lines: list[str] = []
    for first, *rest in row_groups(table):
        if lines and table.labels > 1:
            lines.append(r"    \addlinespace")
        lines += [_line([*map(_cell, row)]) for row in (first, *(["", *row[1:]] for row in rest))]
    return lines


def _alignment(table: Table, column: int) -> str:
    if max((len(row[column]) for row in table.rows), default=0) > _WRAP_BEYOND:
        return r"p{0.4\linewidth}"
    return "l" if column < max(table.labels, table.texts) else "r"


def _is_wide(table: Table) -> bool:
    """Whether it would have to shrink much to fit one column of a two-column page."""
    columns = zip(column_titles(table), *table.rows, strict=True)
    width = sum(2 + min(_WRAP_BEYOND, max(map(len, column))) for column in columns)
    return width > _CHARACTERS_IN_A_COLUMN


def _caption(exhibit: Exhibit, scope: str, kind: str) -> list[str]:
    text = escape(f"{exhibit.title}. {exhibit.caption} {scope}")
    return [f"  \\caption{{{text}}}", f"  \\label{{{kind}:{exhibit.name}}}"]


def _float(table: Table, caption: list[str], star: str) -> list[str]:
    alignment = "".join(_alignment(table, column) for column in range(len(table.columns)))
    return [
        f"\\begin{{table{star}}}",
        r"  \centering\small\setlength{\tabcolsep}{4pt}",
        *caption,
        f"  \\sbox0{{\\begin{{tabular}}{{{alignment}}}",
        r"    \toprule",
        *_header(table),
        r"    \midrule",
        *_body(table),
        r"    \bottomrule",
        r"  \end{tabular}}",
        r"  \ifdefined\resizebox\ifdim\wd0>\linewidth",
        r"    \sbox0{\resizebox{\linewidth}{!}{\box0}}",
        r"  \fi\fi\usebox0",
        f"\\end{{table{star}}}",
    ]


def _pages(table: Table) -> list[list[Sequence[str]]]:
    """The rows of each page. A cell that wraps, and the space before a group, take room too."""
    wrapping = [at for at in range(len(table.columns)) if _alignment(table, at).startswith("p")]
    pages: list[list[Sequence[str]]] = [[]]
    used = 0.0
    for group in row_groups(table):
        used += 0.5 * (table.labels > 1)
        for row in group:
            shown = (row[at] for at in wrapping if at or row is group[0])
            height = max(1, -(-max(map(len, shown), default=0) // _CHARACTERS_IN_A_WRAPPED_CELL))
            if pages[-1] and used + height > _LINES_A_PAGE:
                pages.append([])
                used = 0
            pages[-1].append(row)
            used += height
    return pages


def table_tex(table: Table, scope: str = "") -> str:
    """A ``table`` float, continued in further floats where it would overflow a page.

    Args:
        scope: The caption's last sentence, which names the data and the seeds.
    """
    lines = [r"% Needs \usepackage{booktabs}. With graphicx too, it shrinks to the line width."]
    caption, star = [*_caption(table, scope, "tab"), r"  \smallskip"], "*" * _is_wide(table)
    for rows in _pages(table):
        lines += _float(replace(table, rows=rows), caption, star)
        caption = [f"  Table~\\ref{{tab:{table.name}}}, continued.\\par\\smallskip"]
    return "\n".join(lines) + "\n"


def figure_tex(figure: Figure, scope: str = "") -> str:
    """A ``figure`` float for the PDF of the same name. ``scope`` is as for ``table_tex``."""
    star = "" if figure.fits_a_column else "*"
    lines = [
        r"% Needs \usepackage{graphicx}, and this folder in \graphicspath.",
        f"\\begin{{figure{star}}}",
        r"  \centering",
        f"  \\includegraphics[width=\\linewidth,height=0.8\\textheight,keepaspectratio]"
        f"{{{figure.name}.pdf}}",
        *_caption(figure, scope, "fig"),
        f"\\end{{figure{star}}}",
    ]
    return "\n".join(lines) + "\n"


def paragraph_tex(text: str) -> str:
    """Plain text as a LaTeX paragraph."""
    return textwrap.fill(escape(text), 98, break_on_hyphens=False, break_long_words=False) + "\n"
