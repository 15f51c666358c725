"""Every verdict, from codes whose errors are set by hand."""

import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats

from lamaudit.audit.cells import design_cells
from lamaudit.audit.flow import Audit, Part, run_audit
from lamaudit.audit.settings import AuditSettings
from lamaudit.audit.source import CellGroup, CodeSource, Models
from lamaudit.cli.summary import print_summary
from lamaudit.core.hashing import random_stream
from lamaudit.core.results import Row, ScoredCell, Scores
from lamaudit.core.storage.store import Store
from lamaudit.data.worlds import simulate
from lamaudit.measures.algebra.bounds import Bounds
from lamaudit.measures.codes import Codes
from lamaudit.measures.content.collapse import Collapse
from lamaudit.measures.samples import Samples
from lamaudit.models.encode import encode, observe_features
from lamaudit.pairing.pairings import Pairings
from lamaudit.questions import action
from lamaudit.questions.degeneracy import faults
from lamaudit.report.summary import summary_markdown
from lamaudit.stats.effect import Effect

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


def along(potential):
    """A code of 16 dimensions that varies in one."""
    return lambda pairs, cell: noisy(0.01, potential[:, :1])(pairs, cell) * np.arange(16)


class ByHand(CodeSource):
    """Codes from a function for each arm. A ``lost`` model is planned first, and never scored.

    A model named ``collapsed`` may be planned first too.
    """

    def __init__(self, codes, lost, collapsed):
        self.codes, self.lost, self.collapsed = codes, lost, collapsed

    def resolve(self, data):
        def encode(request):
            for cell in request.cells:
                pairs = request.pairs(cell)
                code = self.codes[cell.objective, cell.trained_on]
                code = along(WORLD.nuisance) if cell.family == "collapsed" else code
                codes = code(pairs, cell)
                yield cell, {"": codes if isinstance(codes, Codes) else Codes(pairs, codes)}

        cells = design_cells(data.settings.design, "by-hand", "", "post")
        cells = [replace(cell, family="collapsed") for cell in cells if self.collapsed] + cells
        groups = [CellGroup({cell: cell.label for cell in cells}, encode)]
        if self.lost:
            lost = replace(cells[-1], family=self.lost, objective="algebra")
            groups.insert(0, CellGroup({lost: "lost"}, "It failed."))
        return Models(groups)


@pytest.fixture
def audit(tmp_path_factory):
    def run(baseline, real, twin, dataset=WORLD.dataset, lost=None, collapsed=False, **chosen):
        quick = {"bootstrap_draws": 200, "horizons": (), "workers": 1}
        settings = AuditSettings(**{"questions": QUESTIONS, **quick, **chosen})
        codes = {
            ("untrained", ""): noisy(30),
            ("unconstrained", "real"): baseline,
            ("unconstrained", "destroyed"): baseline,
            ("algebra", "real"): real,
            ("algebra", "destroyed"): twin,
        }
        part = Part(dataset, ByHand(codes, lost, collapsed), settings, is_encoded=True)
        return run_audit(Audit("run", "", [part]), Store(tmp_path_factory.mktemp("store")))

    return run


def numbers(text):
    return [
        float(found) for found in re.findall(r"-?\d+\.\d+", text.replace("\N{MINUS SIGN}", "-"))
    ]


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
        (noisy(0.1), zero, noisy(0.5), "unresolved", "unresolved"),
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


@pytest.mark.parametrize("leak", [1e-4, 100])
def test_a_leak_of_the_pose_is_not_action_content(audit, leak):
    """In this world the source gives half of the action, and the code's step three quarters."""

    def leaking(pairs, cell):
        pose = leak * WORLD.controllable[pairs[:, 0]]
        return np.hstack([noisy(0.01)(pairs, cell)[:, :2], pose])

    def more_of_the_step(pairs, cell):
        return noisy(0.01)(pairs, cell)[:, :3]

    results = audit(leaking, more_of_the_step, None, questions=("action",), seeds=2)
    finding = primary(results, "action")
    assert finding.verdict == "raises"
    assert finding.estimate == pytest.approx(1 / 8, abs=0.04)
    assert "differ in size" in finding.summary
    without, with_it, change, _, _, source, both = numbers(finding.summary)[:7]
    assert (without + change, source + with_it) == pytest.approx((with_it, both))


