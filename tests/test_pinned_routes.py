"""Every route, run afresh, gives the rows, verdicts and keys in ``fixtures/pinned_routes.json``.

That file has a line for each group of rows, each question and each kind of trained weights. After
a deliberate change, rewrite the lines that it concerns, and read the difference:

    python tests/test_pinned_routes.py 'rows/probe_*' 'method/keys/*'

A pattern is matched against the end of a line's name.
"""

import hashlib
import json
import math
import os
import re
import shutil
import sys
import tempfile
from collections import defaultdict
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import pytest
import torch
from support.released import under_released_names

import lamaudit

FIXTURES = Path(__file__).resolve().parent / "fixtures"
PINNED = FIXTURES / "pinned_routes.json"
CPU = {"device": "cpu", "workers": 1}
SMALL = {"max_triples": 60, "succession_transitions": 100, "bootstrap_draws": 200, **CPU}
TINY = {"batch": 16, "hidden_width": 8, "state_width": 4, "code_width": 8}
ALGEBRA = {"questions": ["constraint", "certificate"], "realisations": 1}
POLICIES = {"seeds": 1, "epochs": 2, "episodes": 4, "labels": 8, "pictures": False, **CPU}
POLICIES |= {"demos": 8, "pretrain_demos": 8, "probe_demos": 8}
# On so few pairs, rounding decides some of a classifier's answers. Only their texts are pinned.
UNSTEADY = re.compile(r".*(_mlp|classifier_accuracy|verdicts/succession)")


def reference():
    design = {"seeds": 2, "realisations": 1, "steps": 20, "states": "learned"}
    return lamaudit.run("features.npz", out="out", **design, **TINY, **SMALL)


def recipe():
    design = {"recipe": "code/recipe.py:train", "seeds": 2, "steps": 20}
    return lamaudit.run("features.npz", out="out", **design, **ALGEBRA, **SMALL)


def method():
    sizes = {"max_recordings": 12, "image_size": 8, "recipe_args": {"hidden_width": 8}}
    design = {"method": "alam", "seeds": 1, "steps": 3, "questions": "constraint"}
    return lamaudit.run("pixel-world", out="out", pictures=False, **design, **sizes, **SMALL)


def score():
    model = {"model": "code/model.py:load", "checkpoint": sorted(Path("checkpoints").iterdir())}
    return lamaudit.score("features.npz", out="out", held_out=True, **model, **SMALL)


def plan():
    planned = lamaudit.plan("features.npz", out="out", seeds=3, **ALGEBRA, **SMALL)
    bends = {("algebra", "real"): 0.05, ("unconstrained", "real"): 0.3}
    for cell in planned.cells.values():
        source, target = (planned.observations()(states) for states in cell.pairs.T)
        bend = bends.get((cell.objective, cell.trained_on), 1.5)
        codes = target - source + bend * torch.sin(source * target + cell.seed)
        np.save(planned.folder / cell.codes[""], codes.numpy())
    return lamaudit.collect("out", workers=1)


def policy():
    arms = ["unconstrained", "algebra", "algebra-destroyed", "few-labels"]
    return lamaudit.policy("pixel-world", out="out", arms=arms, steps=5, **POLICIES, **TINY)


def policy_of_codes():
    model = {"model": "code/model.py:on_frames", "checkpoint": "checkpoints/step=200.safetensors"}
    return lamaudit.policy("pixel-world", out="out", arms="few-labels", **model, **POLICIES)


def monitor():
    watching = lamaudit.Monitor("features.npz", max_triples=60)
    return watching(lambda source, target: torch.tanh(target - source)[:, :4])


ROUTES = {
    one.__name__: one
    for one in (reference, recipe, method, score, plan, policy, policy_of_codes, monitor)
}


def digest(names):
    """How many names there are, and a hash of them."""
    return f"{len(names)}:{hashlib.sha256(json.dumps(sorted(names)).encode()).hexdigest()[:8]}"


def weighted_mean(values):
    """One number that moves when any value does, or when two change places. None if all are NaN."""
    values = np.array(values, float)
    weights = np.linspace(1, 2, len(values)) * np.isfinite(values)
    if not weights.any():
        return None
    return float(f"{np.average(np.where(weights, values, 0), weights=weights):.6g}")


def summary(route):
    """Run a route in the current folder. Each line has a name, a text and a number."""
    shutil.copytree(FIXTURES / "format_2", ".", dirs_exist_ok=True)
    results = ROUTES[route]()
    if route == "monitor":
        return {f"monitor/rows/{name}": ["", weighted_mean([results[name]])] for name in results}
    assert results.failures == {}
    rows, findings, lines = defaultdict(dict), defaultdict(list), {}
    for key, value in under_released_names(results.rows).items():
        # The bins of a curve, and the ends of an interval, share a line.
        rows[re.sub(r"_(low|high)$|_?\d+", "", key[-1])][key] = value
    for name, group in rows.items():
        lines[f"rows/{name}"] = [digest(group), weighted_mean([group[k] for k in sorted(group)])]
    for found in results.findings:
        findings[found.question].append(found)
    for question, group in findings.items():
        verdicts = " ".join(found.verdict + "*" * found.primary for found in group)
        numbers = [end for found in group for end in (found.estimate, *(found.interval or ()))]
        lines[f"verdicts/{question}"] = [verdicts, weighted_mean(numbers)]
    if results.comparison:
        lines["verdicts/best"] = [results.comparison["best"], None]
    for kind in ("weights", "demonstrations", "pretrained", "policy", "rollouts"):
        keys = [path.stem for path in Path("out/store", kind).glob("*.safetensors")]
        # The key of a policy that clones codes holds a hash of floats, which processors differ in.
        if keys and route != "policy_of_codes":
            lines[f"keys/{kind}"] = [digest(keys), None]
    return {
        f"{route}/{name}": [text, None if UNSTEADY.fullmatch(name) else number]
        for name, (text, number) in lines.items()
    }


def pinned():
    return json.loads(PINNED.read_text(encoding="utf-8"))


def agree(found, expected):
    """The texts are equal, and the numbers are as close as two processors leave them."""
    if found[0] != expected[0] or None in (found[1], expected[1]):
        return found == expected
    return math.isclose(found[1], expected[1], rel_tol=1e-2, abs_tol=1e-4)


@pytest.mark.parametrize("route", ROUTES)
def test_a_route_gives_what_is_pinned(route, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    found = summary(route)
    expected = {name: line for name, line in pinned().items() if name.startswith(f"{route}/")}
    assert found.keys() == expected.keys()
    assert {
        name: {"found": found[name], "pinned": line}
        for name, line in expected.items()
        if not agree(found[name], line)
    } == {}


def rewrite(patterns):
    """Replace, add or drop the pinned lines whose names end in one of the patterns."""

    def is_chosen(name):
        return any(fnmatch(name, f"*{pattern}") for pattern in patterns)

    lines = {name: line for name, line in pinned().items() if not is_chosen(name)}
    for route in ROUTES:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            lines |= {name: line for name, line in summary(route).items() if is_chosen(name)}
            os.chdir(FIXTURES)
    text = ",\n".join(f"{json.dumps(name)}: {json.dumps(lines[name])}" for name in sorted(lines))
    PINNED.write_text(f"{{\n{text}\n}}\n", encoding="utf-8")


if __name__ == "__main__":
    rewrite(sys.argv[1:])
