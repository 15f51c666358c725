"""Today's rows beside a released ``results.csv``, with no help from the product's translation."""

import csv
import re
from pathlib import Path

# The paper's scores from the code, the states and the source are not among them.
_CORRECTED = (
    r"action_r2_(standardised_.*|.*_and_source|gain|difference)|action_(gain|without_target)"
    r"|probe_.*|(change|state|transfer)_share|fitted_decoder_.*"
    r"|(shift|light|overlay)_response.*"
)


def released_rows(folder):
    """The values of a released ``results.csv``, by their 16 key columns."""
    with Path(folder, "results.csv").open(newline="", encoding="utf-8") as stream:
        return {tuple(row[:-1]): float(row[-1] or "nan") for row in list(csv.reader(stream))[1:]}


def under_released_names(rows):
    """The same for today's rows: a bin, or an end of an interval, is part of the measure's name."""
    return {
        (*row[:15], "_".join(filter(None, (row.measure, row.bin, end)))): value
        for row in rows
        for end, value in (("", row.value), ("low", row.low), ("high", row.high))
        if value is not None
    }


def is_corrected(key):
    """Whether scoring again gives another number than 0.2.0 did, or gives it under another name."""
    return re.fullmatch(_CORRECTED, key[-1]) is not None