@pytest.mark.parametrize("actions", ["absolute", "with outliers"])
def test_losing_the_whole_action_is_not_level(audit, actions):
    dataset, pose = WORLD.dataset, WORLD.controllable
    action = pose[dataset.source] + 0.1 * pose[dataset.target]
    if actions == "with outliers":
        action = dataset.action.copy()
        action[::11] += 60 * np.random.default_rng(0).choice([-1, 1], action[::11].shape)
    blind, dataset = noisy(0.01, WORLD.nuisance), replace(dataset, action=action)
    results = audit(noisy(0.01), blind, None, dataset, questions=("action",), seeds=3)
    assert results.verdicts["action"] == "unresolved"
    assert "Neither model adds more than the margin" in primary(results, "action").note


@pytest.mark.parametrize(("kept", "verdict"), [(4, "unresolved"), (1, "lowers")])
def test_a_nonlinear_leak_of_the_pose_is_not_action_content(audit, kept, verdict):
    bent, dataset = np.abs(WORLD.controllable), WORLD.dataset

    def leaking(pairs, cell):
        return np.hstack([noisy(0.01)(pairs, cell), bent[pairs[:, 0]]])

    dataset = replace(dataset, action=dataset.action + 2 * bent[dataset.source])
    step, asked = noisy(0.01, WORLD.controllable[:, :kept]), ("action", "action-content")
    finding = primary(audit(leaking, step, None, dataset, questions=asked, seeds=2), "action")
    assert finding.interval[1] < 0
    assert finding.verdict == verdict


def test_one_large_dimension_does_not_decide_action(audit):
    def step(columns):
        return lambda pairs, cell: noisy(0.01)(pairs, cell)[:, columns]

    rescaled = replace(WORLD.dataset, action=WORLD.dataset.action * [100, 1, 1, 1])
    results = audit(step([0]), step([1, 2, 3]), None, rescaled, questions=("action",), seeds=2)
    finding = primary(results, "action")
    assert finding.verdict == "raises"
    assert finding.details["with"] < 0.1 < 0.9 < finding.details["without"]


def test_action_is_answered_where_some_transitions_have_no_label(audit):
    label = np.where(WORLD.dataset.action[:, 0] > 0, "up", "down")
    label[::5] = ""
    labelled = replace(WORLD.dataset, action=None, action_names=(), label=label)
    blind = noisy(0.01, WORLD.nuisance)
    results = audit(noisy(0.01), blind, None, labelled, questions=("action",), seeds=3)
    assert results.verdicts["action"] == "lowers"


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

    factor, _, _, without, with_it = numbers(constraint.summary.replace("95%", ""))[:5]
    assert factor == pytest.approx(without / with_it, rel=0.01)

    twins, certificate = errors("algebra", "destroyed"), primary(results, "certificate")
    assert (twins.shape, certificate.seeds) == ((3, 3), 3)
    assert certificate.estimate == pytest.approx(stats.gmean((twins / rec).ravel()))
    on_destroyed = certificate.details["ratio_on_destroyed"]["estimate"]
    kept = min(np.log(rec / twins).mean(), -np.log(on_destroyed)) / logs.mean()
    assert certificate.details["share_kept"]["estimate"] == pytest.approx(kept)


def decoding(seen, unseen, gain=1.0):
    """A code with noise in the directions that its decoder reads, and in as many that it drops."""

    def code(pairs, cell):
        step, states = noisy(seen)(pairs, cell), WORLD.controllable[np.unique(pairs)]
        dropped = unseen * random_stream("dropped", cell.label).standard_normal(step.shape)
        return Codes(pairs, np.hstack([step, dropped]), states=states, decoded=gain * step)

    return code


