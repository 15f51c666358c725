"""A ``succession`` verdict in words, and what keeps an open one open."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from lamaudit.core.formatting import MINUS, percent
from lamaudit.questions.question import ON_WRONG_PAIRS, what_would_help
from lamaudit.questions.succession_gains import Gain, reversed_statistics

WORDS = {"linear": "linear probe", "mlp": "MLP probe", "additivity": "additivity error"}


def _lead(rate: float, other: float) -> str:
    """In points, the difference of two rates as they are shown."""
    points = round(round(100 * rate, 1) - round(100 * other, 1), 1) + 0.0
    return f"{points:+.1f} points".replace("-", MINUS)


def answer_in_words(
    outcome: str, found: Mapping[str, Gain], name: str, margin: float
) -> Iterator[str]:
    """The verdict with the rates of the statistic ``name``, then any statistic that is reversed."""
    gain = found[name]
    opening = {
        "learned": "The code learned which frame follows which",
        "not-learned": "Training on the real order of frames gained nothing that matters",
        "unresolved": "It is open whether the code learned which frame follows which",
    }[outcome]
    if outcome == "learned" and reversed_statistics(found):
        opening += ", though its additivity error points the other way"
    elif outcome == "unresolved" and not gain.lack(margin):
        opening += ", because the statistics disagree"
    twin = gain.rate - gain.gain
    text = (
        f"{opening}: its {WORDS[name]} picks the true next frame over an equally distant wrong one "
        f"{percent(gain.rate)} of the time, against {percent(twin)} when {ON_WRONG_PAIRS} "
        f"({_lead(gain.rate, twin)})"
    )
    if gain.over_untrained is not None:
        untrained = gain.rate - gain.over_untrained.mean
        text += f" and {percent(untrained)} untrained ({_lead(gain.rate, untrained)})"
    yield f"{text}."
    if outcome == "not-learned":
        yield f"Every statistic's gain from the real order is under {100 * margin:g} points."
        return
    for other in (other for other in reversed_statistics(found) if other != name):
        rate, twin = found[other].rate, found[other].rate - found[other].gain
        yield (
            f"The {WORDS[other]} is reversed: {percent(rate)}, against {percent(twin)} when "
            f"{ON_WRONG_PAIRS}."
        )


def why_unresolved(found: Mapping[str, Gain], name: str, margin: float) -> str:
    """What the statistic ``name`` lacks, and what would help."""
    gain = found[name]
    effect, lack = gain.effect, gain.lack(margin)
    if lack == "seeds" or effect.interval() is None:
        lacking = "seeds (--seeds 6)" if lack == "seeds" else "test recordings"
        return f"No interval can be made from so few {lacking}: more would help."
    if lack is None:
        return (
            f"The {WORDS[name]} alone would count as learned, but the statistics disagree, which "
            "more data is unlikely to change."
        )
    if lack == "twin":
        if gain.is_reversed and gain.gain < -margin:
            return (
                f"The model {ON_WRONG_PAIRS} scores higher, which more data is unlikely to reverse."
            )
        return what_would_help(effect)
    beats = f"The model beats the one {ON_WRONG_PAIRS}"
    if lack == "chance":
        return f"{beats}, but is not clearly above chance: the other may just be below it."
    if gain.over_untrained is None:
        return (
            f"{beats}, but the other may just have got worse. To tell, the audit needs the "
            "untrained model of each seed, which is missing."
        )
    if lack == "untrained":
        settled = gain.over_untrained.decide(margin) in ("level", "below")
        advice = "" if settled else f" {what_would_help(gain.over_untrained)}"
        return (
            f"{beats}, but shows no gain that matters over its untrained self: the other may just "
            f"have got worse.{advice}"
        )
    return (
        f"{beats}, but not once the additivity error's denominator is left out. That tells the "
        "distance from the first frame to the third, so noise alone can give this gain."
    )
