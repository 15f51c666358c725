"""Every verdict, from codes whose errors are set by hand."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from lamaudit.api.audits import audit_each
from lamaudit.audit.cells import design_cells
from lamaudit.audit.prepare import prepare
from lamaudit.audit.settings import AuditSettings
from lamaudit.audit.source import CellGroup, CodeSource
from lamaudit.core.hashing import random_stream
from lamaudit.core.store import Store
from lamaudit.data.worlds import simulate
from lamaudit.measures.codes import Codes

WORLD = simulate("exchangeable", recordings=40, frames=12)
QUESTIONS = ("constraint", "certificate", "action")


def noisy(size, potential=WORLD.controllable, spread=0.0):
    """A difference of states plus noise, which sets both errors to about ``size``."""

    def code(pairs, cell):
        rng = random_stream(cell.label)
        step = potential[pairs[:, 1]] - potential[pairs[:, 0]]
        return step + size * np.exp(spread * (-1) ** cell.seed) * rng.standard_normal(step.shape)

    return code


def zero(pairs, cell):
    return np.zeros((len(pairs), 4))


def constant(pairs, cell):
    return np.ones((len(pairs), 4))


class ByHand(CodeSource):
    """Codes from a function for each arm. A ``lost`` model is planned first, and never scored."""

    def __init__(self, codes, lost):
        self.codes, self.lost = codes, lost

    def groups(self, data):
        def encode(request):
            for cell in request.cells:
                pairs = request.pairs(cell)
                values = self.codes[cell.objective, cell.trained_on](pairs, cell)
                yield cell, {"": Codes(pairs, values)}

        cells = design_cells(data.settings, "by-hand", "", "post")
        groups = [CellGroup({cell: cell.label for cell in cells}, encode)]
        if self.lost:
            lost = replace(cells[-1], family=self.lost, objective="algebra")
            groups.insert(0, CellGroup({lost: "lost"}, "It failed."))
        return groups


@pytest.fixture
def audit(tmp_path_factory):
    def run(baseline, real, twin, dataset=WORLD.dataset, lost=None, **chosen):
        quick = {"bootstrap_draws": 200, "horizons": (), "workers": 1}
        settings = AuditSettings(**{"questions": QUESTIONS, **quick, **chosen})
        data = prepare(dataset, settings, Store(tmp_path_factory.mktemp("store")))
        codes = {
            ("untrained", ""): noisy(30),
            ("unconstrained", "real"): baseline,
            ("algebra", "real"): real,
            ("algebra", "destroyed"): twin,
        }
        return audit_each([data], lambda _: ByHand(codes, lost), "run", "")

    return run


def primary(results, question):
    return next(f for f in results.findings if f.primary and f.question == question)


@pytest.mark.parametrize(
    ("baseline", "real", "twin", "constraint", "certificate"),
    [
        (noisy(0.1), noisy(0.01), noisy(0.02), "lowers", "refuted"),
        (noisy(0.1), noisy(0.01), noisy(0.5), "lowers", "survives"),
        (noisy(0.1), noisy(0.3), noisy(0.5), "raises", "unresolved"),
        (noisy(0.1), noisy(0.1, spread=0.5), noisy(0.5), "unresolved", "unresolved"),
        (noisy(0.1), noisy(0.01), noisy(0.1, spread=0.5), "lowers", "unresolved"),
        (noisy(0.1), zero, noisy(0.5), "lowers", "unresolved"),
        (noisy(0.1), noisy(0.01), constant, "lowers", "unresolved"),
        (noisy(1e-8), noisy(1e-9), noisy(1e-9), "unresolved", "unresolved"),
    ],
)
def test_constraint_and_certificate(audit, baseline, real, twin, constraint, certificate):
    results = audit(baseline, real, twin, questions=("constraint", "certificate"))
    assert results.verdicts["constraint"] == constraint
    assert results.verdicts["certificate"] == certificate
    for finding in results.findings:
        assert finding.verdict != "unresolved" or "help" in finding.note
    codes = {notice.code for notice in results.warnings}
    assert ("zero-code" in codes, "constant-code" in codes) == (real is zero, twin is constant)


@pytest.mark.parametrize(
    ("baseline", "real", "verdict"),
    [
        (noisy(1.0), noisy(0.1), "raises"),
        (noisy(0.1), noisy(0.01, WORLD.nuisance), "lowers"),
        (noisy(0.05), noisy(0.05), "level"),
        (noisy(1.0), noisy(1.0, spread=0.5), "unresolved"),
    ],
)
def test_action(audit, baseline, real, verdict):
    assert audit(baseline, real, None, questions=("action",)).verdicts["action"] == verdict


def test_questions_that_cannot_be_asked_say_why(audit):
    blind = replace(WORLD.dataset, action=None)
    results = audit(noisy(0.1), None, noisy(0.5), blind, questions=("certificate",))
    assert results.verdicts["constraint"] == "not-tested"
    assert "trained on real pairings" in primary(results, "certificate").note
    results = audit(noisy(0.1), noisy(0.1), None, blind, questions=("action",), seeds=2)
    assert results.verdicts["certificate"] == results.verdicts["action"] == "not-tested"
    assert "neither actions nor labels" in primary(results, "action").note


def test_the_numbers_follow_from_the_rows(audit):
    results = audit(noisy(0.1), noisy(0.02, spread=0.2), noisy(0.03), seeds=3, realisations=3)

    def errors(objective, trained_on):
        wanted = ("additivity", objective, trained_on, trained_on or "real")
        rows = results.rows
        found = [
            r.value for r in rows if (r.measure, r.objective, r.trained_on, r.scored_on) == wanted
        ]
        return np.reshape(found, (3, -1))

    rand, rec, alg = (
        errors("untrained", ""),
        errors("unconstrained", "real"),
        errors("algebra", "real"),
    )
    constraint, logs = primary(results, "constraint"), np.log(rec / alg).ravel()
    assert constraint.estimate == pytest.approx(stats.gmean((rec / alg).ravel()))
    interval = stats.ttest_1samp(logs, 0).confidence_interval()
    assert constraint.seed_interval == pytest.approx(np.exp(interval))
    assert constraint.details["raw_fold"] == pytest.approx(rand.mean() / alg.mean())
    assert constraint.details["share"] == pytest.approx((rec - alg).sum() / (rand - alg).sum())
    assert (constraint.positive, constraint.sign_p) == (3, 0.25)

    twins, certificate = errors("algebra", "destroyed"), primary(results, "certificate")
    assert (twins.shape, certificate.seeds) == ((3, 3), 3)
    assert certificate.estimate == pytest.approx(stats.gmean((twins / rec).ravel()))


def test_an_effect_that_differs_between_recordings_needs_more_of_them(audit):
    def uneven(pairs, cell):
        recording = WORLD.dataset.state_recording[pairs[:, 0]]
        quiet, loud = noisy(0.02)(pairs, cell), noisy(0.3)(pairs, cell)
        return np.where((recording % 5 < 3)[:, None], quiet, loud)

    finding = primary(audit(noisy(0.1), uneven, None, questions=("constraint",)), "constraint")
    assert finding.seed_interval[0] > 1 > finding.recording_interval[0]
    assert finding.verdict == "unresolved"
    assert "more recordings would help" in finding.note


def test_one_seed_is_conditional(audit):
    finding = primary(audit(noisy(0.1), noisy(0.01), noisy(0.01), seeds=1), "certificate")
    assert (finding.verdict, finding.seed_interval) == ("refuted", None)
    assert "conditional" in finding.note


def test_no_other_model_stands_in_for_a_primary_one_that_failed(audit):
    results = audit(noisy(0.1), noisy(0.01), noisy(0.01), lost="failed", seeds=2)
    assert set(results.verdicts.values()) == {"not-tested"}
    assert "failed" in primary(results, "certificate").subject
    assert "refuted" in {finding.verdict for finding in results.findings}


def test_a_refutation_by_a_zero_code_says_so(audit):
    finding = primary(audit(noisy(0.1), noisy(0.01), zero, seeds=2), "certificate")
    assert finding.verdict == "refuted"
    assert "are zero" in finding.details["degenerate"]