@pytest.mark.parametrize(
    ("constrained", "fold"),
    [(decoding(0.01, 0), 1), (decoding(0.0025, 0), 4), (decoding(0.01, 0, gain=0), None)],
)
def test_the_fold_on_the_decoded_code_leaves_out_what_the_decoder_drops(audit, constrained, fold):
    results = audit(decoding(0.01, 0.1), constrained, None, questions=("constraint",), seeds=3)
    finding = primary(results, "constraint")
    decoded = finding.details["decoded_fold"]
    assert finding.interval[0] > 7
    assert ("once the code is decoded" in finding.headline) == bool(decoded) == bool(fold)
    if fold:
        assert 0.7 * fold < decoded["interval"][0] < fold < decoded["interval"][1] < 1.4 * fold
        assert numbers(finding.headline)[-3] == pytest.approx(decoded["estimate"], rel=0.01)


def test_an_effect_that_differs_between_recordings_needs_more_of_them(audit):
    def uneven(pairs, cell):
        recording = WORLD.dataset.state_recording[pairs[:, 0]]
        quiet, loud = noisy(0.02)(pairs, cell), noisy(0.3)(pairs, cell)
        return np.where((recording % 5 < 3)[:, None], quiet, loud)

    finding = primary(audit(noisy(0.1), uneven, None, questions=("constraint",)), "constraint")
    assert finding.seed_interval[0] > 1 > finding.recording_interval[0]
    assert finding.verdict == "unresolved"
    assert "more recordings would help" in finding.note


@pytest.mark.parametrize(
    ("sizes", "verdict"), [((0.02, 0.13, 0.13), "unresolved"), ((0.02, 0.021, 0.022), "refuted")]
)
def test_realisations_that_all_seeds_share_widen_the_interval(audit, sizes, verdict):
    def twin(pairs, cell):
        return noisy(sizes[cell.realisation])(pairs, cell)

    results = audit(noisy(0.1), noisy(0.01), twin, questions=QUESTIONS[:2], seeds=3, realisations=3)
    finding = primary(results, "certificate")
    assert finding.seed_interval[1] < 1
    assert finding.verdict == verdict
    assert ("more --realisations" in finding.note) == (verdict == "unresolved")


def test_one_seed_is_conditional(audit):
    finding = primary(audit(noisy(0.1), noisy(0.01), noisy(0.01), seeds=1), "certificate")
    assert (finding.verdict, finding.seed_interval) == ("refuted", None)
    assert "conditional" in finding.note


def test_every_verdict_that_a_smaller_code_earns_says_so(audit):
    def smaller(pairs, cell):
        return 0.1 * noisy(0.1)(pairs, cell)

    results = audit(noisy(0.1), smaller, smaller, questions=QUESTIONS[:2], seeds=2)
    earned = [found for found in results.findings if found.verdict in ("lowers", "refuted")]
    assert [found.question for found in earned] == ["constraint", "certificate"]
    assert all("merely shrinks" in found.note for found in earned)


def test_no_other_model_stands_in_for_a_primary_one_that_failed(audit):
    results = audit(noisy(0.1), noisy(0.01), noisy(0.01), lost="failed", seeds=2)
    assert set(results.verdicts.values()) == {"not-tested"}
    assert "failed" in primary(results, "certificate").subject
    assert "refuted" in {finding.verdict for finding in results.findings}


def by_pair(real, destroyed):
    """A code that reads no training data, and is noisier on pairs that are not neighbours."""

    def code(pairs, cell):
        near = np.abs(pairs[:, :1] - pairs[:, 1:]) <= 2
        return np.where(near, noisy(real)(pairs, cell), noisy(destroyed)(pairs, cell))

    return code


@pytest.mark.parametrize(
    ("baseline", "constrained", "above_one"),
    [(noisy(0.1), by_pair(0.05, 0.3), True), (by_pair(0.1, 0.01), by_pair(0.1, 0.01), False)],
)
def test_scoring_on_different_triples_earns_no_verdict(audit, baseline, constrained, above_one):
    results = audit(baseline, constrained, constrained, questions=QUESTIONS[:2], seeds=3)
    finding = primary(results, "certificate")
    assert [end > 1 for end in finding.interval] == [above_one] * 2
    assert finding.verdict == "unresolved"
    assert "On the same" in finding.note


