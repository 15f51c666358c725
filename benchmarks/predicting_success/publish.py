"""From the finished rounds to models.csv, the figures in reports, and the manual's tables."""

import csv
import json
import re
from pathlib import Path

import numpy as np

from lamaudit.measures.headlines import HEADLINES
from lamaudit.report.audit import predicting

from .analysis import chosen_measures, judge
from .design import ROUNDS, SETTINGS
from .trials import round_file

MODELS_FILE = Path(__file__).with_name("models.csv")
PAGE = Path(__file__).parents[2] / "docs" / "predicting-success.md"
FLOOR, CEILING = 0.1, 0.9

_ERRORS = [
    error + form
    for error in ("additivity", "reversibility")
    for form in ("", "_centred", "_mean", "_ratio", "_expectation", "_squared_residual")
]
_LOWER = [
    *_ERRORS,
    *("cycle_transfer", "shift_response", "light_response", "overlay_response"),
    *("own_decoder_gain_other_code", "recording_accuracy", "code_offset_share"),
]
_HIGHER = [
    *("own_decoder_gain", "own_decoder_gain_lost", "own_decoder_gain_cycled_code"),
    *("additivity_destroyed_over_real", "code_effective_rank", "code_usage", "code_perplexity"),
    *(
        f"{test}_{by}"
        for test in ("succession", "direction")
        for by in ("linear", "mlp", "additivity")
    ),
]
_OF_ACTIONS = ["action_r2_code", "action_r2_code_and_source", "action_r2_gain", "code_action_share"]
SIGNS = {
    **{name: 1 if headline.higher_is_better else -1 for name, headline in HEADLINES.items()},
    **dict.fromkeys(_LOWER, -1),
    **dict.fromkeys(_HIGHER + _OF_ACTIONS, 1),
}
"""Each measure, and whether higher (1) or lower (-1) is taken to be better."""

_COLUMNS = ["setting", "run", "step", "success", *SIGNS]


def _rows(out):
    """A row for each model and reference of the finished rounds. A failure stops everything."""
    for setting in SETTINGS:
        paths = [round_file(out, setting, runs) for runs in ROUNDS]
        records = [json.loads(path.read_text()) for path in paths if path.exists()]
        for record in records:
            if record["failures"]:
                raise SystemExit(f"{setting.name}: {record['failures']}")
            for one in record["models"]:
                numbers = {**one["measures"], "success": np.mean(one["success"])}
                shown = {name: f"{numbers[name]:.5g}" for name in _COLUMNS if name in numbers}
                yield {"setting": setting.name, "run": one["run"], "step": one["step"], **shown}
        for arm, success in records[0]["references"].items() if records else ():
            yield {"setting": setting.name, "run": arm, "success": f"{np.mean(success):.5g}"}


def read_models():
    """By setting, the rows of models.csv, without their empty cells. A reference has no step."""
    found = {}
    with MODELS_FILE.open(newline="") as stream:
        for row in csv.DictReader(stream):
            numbers = {name: float(row[name]) for name in _COLUMNS[2:] if row[name]}
            found.setdefault(row["setting"], []).append({"run": row["run"], **numbers})
    return found


def _describe(name, rows):
    models = [row for row in rows if "step" in row]
    success = np.array([one["success"] for one in models])
    return {
        "name": name,
        "chooses": next(one.chooses for one in SETTINGS if one.name == name),
        "models": len(models),
        "runs": len({one["run"] for one in models}),
        "quartiles": np.quantile(success, [0, 0.25, 0.5, 0.75, 1]).round(3).tolist(),
        "at_floor": int((success < FLOOR).sum()),
        "at_ceiling": int((success > CEILING).sum()),
        "lost_at_random": round(float(success.max() - success.mean()), 3),
        **{row["run"]: row["success"] for row in rows if "step" not in row},
    }


def judged_measures(rows, keep=lambda model: True):
    """Each measure's result in each setting in which it ranks the models that are kept."""
    kept = {
        name: [one for one in each if "step" in one and keep(one)] for name, each in rows.items()
    }
    found = {
        measure: {name: one for name in kept if (one := judge(kept[name], measure, sign))}
        for measure, sign in SIGNS.items()
    }
    return {measure: by_setting for measure, by_setting in found.items() if by_setting}


def figures(rows):
    """What the package ships."""
    settings, measures = [_describe(*each) for each in rows.items()], judged_measures(rows)
    return {
        "format": predicting.FORMAT,
        "settings": settings,
        "chosen": chosen_measures(measures, [one["name"] for one in settings if one["chooses"]]),
        "lower_is_better": [name for name in measures if SIGNS[name] < 0],
        "measures": measures,
    }


def _markdown(columns, rows):
    lines = [columns, ["---", *["--:"] * (len(columns) - 1)], *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _by_measure(study, measures, cell):
    names = [one["name"] for one in study["settings"]]
    rows = [
        [
            f"`{measure}`" + " (lower)" * (SIGNS[measure] < 0),
            *(cell(measures[measure][name]) if name in measures[measure] else "" for name in names),
        ]
        for measure in predicting.best_first(study)
        if measure in measures
    ]
    return _markdown(["Measure", *names], rows)


def _tables(study, rows):
    settings = [
        [
            *(one["name"], one["models"], one["runs"]),
            " / ".join(f"{value:.2f}" for value in one["quartiles"]),
            *(one["at_floor"], one["at_ceiling"]),
            *(f"{one[name]:.2f}" for name in ("few-labels", "all-labels", "lost_at_random")),
        ]
        for one in study["settings"]
    ]
    columns = ["Setting", "Models", "Runs", "Success: least, quartiles, most"]
    columns += [f"Under {FLOOR}", f"Over {CEILING}", "Few labels", "All labels", "Lost at random"]
    shown = [*HEADLINES, "additivity", "reversibility", "own_decoder_gain", "cycle_transfer"]
    working = judged_measures(rows, lambda model: model["success"] >= FLOOR)
    return {
        "settings": _markdown(columns, settings),
        "measures": _by_measure(
            study,
            study["measures"],
            lambda one: f"{predicting.in_brief(one)}; {100 * one['success_lost']:.0f}",
        ),
        "off the floor": _by_measure(
            study, {name: working[name] for name in shown if name in working}, predicting.in_brief
        ),
    }


def publish(out):
    """Write everything that rests on the study. Without ``out``, models.csv stays as it is."""
    if out is not None:
        found = list(_rows(out))
        if not found:
            raise SystemExit(f"{out} holds no finished round.")
        with MODELS_FILE.open("w", newline="") as stream:
            writer = csv.DictWriter(stream, _COLUMNS, lineterminator="\n")
            writer.writeheader()
            writer.writerows(found)
    rows = read_models()
    study = figures(rows)
    # One line for each measure in each setting.
    text = re.sub(r"\n {4,}|\n {3}(?=})", " ", json.dumps(study, indent=1))
    predicting.FIGURES_FILE.write_text(text + "\n")
    page = PAGE.read_text(encoding="utf-8")
    for name, table in _tables(study, rows).items():
        page = re.sub(rf"(<!-- table: {name} -->\n)(\|.*\n)*", rf"\1{table}\n", page)
    PAGE.write_text(page, encoding="utf-8")
    print("The rule chooses, with labels and without:", *study["chosen"])
