"""The two simulated worlds of ``demo --paper``, side by side."""

from __future__ import annotations

from lamaudit.report.audit.layout import AuditIndex, figure, section, seed_dots
from lamaudit.report.audit.succession import CHANCE, STATISTICS, rate_dots
from lamaudit.report.exhibits import DotPanel, Section


def outcomes_section(index: AuditIndex) -> Section | None:
    errors, rates, deciding = [], [], []
    for subject in index.main if index.results.kind == "demo" else ():
        found = index.finding("succession", subject)
        if found is None or "statistic" not in found.details:
            continue
        statistic = found.details["statistic"]
        label = f"{subject.model.dataset}: {found.verdict}"
        deciding.append(f"{STATISTICS[statistic].lower()} in {subject.model.dataset}")
        pair = rate_dots(index, subject, label, f"succession_{statistic}")[:2]
        rates += pair
        for dots, on in zip(pair, ("real", "destroyed"), strict=True):
            values = index.own(subject, on).by_seed("additivity").values()
            errors.append(seed_dots(label, dots.series, dots.colour, values))
    panels = [
        DotPanel("Additivity error", errors, "The algebraic error", log=True),
        DotPanel("True successor picked (%)", rates, "The succession test", [CHANCE]),
    ]
    return section(
        "Two worlds, side by side",
        "The left panel shows the error that papers report. The right one shows whether the code "
        "can tell which frame follows which: it has learned that only where black lies to the "
        "right of red. Compare how the two panels rank the worlds.",
        figure(
            "outcomes",
            "A low error and learned succession are separate questions",
            "Each dot is a seed, and the mark their mean. Each world's label gives its succession "
            f"verdict. The win rate is of the statistic that decided it: {', '.join(deciding)}.",
            panels if rates else [],
            columns=2,
        ),
        main=True,
    )
