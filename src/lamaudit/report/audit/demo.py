"""The two contrasts that the demo is built to show."""

from __future__ import annotations

from lamaudit.measures.headlines import HEADLINES
from lamaudit.report.audit.layout import AuditIndex, figure, section, seed_dots
from lamaudit.report.audit.pictures import gallery
from lamaudit.report.audit.succession import CHANCE, STATISTICS, rate_dots
from lamaudit.report.exhibits import DotPanel, Dots, Section

_ACTION_GAIN = HEADLINES["action_gain"]


def two_models_section(index: AuditIndex) -> Section | None:
    errors, gains = [], []
    for subject in index.scored if index.results.kind == "demo" else ():
        arm, name = index.own(subject), subject.model.family
        errors.append(Dots(name, [], arm.mean("additivity"), arm.interval("additivity")))
        if found := index.finding(_ACTION_GAIN.question, subject):
            gains.append(Dots(name, [], found.estimate, found.interval, note=found.verdict))
    panels = [
        DotPanel(
            "Additivity error (lower looks better)", errors, "The usual error", include=(0, 1)
        ),
        DotPanel(
            "Action gain (higher is better)", gains, "Does it give the action?", include=(0, 1)
        ),
    ]
    shown = figure(
        "two_models",
        "Two pixel models, chosen to show that the lower error can miss the action",
        "Action gain is the R² that the code adds to a probe of the source frame. The 95% "
        "intervals are over test recordings.",
        panels if gains else [],
    )
    if shown is None:
        return None
    predictions = (gallery(described, "predictions") for described in index.results.datasets)
    return Section(
        "Two models, chosen to differ",
        "Both models were trained to predict the pixel world's next frame. Model A has a wide code "
        "and no algebraic loss. Model B has a code of two numbers, and a loss that makes its codes "
        "compose. They were chosen to show what can happen, and say nothing of how often "
        "it does. Look at whether each decoder moves the red dot.",
        [shown],
        main=True,
        galleries=list(filter(None, predictions)),
    )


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
