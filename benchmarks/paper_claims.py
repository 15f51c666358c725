"""The figures with which a run tests each of the paper's claims. Nothing is trained.

    lamaudit run cr5_features.npz --preset paper --out runs/paper
    python benchmarks/paper_claims.py runs/paper [--variant covariance_weight=0]

A figure with a verdict is one of the report's findings, and its 95% interval holds the variance of
seeds and recordings. Any other has the t interval over seeds alone. Errors and their ratios are
geometric means. What the run lacks is left out.
"""

import argparse
import math

from lamaudit.core.formatting import number, span
from lamaudit.core.index import Index, Subject
from lamaudit.core.storage.results_io import read_results
from lamaudit.stats.effect import Effect


def mean(by_seed, shown=float):
    """The mean of one value a seed, with its interval; nothing if there is no value."""
    if not by_seed:
        return None
    effect = Effect(by_seed)
    ends = effect.seed_interval()
    return f"{number(shown(effect.mean))} ({span(ends and [*map(shown, ends)])})"


def log_ratios(top, bottom=None):
    """The logarithm of each seed's value, or of its ratio for the seeds that both sides have."""
    if bottom is None:
        return {seed: math.log(value) for seed, value in top.items()}
    return {seed: math.log(top[seed] / bottom[seed]) for seed in top if seed in bottom}


def geometric(top, bottom=None):
    """The geometric mean of values by seed, or of their ratio to others."""
    return mean(log_ratios(top, bottom), math.exp)


def findings(index, variant):
    """Each verdict on the constraint, the certificate, succession and the action."""
    for found in index.findings:
        key = found.key
        asked = found.question in ("constraint", "certificate", "succession", "action")
        if asked and key["variant"] == variant and found.estimate is not None:
            about = (key[name] for name in ("family", "objective", "triple_rule", "measure"))
            yield (
                f"{found.question}: {', '.join(filter(None, about))}",
                f"{found.verdict}, {number(found.estimate)} ({span(found.interval)})"
                + ("; degenerate" if found.details.get("degenerate") else ""),
            )
            for name in ("decoded_fold", "share_kept", "share_kept_on_real"):
                if part := found.details.get(name):
                    yield f"  {name}", f"{number(part['estimate'])} ({span(part['interval'])})"


def errors(index, subject):
    """Tables I and II, and the other definitions of the error."""
    untrained, plain, real = index.untrained(subject), index.baseline(subject), index.own(subject)
    destroyed = index.own(subject, "destroyed")
    for error in ("additivity", "reversibility"):
        start, middle, end = (arm.by_seed(error) for arm in (untrained, plain, real))
        shares = {seed: (start[seed] - middle[seed]) / (start[seed] - end[seed]) for seed in end}
        yield f"{error}: the share of the fall that training alone gives", mean(shares)
    for name, arm in {"unconstrained": plain, "constrained": real, "retrained": destroyed}.items():
        yield f"additivity, {name}", geometric(arm.by_seed("additivity"))
        yield f"the state's effective rank, {name}", mean(arm.by_seed("state_effective_rank"))
        on_real, on_destroyed = (arm.by_seed("additivity", on=on) for on in ("real", "destroyed"))
        yield f"scored on destroyed over real triples, {name}", geometric(on_destroyed, on_real)
    before = real.by_seed("additivity")
    yield "retrained over constrained", geometric(destroyed.by_seed("additivity"), before)
    if runs := destroyed.runs("additivity"):
        rose = sum(run.value > before[run.seed] for run in runs)
        yield "runs in which retraining raised the error", f"{rose} of {len(runs)}"
    for measure in ("additivity", "additivity_decoded", "residual_one_step"):
        for on in ("real", "destroyed"):
            both = (arm.by_seed(measure, on=on) for arm in (destroyed, real))
            yield f"retrained over constrained, {measure} on {on} triples", geometric(*both)
    without, with_it = (arm.by_seed("additivity_decoded") for arm in (plain, real))
    if with_it:
        lower = sum(with_it[seed] < without[seed] for seed in with_it)
        yield (
            "seeds in which the constraint lowers the error on dec(z)",
            f"{lower} of {len(with_it)}",
        )
    squared, energy = "additivity_squared_residual", "code_energy"
    yield "fall of the squared residual", geometric(plain.by_seed(squared), real.by_seed(squared))
    yield "growth of the code's energy", geometric(real.by_seed(energy), plain.by_seed(energy))


def analysis(index, subject):
    """Section IV-B and Fig. 2."""
    real = index.own(subject)
    for name, arm in {"unconstrained": index.baseline(subject), "constrained": real}.items():
        for measure in (
            "residual_one_step",
            "decoder_rank",
            "decoder_condition",
            "additivity_bound_holds",
            "additivity_bound_used",
            "additivity_reparameterised_change",
            "reversibility_reparameterised_change",
            "action_r2_code",
            "action_r2_states",
        ):
            yield f"{measure}, {name}", mean(arm.by_seed(measure))
        for top, bottom in (
            ("residual_two_step", "residual_one_step"),
            ("additivity", "additivity_decoded"),
        ):
            yield f"{top} over {bottom}, {name}", geometric(arm.by_seed(top), arm.by_seed(bottom))
    for axis in ("bend", "displacement"):
        for part in ("numerator", "normaliser"):
            last, first = (real.by_seed(f"{axis}_{part}_{quintile}") for quintile in (5, 1))
            yield f"{part}, last over first quintile of {axis}", geometric(last, first)
    reach = index.own(subject, "destroyed").by_seed("swap_distance_correlation")
    yield "rank correlation of the error with the swap's reach", mean(reach)


def destruction(rows):
    """Section IV-D: how much of the swap shows. Each is the range over realisations."""
    for measure in (
        "linear_classifier_accuracy",
        "mlp_classifier_accuracy",
        "real_edge_share_bc",
        "real_edge_share_ac",
    ):
        for rule in sorted({row.triple_rule for row in rows if row.measure == measure}):
            values = [
                row.value for row in rows if (row.measure, row.triple_rule) == (measure, rule)
            ]
            yield f"{measure}, {rule or 'either'} rule", span((min(values), max(values)))


def repairs(index, subject):
    """Section IV-F: each setting's separation on test triples, and its cost in reconstruction."""
    plain = index.baseline(subject).by_seed("reconstruction")
    for arm in index.arms("repair"):
        if arm.trained_on == "real" and arm.model == subject.model:
            cost = math.exp(Effect(log_ratios(arm.by_seed("reconstruction"), plain)).mean)
            kinds = ("separation_redrawn", "separation", "separation_mean")
            yield (
                f"repair {arm.variant or 'as set'}, at {number(cost)} times the reconstruction",
                "; ".join(f"{kind} {mean(arm.by_seed(kind))}" for kind in kinds),
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("folder")
    parser.add_argument("--variant", default="")
    asked = parser.parse_args()
    results = read_results(asked.folder)
    index = Index(results.rows, results.findings)
    first = index.subjects("constraint")[0]
    subject = Subject(first.model, first.objective, asked.variant)
    figures = [*findings(index, asked.variant), *errors(index, subject), *analysis(index, subject)]
    if not asked.variant:
        figures += [*destruction(results.rows), *repairs(index, subject)]
    for name, figure in figures:
        if figure:
            print(f"{name}: {figure}")


if __name__ == "__main__":
    main()
