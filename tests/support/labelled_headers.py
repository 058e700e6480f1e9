"""Simulates tapes from a file of model-labelled headers, and counts the errors of inference."""

import tomllib
from collections import Counter

import numpy as np
import polars as pl

from softscore.data.dataset.column_overrides import ColumnOverrides
from softscore.data.dataset.column_roles import get_exclusion_reason
from softscore.data.inference.resolution import draft_profile
from softscore.data.readers.cell_parsing import ParseOptions
from softscore.data.readers.raw_table import to_column_key
from softscore.data.tape.loading import read_tape

ROW_COUNT = 1000


def simulate_dates(rng, first_date, last_date):
    days = np.array([first_date, last_date], dtype="datetime64[D]").astype(int)
    return rng.integers(days[0], days[1] + 1, ROW_COUNT).astype("datetime64[D]").astype(str)


def simulate_column(rng, spec):
    if "dates" in spec:
        return simulate_dates(rng, *spec["dates"])
    if "values" in spec:
        weights = 1 / np.arange(1, len(spec["values"]) + 1)
        return rng.choice(
            [str(value) for value in spec["values"]], ROW_COUNT, p=weights / weights.sum()
        )
    low, high = spec["range"]
    fractions = rng.beta(1.2, 5, ROW_COUNT) if spec.get("skew") else rng.beta(1.6, 2, ROW_COUNT)
    return [f"{value:.{spec.get('decimals', 0)}f}" for value in low + (high - low) * fractions]


def evaluate_labelled_headers(path):
    """Return the number of columns by role, the misjudged ones by role, and the stopped tapes."""
    rng = np.random.default_rng(0)
    column_counts = Counter()
    errors = {role: [] for role in ("protected", "input", "price", "after_decision")}
    stopped_tapes = []
    for tape in tomllib.loads(path.read_text("utf-8"))["tapes"]:
        frame = pl.DataFrame(
            {
                "issue_date": simulate_dates(rng, "2019-01-01", "2022-12-31"),
                **{spec["header"]: simulate_column(rng, spec) for spec in tape["columns"]},
                "bad": rng.random(ROW_COUNT) < 0.15,
            }
        )
        table = read_tape(frame, ParseOptions()).table
        draft = draft_profile(table, None, ColumnOverrides(target="bad", date="issue_date"))
        if draft.review_request or draft.questions.errors:
            stopped_tapes.append(tape["name"])
        for spec in tape["columns"]:
            key = to_column_key(spec["header"])
            is_input = get_exclusion_reason(draft.profile, key, spec["header"]) is None
            column_counts[spec["role"]] += 1
            if is_input != (spec["role"] == "input"):
                errors[spec["role"]].append(f"{spec['header']}: {draft.evidence.get(key)}")
    return column_counts, errors, stopped_tapes
