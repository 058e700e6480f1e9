import itertools

import numpy as np
import polars as pl
import pytest

from softscore.data.dataset.copies import find_copies, find_duplicate_rows
from softscore.data.dataset.loan_status import BAD, GOOD, OPEN
from softscore.data.dataset.row_hashing import hash_values
from tests.support.simulated_cases import simulate_loans

LOANS = simulate_loans().drop("loan_id")


@pytest.fixture
def find_frame_copies(load_table):
    def find_row_copies(frame):
        table = load_table(frame)
        keys = [key for key in frame.columns if key not in ("bad", "day")]
        rows = np.arange(len(frame))
        days = frame["day"].to_numpy().astype(float) if "day" in frame.columns else None
        hashes = hash_values(table, keys, rows)
        return find_copies(table, keys, rows, hashes, frame["bad"].to_numpy(), days)

    return find_row_copies


@pytest.mark.parametrize("copied_outcomes", [[1], [0], [0, 1]])
@pytest.mark.parametrize("copy_count", [1, 14])
def test_find_copies_restores_original_loans(find_frame_copies, copied_outcomes, copy_count):
    copied_loans = LOANS.filter(pl.col("bad").is_in(copied_outcomes))
    copies = find_frame_copies(pl.concat([LOANS, *[copied_loans] * copy_count]))
    assert np.flatnonzero(~copies.is_redundant).tolist() == list(range(len(LOANS)))


def test_find_copies_links_but_keeps_few_equal_rows(find_frame_copies):
    copies = find_frame_copies(pl.concat([LOANS, LOANS.head(2)]))
    assert not copies.is_redundant.any()
    assert np.flatnonzero(copies.is_linked).tolist() == [0, 1, len(LOANS), len(LOANS) + 1]


@pytest.mark.parametrize("level_count", [2, 5, 12, 30])
@pytest.mark.parametrize("structure", ["independent", "repeated columns", "leak", "thin files"])
def test_find_copies_ignores_chance_matches(find_frame_copies, level_count, structure):
    rng = np.random.default_rng(level_count)
    values = rng.integers(0, level_count, (4000, 3))
    if structure == "thin files":
        values = np.hstack([values, rng.integers(0, 50, (4000, 8))]) * (values[:, :1] % 2)
    labels = (rng.random(4000) < 0.03 + 0.5 * (values[:, 0] / level_count) ** 2).astype(int)
    if structure == "repeated columns":
        values = np.hstack([values, 2 * values, 3 * values])
    if structure == "leak":
        values = np.column_stack([values, labels])
    copies = find_frame_copies(pl.DataFrame(values).with_columns(bad=labels))
    assert not copies.is_redundant.any()
    assert copies.is_linked.mean() <= 0.2


@pytest.mark.parametrize("copy_days", ["random", "latest"])
def test_find_copies_keeps_dates_of_copied_class_unbiased(find_frame_copies, copy_days):
    frame = pl.concat([LOANS, *[LOANS.filter(bad=1)] * 4])
    days = np.random.default_rng(0).integers(0, 1000, len(frame))
    if copy_days == "latest":
        days[len(LOANS) :] = 1000
    frame = frame.with_columns(day=days).sort("day")
    kept_loans = frame.filter(~find_frame_copies(frame).is_redundant)
    assert len(kept_loans) == len(LOANS)
    assert kept_loans.filter(bad=1)["day"].mean() == pytest.approx(500, abs=50)


@pytest.mark.parametrize(
    ("compared_keys", "expected"), [([], [(1, BAD)]), (["x"], [(1, BAD), (2, GOOD)])]
)
def test_find_duplicate_rows_keeps_most_final_status(load_table, compared_keys, expected):
    for rows in itertools.permutations([(1, OPEN), (1, BAD), (2, GOOD)]):
        frame = pl.DataFrame(rows, ["x", "status"], orient="row").with_columns(id=pl.lit("a"))
        statuses = frame["status"].to_numpy()
        is_duplicate = find_duplicate_rows(load_table(frame), "id", compared_keys, statuses)
        assert sorted(frame.filter(~is_duplicate).drop("id").rows()) == expected


def test_find_duplicate_rows_ignores_empty_ids(load_table):
    table = load_table(pl.DataFrame({"id": [None, None, " ", " "], "x": [1, 1, 1, 1]}))
    assert not find_duplicate_rows(table, "id", [], np.zeros(4, dtype=int)).any()
