"""From a finished study to results.json, and from that to the manual's tables.

results.json also has the measures that this study removed from ``--compare-by``. Scoring anew
cannot give those rows again.
"""

import json
import re
from pathlib import Path

import numpy as np

from .analysis import chosen, judge, predicts_nothing
from .design import MAPS, NO_CODE, SETTINGS, TRUE_ACTION, WITH_ACTIONS, WITHOUT_ACTIONS

RESULTS = Path(__file__).with_name("results.json")
PAGE = Path(__file__).parents[2] / "docs" / "evidence.md"
FORMAT = 1
FLOOR = 0.1


def _gathered(folder):
    """One setting, with each model's numbers in the order of ``models``."""
    codes, rankings = (
        json.loads((folder / f"{n}.json").read_text()) for n in ("success", "rankings")
    )
    references = {name: codes.pop(name) for name in (NO_CODE, TRUE_ACTION)}
    columns = next(iter(codes.values()))
    return {
        "models": list(codes),
        **{column: [round(one[column], 4) for one in codes.values()] for column in columns},
        "references": {name: {m: one[m] for m in MAPS} for name, one in references.items()},
        "rankings": {
            name: {
                "needs": one["needs"],
                "has_best": one["best"] is not None,
                "places": [list(one["order"]).index(model) + 1 for model in codes],
            }
            for name, one in rankings.items()
        },
    }


def read_results():
    """The published study, by setting."""
    return json.loads(RESULTS.read_text())["settings"]


def _success(found, maps=MAPS):
    return np.mean([found[name] for name in maps], axis=0)


def judged_rankings(settings, maps=MAPS, floor=0):
    """Each ranking's result in each setting, among the models whose success reaches ``floor``."""
    judged = {}
    for setting, found in settings.items():
        kept = _success(found) >= floor
        success = _success(found, maps)[kept]
        runs = np.array([name.rpartition("-")[0] for name in found["models"]])[kept]
        for name, one in found["rankings"].items():
            places = np.array(one["places"])[kept]
            judged.setdefault(name, {})[setting] = judge(places, success, runs, one["has_best"])
    return judged


def choices(settings):
    """What the rule chooses with actions, with frames alone, and with features alone."""
    judged, rankings = judged_rankings(settings), next(iter(settings.values()))["rankings"]

    def needing(*kinds):
        return {name: judged[name] for name, one in rankings.items() if one["needs"] in kinds}

    present = {WITH_ACTIONS: judged[WITH_ACTIONS]}
    return (
        chosen(present | needing("actions"), WITH_ACTIONS),
        chosen(needing("motion", "")),
        chosen(needing("decoder", "")),
    )


def _markdown(rows):
    lines = [["", *SETTINGS], ["---", *["--:"] * len(SETTINGS)], *rows]
    return "\n".join(f"| {' | '.join(line)} |".replace("-0.", "\N{MINUS SIGN}0.") for line in lines)


def _cell(one):
    lost = f"{100 * one.lost:.0f}" if one.names_a_best else "none"
    return f"{one.correlation:.2f} ({one.interval[0]:.2f}…{one.interval[1]:.2f}); {lost}"


def _described(found):
    success = _success(found)

    def by_map(rates):
        return "/".join(f"{100 * rates(name):.0f}" for name in MAPS)

    return {
        "Labels alone": f"{100 * found['references'][NO_CODE]['mlp']:.0f}",
        "Median code": by_map(lambda name: np.median(found[name])),
        "Best code": by_map(lambda name: found[name][success.argmax()]),
        "True action as code": by_map(found["references"][TRUE_ACTION].get),
        f"Models under {FLOOR:.0%}": str((success < FLOOR).sum()),
        "Random pick's loss": f"{100 * (success.max() - success.mean()):.0f}",
    }


def tables(settings):
    """The manual's tables, by name."""
    described, judged = list(map(_described, settings.values())), judged_rankings(settings)
    by_default = [judged.pop(name) for name in (WITH_ACTIONS, WITHOUT_ACTIONS)]
    measures = sorted(judged, key=lambda at: -sum(one.correlation for one in judged[at].values()))
    titles = {
        name: f"**`{name}`**" if judged[name] in by_default else f"`{name}`" for name in measures
    }
    titles |= {name: f"`{name}`†" for name in measures if predicts_nothing(judged[name])}
    # The gain can take over from a default's first measure, which then needs a row of its own.
    for name, found in zip((WITH_ACTIONS, WITHOUT_ACTIONS), by_default, strict=True):
        if found not in judged.values():
            titles[name], judged[name] = f"**Default {name}**", found
    return {
        "settings": _markdown([name, *(one[name] for one in described)] for name in described[0]),
        "measures": _markdown([titles[n], *map(_cell, judged[n].values())] for n in titles),
    }


def publish(out):
    """Write all that rests on the study. Without ``out``, results.json stays as it is."""
    if out is not None:
        found = {"format": FORMAT, "settings": {name: _gathered(out / name) for name in SETTINGS}}
        # One line for each list.
        text = re.sub(r"\[[^]]*]", lambda m: " ".join(m[0].split()), json.dumps(found, indent=1))
        RESULTS.write_text(text + "\n")
    settings, page = read_results(), PAGE.read_text(encoding="utf-8")
    for name, table in tables(settings).items():
        page = re.sub(rf"(<!-- table: {name} -->\n)(\|.*\n)*", rf"\1{table}\n", page)
    PAGE.write_text(page, encoding="utf-8")
    print("The rule chooses, with actions, frames alone and features alone:", *choices(settings))
    parts = {f"{name} map": {"maps": [name]} for name in MAPS} | {"off the floor": {"floor": FLOOR}}
    for title, part in parts.items():
        judged = judged_rankings(settings, **part)
        for name in (WITH_ACTIONS, WITHOUT_ACTIONS):
            print(f"Default {name}, {title}:", " | ".join(map(_cell, judged[name].values())))
