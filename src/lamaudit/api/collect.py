"""``lamaudit collect``."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from lamaudit.api.provenance import provenance
from lamaudit.api.publish import publish
from lamaudit.audit.conclusions import combine
from lamaudit.audit.protocol import departures, note_seeds, seed_warnings
from lamaudit.core.folder import open_run_folder
from lamaudit.core.results import Results
from lamaudit.core.settings import resolve
from lamaudit.sources import given
from lamaudit.sources.plan.plan import Plan
from lamaudit.sources.plan.source import audit_plan
from lamaudit.sources.scoring import family_name
from lamaudit.sources.settings import CollectSettings

_SUBJECT = "This audits {name}, from the codes of runs that were trained outside lamaudit."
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
    planned, family = plan.settings, family_name(chosen.name or plan.settings.name, "your model")
    with open_run_folder(folder, chosen) as opened:
        part = audit_plan(plan, family, chosen, opened.store)
        record = provenance(["collect", folder], chosen)
        record["plan"] = {key: plan.record[key] for key in ("identity", "command", "settings")}
        if planned.queries_only:
            results = combine([part], "score", given.SUBJECT.format(name=family))
        else:
            results = combine([part], "collect", _SUBJECT.format(name=family))
            record["planned_seeds"] = note_seeds(opened.path, planned.seeds)
            record["departures"] = departures(planned, [part])
            record["departures"] += [_OWN_SAMPLER] if planned.own_sampler else []
            results.warnings += seed_warnings(results, planned.seeds, record["planned_seeds"])
        results.provenance = record
        return publish(results, opened.path)
