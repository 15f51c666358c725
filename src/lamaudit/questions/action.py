"""The ``action`` finding: what does the constraint do to decodable action content?"""

from __future__ import annotations

from collections.abc import Iterator

from lamaudit.core.formatting import decimals
from lamaudit.core.results import Finding
from lamaudit.questions.contrasts import Resampling, contrast, probe_score
from lamaudit.questions.subjects import Subject, arm_mean
from lamaudit.questions.wording import what_would_help, with_contrast

PROBES = {"action_r2": "R\N{SUPERSCRIPT TWO}", "balanced_accuracy": "balanced accuracy"}
_VERDICTS = {"above": "raises", "below": "lowers", "unresolved": "unresolved"}
_TREATMENTS = {"repair": "the repair objective", "anchor": "anchoring"}


def action_findings(
    subject: Subject, objective: str, variant: str, resampling: Resampling, margin: float
) -> Iterator[Finding]:
    """From the code, then from the states. With anchoring, both arms are anchored."""
    anchored = objective == "algebra+anchor" and bool(subject.arm("anchor", "real", variant))
    treated = subject.arm(objective, "real", variant)
    baseline = subject.arm("anchor" if anchored else "unconstrained", "real", variant)
    treatment = _TREATMENTS.get(objective, "the constraint")
    if objective == "algebra+anchor" and not anchored:
        treatment = "the constraint with anchoring"
    cells = [cell for arm in (treated, baseline) for of_seed in arm.values() for cell in of_seed]
    for probe, unit in PROBES.items():
        # A fixed state is the same in every arm, so there is nothing to compare.
        for level in ("code",) if subject.key.state == "fixed" else ("code", "states"):
            measure = f"{probe}_{level}"
            if not all(measure in cell.scores.items for cell in cells):
                continue
            found = contrast(treated, baseline, probe_score(resampling, measure), resampling.groups)
            if found is None:
                continue
            with_it, without, source, gain = (
                arm_mean(arm, found.seeds, name, own_pairing=False)
                for arm, name in (
                    (treated, measure),
                    (baseline, measure),
                    (treated, f"{probe}_source"),
                    (treated, f"{probe}_gain"),
                )
            )
            # A change that is sure to lie within the margin is level, however consistent it is.
            verdict = "level" if found.is_within(margin) else _VERDICTS[found.decision()]
            what = f"what a linear probe reads from the {level}"
            opening = {
                "level": f"{treatment.capitalize()} leaves {what} level, within {margin:g}",
                "unresolved": f"It is open whether {treatment} changes {what}",
            }.get(verdict, f"{treatment.capitalize()} {verdict} {what}")
            note = what_would_help(found, margin) if verdict == "unresolved" else ""
            if verdict in ("raises", "lowers") and abs(found.effect.mean) < margin:
                note = f"The change is consistent, but may be within the margin of {margin:g}."
            finding = Finding(
                "action",
                verdict,
                subject.columns(objective, variant, measure),
                subject.describe(objective, variant, "" if level == "code" else "from the states"),
                f"{opening}: {unit} {decimals(without)} without it, {decimals(with_it)} with it. "
                f"The source frame alone gives {decimals(source)}, and the code adds "
                f"{decimals(gain)} to that.",
                note=note,
                estimate_name=f"change in {unit} from the {level}",
                details={"with": with_it, "without": without, "source": source, "margin": margin},
            )
            yield with_contrast(finding, found, logarithms=False)
