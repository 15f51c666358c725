"""What ``score`` makes of a setting's models, with the actions and with them hidden."""

import json
from unittest import mock

import lamaudit
from lamaudit.audit import conclusions
from lamaudit.audit.comparison import compare_models
from lamaudit.measures.headlines import RANKING

from .design import RUNS, WITH_ACTIONS, WITHOUT_ACTIONS
from .models import load_models
from .recordings import episodes, write

# Those whose measures are judged, with actions and without.
_QUESTIONS = {True: ("leakage", "action-content", "transfer"), False: ("leakage", "informative")}


def contest(out, setting, models, has_actions):
    """Run ``score`` as a user would, and give what it ranked, to be ranked by other measures."""
    training, held_out = episodes(out, setting)
    recordings = [
        {
            "id": f"episode_{number}",
            "frames": {f"camera_{at}": view for at, view in enumerate(one.frames.swapaxes(0, 1))},
            "actions": one.actions if has_actions else None,
        }
        for number, one in enumerate(training + held_out)
    ]
    unseen = out / setting.name / "unseen.txt"
    write(unseen, "\n".join(one["id"] for one in recordings[len(training) :]).encode())
    with mock.patch.object(conclusions, "compare_models", wraps=compare_models) as ranking:
        results = lamaudit.score(
            recordings,
            model=models,
            out=out / setting.name / ("score" if has_actions else "score-hidden"),
            test_recordings=unseen,
            questions=_QUESTIONS[has_actions],
            max_pairs=2000,
            **{"gap": 1, "camera": "all", "action_offset": 0 if has_actions else None},
            **{
                "encode_batch": 256,
                "workers": 1,
                "device": "cpu",
                "page": False,
                "pictures": False,
            },
        )
    if results.failures:
        raise SystemExit(f"{setting.name}: {results.failures}")
    return ranking.call_args.args[0]


def score(out, setting):
    """Store the order and the pick under both defaults, and under every measure.

    A measure that needs no actions is taken with them hidden.
    """
    models, found = load_models(out, setting, RUNS), {}
    for default, has_actions in ((WITH_ACTIONS, True), (WITHOUT_ACTIONS, False)):
        scored = contest(out, setting, models, has_actions)
        measures = [by for by, one in RANKING.items() if one.needs_actions == has_actions]
        for by in (None, *measures):
            ranked = compare_models(scored, by)
            values = {one["name"]: one["validation"] for one in ranked["models"]}
            needs = RANKING[by].needs if by else None
            found[by or default] = {"needs": needs, "best": ranked["best"], "order": values}
    write(out / setting.name / "rankings.json", json.dumps(found, indent=1).encode())
