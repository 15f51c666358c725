"""``lamaudit collect``."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from lamaudit.api.command import command
from lamaudit.audit.flow import Audit, Part, run_audit
from lamaudit.core.errors import InputError
from lamaudit.core.results import Results
from lamaudit.core.settings import resolve
from lamaudit.sources.plan.plan import Plan
from lamaudit.sources.plan.source import ReturnedFiles
from lamaudit.sources.settings import CollectSettings
from lamaudit.sources.trained.source import subject as of_trained

_SUBJECT = "This audits {name}, from the codes of runs that were trained outside lamaudit."
_PLAN_PROVENANCE = ("identity", "command", "settings")
_OWN_SAMPLER = (
    "Training drew its own starts and gaps under the same swap; the errors are scored on the "
    "plan's windows."
)


def collect(folder: str | Path, *, config: str | Path | None = None, **settings: Any) -> Results:
    """Finish a plan's audit from the codes that have come back, and write the report beside them.

    Cells without codes are listed in ``failures``; call it again as they arrive.

    Args:
        folder: What ``plan`` wrote.
        config: A TOML file of settings.
        settings: Any flag of ``lamaudit collect``, such as ``composition="rotation"``.
    """
    chosen, plan = resolve(CollectSettings, settings, config), Plan(folder)
    family = chosen.naming.family(plan.settings.naming.family("your model"))
    if plan.settings.models and chosen.naming.name:
        raise InputError("has named its models, so --name does not apply", "Leave it out.", folder)
    planned = plan.settings.changed(
        execution=chosen.execution.changed(device="cpu"),  # Scoring needs no GPU.
        report=chosen.report,
        questions=tuple(plan.questions),
    )
    kind, subject = "collect", _SUBJECT.format(name=family)
    if planned.queries_only:
        kind, subject = "score", of_trained(planned.models or [family])
    with command(["collect", folder], folder, chosen) as run:
        audit = Audit(
            kind,
            subject,
            [Part(plan.dataset, ReturnedFiles(plan, family, chosen), planned, is_encoded=True)],
            departures=[_OWN_SAMPLER] if planned.own_sampler else [],
            provenance={"plan": {key: plan.record[key] for key in _PLAN_PROVENANCE}},
        )
        if not planned.queries_only:
            run.will_train(planned.design.seeds)
        return run.publish(run_audit(audit, run.store))