@pytest.mark.parametrize(
    ("twin", "share", "words"),
    [
        (0.0001, 1.0, "gain does not need the real order"),
        (0.02, 0.233, "gain needs the real order"),
    ],
)
def test_a_refutation_is_worded_by_the_share_that_the_twin_keeps(audit, twin, share, words):
    results = audit(noisy(0.1), noisy(0.0001), noisy(twin), questions=QUESTIONS[:2], seeds=3)
    finding = primary(results, "certificate")
    low, high = finding.details["share_kept_on_real"]["interval"]
    assert finding.verdict == "refuted"
    assert share - 0.1 < low < share < high < share + 0.1
    assert finding.summary.startswith(f"Most of the algebraic loss's {words}")


def test_the_paper_s_scoring_leads_and_most_needs_both(audit):
    codes = noisy(0.1), noisy(0.001), by_pair(0.001, 0.04)
    finding = primary(audit(*codes, questions=QUESTIONS[:2], seeds=3), "certificate")
    papers, on_real = (finding.details[f"share_kept{on}"]["estimate"] for on in ("", "_on_real"))
    assert papers < 0.5 < on_real
    assert finding.headline.startswith("Some of the algebraic loss's gain")
    assert numbers(finding.headline)[::3] == pytest.approx([100 * papers, 100 * on_real], abs=0.1)


def test_easier_wrong_pairs_are_no_part_of_the_share(audit):
    """On any one pair, the twin keeps log(0.1 / 0.08) / log(0.1 / 0.01) of the gain."""
    codes = by_pair(0.1, 0.01), by_pair(0.01, 0.01), by_pair(0.08, 0.008)
    finding = primary(audit(*codes, questions=QUESTIONS[:2], seeds=3), "certificate")
    assert finding.details["share_kept"]["estimate"] == pytest.approx(0.097, abs=0.07)
    assert finding.summary.startswith("Most of the algebraic loss's gain needs the real order")


def test_an_error_as_high_as_a_constant_codes_does_not_survive(audit):
    results = audit(noisy(30), noisy(1.2), noisy(30), questions=QUESTIONS[:2], seeds=2)
    finding = primary(results, "certificate")
    assert finding.verdict == "unresolved"
    assert "no better than that of a code that never changes" in finding.note


@pytest.mark.parametrize("empty", [zero, constant])
def test_an_empty_code_answers_no_question(audit, empty, capsys):
    longer = simulate("exchangeable", recordings=20, frames=24).dataset
    results = audit(noisy(3), empty, empty, longer, questions=(*QUESTIONS, "succession"), seeds=2)
    print_summary(results)
    terminal = capsys.readouterr().out
    for question in (*QUESTIONS, "succession"):
        finding = primary(results, question)
        assert finding.verdict == "unresolved"
        assert "algebra, trained on real pairs, seeds 0, 1" in finding.summary
    assert " ".join(terminal.split()).count("There is no answer, because the code is") == 4
    assert summary_markdown(results).count("This rests on a degenerate code") >= 4


@pytest.mark.parametrize("is_action", [False, True])
def test_few_directions_are_collapse_unless_they_are_the_action(audit, is_action):
    code = along(WORLD.controllable if is_action else WORLD.nuisance)
    results = audit(noisy(0.3), code, None, questions=("constraint",), seeds=2)
    finding = primary(results, "constraint")
    assert finding.verdict == "lowers"
    assert ("code-collapse" in {notice.code for notice in results.warnings}) != is_action
    assert ("has collapsed" in finding.summary.partition(". ")[0]) != is_action


@pytest.mark.parametrize(
    ("seen", "cost", "expected"),
    [(0.03, 0, "raises"), (0.03, 0.03, "unresolved"), (0, 0, "level"), (0, 0.03, "unresolved")],
)
def test_what_width_could_cost_a_fit_earns_no_verdict_on_the_action(seen, cost, expected):
    change, corrected = (Effect.of(mean + np.r_[-1, 0, 1] / 1000) for mean in (seen, seen - cost))
    assert action.verdict(change, 0.02, corrected=corrected) == expected


def test_few_directions_that_give_the_action_only_with_the_scene_are_no_collapse():
    def found(gain):
        scores = Scores()
        numbers = {"code_effective_rank": 2, "code_width": 32, "code_action_share": 0.1}
        for name, number in (numbers | {"action_gain": gain}).items():
            scores.add(name, number)
        return list(faults(ScoredCell(Row(), scores, True, ()), None))

    assert (found(0.9), found(0.3)) == ([], ["code-collapse"])


