"""What was read, split and dropped."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lamaudit.core.formatting import count, number
from lamaudit.core.results import variant_parts, variant_text
from lamaudit.report.audit.effects import selection_table
from lamaudit.report.audit.layout import AuditIndex, Heading, section, table
from lamaudit.report.exhibits import Section

_SPLITS = ("train", "val", "test")


def _name(described: Mapping[str, Any], several_gaps: bool) -> str:
    gap = variant_text(gap=described["facts"].get("gap")) if several_gaps else ""
    return ", ".join(filter(None, (described["name"], described.get("encoder"), gap)))


def _fact(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_fact, value))
    if isinstance(value, Mapping):
        return ", ".join(f"{name}: {_fact(inner)}" for name, inner in value.items())
    return number(value) if value is None or isinstance(value, float) else str(value)


def data_section(index: AuditIndex) -> Section | None:
    sizes, facts = [], []
    several_gaps = any("gap" in variant_parts(subject.variant) for subject in index.scored)
    for described in index.results.datasets:
        label = _name(described, several_gaps)
        splits = [described["splits"][split] for split in _SPLITS]
        counts = [split[kind] for kind in ("recordings", "transitions") for split in splits]
        used = described.get("recordings_used", {}).get("test", {})
        counts += [used.get("triples"), used.get("probes")]
        counts += [sum(described["dropped"].values()), described["feature_size"]]
        sizes.append([label, *map(count, counts)])
        dropped = {f"dropped: {reason}": amount for reason, amount in described["dropped"].items()}
        for name, value in {**described["facts"], **dropped}.items():
            facts.append([label, name.replace("_", " "), _fact(value)])
    columns: list[Heading] = [
        (kind, split) for kind in ("Recordings", "Transitions") for split in _SPLITS
    ]
    used_for = [("Test recordings used", kind) for kind in ("errors", "probes")]
    return section(
        "Data",
        "Whole recordings go to one split. Models and probes are fitted on the training split, "
        "choices are made on validation, and results are from the test split unless named "
        "otherwise.",
        table(
            "data",
            "Sizes",
            "What each data set holds.",
            ["Data", *columns, *used_for, "Dropped", "Features"],
            sizes,
        ),
        table(
            "data_facts",
            "Details",
            "How each data set was read and prepared.",
            ["Data", "Fact", "Value"],
            facts,
            2,
        ),
        selection_table(index),
    )
