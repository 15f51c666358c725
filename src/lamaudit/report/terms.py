"""The words that a report's details use, each with its meaning."""

from __future__ import annotations

import re

_TERMS = {
    "code": "The latent action that a model gives for a pair of frames: a source and a target.",
    "additivity error": "How far the codes of two steps, added up, are from the code of both at "
    "once, relative to the size of the latter. A constant code scores 1.",
    "reversibility": "How far the code of a reversed pair is from the negative of the forward "
    "pair's, relative to its size. A constant code scores 2.",
    "constrained": "Trained with an algebraic loss. It penalises those two errors or, as the "
    "composed-decoding loss, asks that two steps' composed code decode to the third frame. An "
    "unconstrained model is the same one trained without it.",
    "destroyed": "In a destroyed pairing, frames are wrongly paired on purpose: each true "
    "successor is replaced by an impostor, another frame of the same recording.",
    "twin": "The same model, trained again on a destroyed pairing.",
    "certificate": "The claim that a low error shows that a model learned which frame follows "
    "which.",
    "succession": "Which frame follows which.",
    "fold": "A ratio of two errors. The corrected fold is the unconstrained model's error over the "
    "constrained one's; the raw fold starts from an untrained model.",
    "arm": "One way of training: an objective, on real or on destroyed pairings.",
    "cell": "One training run: an arm with one seed.",
    "realisation": "One random draw of the destroyed pairing.",
    "triple": "Three successive frames.",
    "probe": "A small model that is fitted to read something, such as the action, from a code.",
    "state": "A model's embedding of one frame. A fixed state is not learned: it is the features' "
    "whitened principal components.",
    "degenerate": "Said of a code that is constant, mostly zero, or collapsed.",
    "effective rank": "About how many directions a code or state really varies in.",
}


def terms_in(text: str) -> dict[str, str]:
    """The terms that occur in a text, with their meanings."""
    return {
        term: meaning
        for term, meaning in _TERMS.items()
        if re.search(rf"\b{term}s?\b", text, re.IGNORECASE)
    }