@pytest.mark.parametrize("state_collapses", [False, True])
def test_without_actions_few_directions_are_neither_called_collapse_nor_claimed_on(
    audit, state_collapses, capsys
):
    def code(pairs, cell):
        states = np.tile(WORLD.nuisance[np.unique(pairs), :1], 16) if state_collapses else None
        return Codes(pairs, along(WORLD.controllable)(pairs, cell), states=states)

    dataset = replace(WORLD.dataset, action=None, action_names=())
    asked = (*QUESTIONS[:2], "informative")
    results = audit(noisy(0.3), code, noisy(3), dataset, questions=asked, seeds=3)
    print_summary(results)
    terminal, summary = " ".join(capsys.readouterr().out.split()), summary_markdown(results)
    codes = {notice.code for notice in results.warnings}
    assert (results.verdicts["constraint"], results.verdicts["certificate"]) == (
        "lowers",
        "unresolved",
    )
    assert summary.count("- Nothing on") == 2 + state_collapses
    assert ("code-collapse" in codes) == state_collapses != ("low-rank-code" in codes)
    for text in (terminal, summary):
        told = text.replace("whether a code of low rank has collapsed", "")
        assert ("has collapsed" in told) == ("degenerate" in told) == state_collapses
        assert "not collapsed" not in told
    assert ("cannot be told from a small action" in terminal) != state_collapses


def test_a_twin_that_is_zero_on_its_own_pairs_refutes_nothing(audit):
    def zero_on_wrong_pairs(pairs, cell):
        return noisy(0.5)(pairs, cell) * (np.abs(pairs[:, :1] - pairs[:, 1:]) == 1)

    results = audit(noisy(0.1), noisy(0.01), zero_on_wrong_pairs, questions=QUESTIONS[:2], seeds=2)
    finding = primary(results, "certificate")
    assert (results.verdicts["constraint"], finding.verdict) == ("lowers", "unresolved")
    assert "zero" in finding.details["degenerate"]


@pytest.mark.parametrize(("width", "verdict"), [(8, "not-learned"), (80, "unresolved")])
def test_not_learned_needs_the_probes_to_read_the_whole_code(audit, width, verdict):
    dataset = simulate("exchangeable", recordings=20, frames=24).dataset
    code = noisy(0.3, np.random.default_rng(0).standard_normal((len(dataset.features), width)))
    chosen = {"questions": ("succession",), "seeds": 3, "succession_margin": 0.4}
    assert audit(None, code, code, dataset, **chosen).verdicts["succession"] == verdict


def test_the_primary_subject_is_the_first_that_is_not_degenerate(audit):
    results = audit(
        noisy(0.1), noisy(0.01), None, collapsed=True, questions=("constraint",), seeds=2
    )
    assert primary(results, "constraint").key["family"] == "by-hand"
    assert "primary-changed" in {notice.code for notice in results.warnings}


@pytest.mark.parametrize(("quiet", "fault"), [(1e-2, "few-large-directions"), (0, "code-collapse")])
def test_one_large_direction_is_no_collapse_if_the_others_decode_the_step(quiet, fault):
    scale = torch.tensor([1.0] + [quiet] * 15)

    class Model:
        def embed(self, features):
            return features

        def __call__(self, source, target):
            return (target - source) * scale

        def decode(self, code, source_state):
            return code / scale.clamp_min(1e-9)

    samples = Samples(Pairings(WORLD.dataset), 0, None, 500)
    states = random_stream("states").normal(size=(len(WORLD.controllable), 16)).astype("f4")
    measures = Collapse(samples), Bounds(samples)
    pairs = np.unique(np.concatenate([measure.pairs() for measure in measures]), axis=0)
    [codes] = encode(Model(), observe_features(states, "cpu"), pairs).values()
    scores = measures[0].score(codes)
    scores.extend(measures[1].score(codes))
    assert list(faults(ScoredCell(Row(), scores, True, ()), None)) == [fault]
