import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from softscore.data.dataset.row_hashing import hash_values, list_input_keys
from softscore.data.dataset.row_order import compute_canonical_order
from softscore.data.readers.cell_parsing import ParseOptions
from softscore.data.tape.loading import read_tape
from softscore.data.tape.profile import OutcomeSpec, Profile

SCHEMA = {"x": float, "kind": str, "weight": int, "sex": str, "bad": int, "id": int}
PROFILE = Profile(
    id="id",
    weight="weight",
    fields=("x",),
    categories=("kind",),
    protected=("sex",),
    outcome=OutcomeSpec(column="bad"),
)
ROWS = st.lists(
    st.tuples(
        st.sampled_from([None, 0.0, 1.5]),
        st.sampled_from([None, "a", "b"]),
        st.integers(1, 2),
        st.sampled_from("fm"),
        st.integers(0, 1),
        st.integers(0, 50),
    ),
    min_size=1,
    max_size=50,
)


def build_table(rows):
    return read_tape(pl.DataFrame(rows, SCHEMA, orient="row"), ParseOptions(), PROFILE).table


def sort_rows(rows):
    table = build_table(rows)
    indices = np.arange(len(rows))
    hashes = hash_values(table, list_input_keys(table, PROFILE), indices)
    labels = table.columns["bad"].to_numpy()
    order = compute_canonical_order(table, PROFILE, indices, hashes, labels, None)
    return [rows[index] for index in order]


@given(ROWS, st.randoms())
def test_canonical_order_ignores_file_order_and_ids(rows, random):
    shuffled_rows = random.sample(rows, len(rows))
    assert sort_rows(shuffled_rows) == sort_rows(rows)
    renumbered_rows = [(*row[:-1], index) for index, row in enumerate(shuffled_rows)]
    assert [row[:-1] for row in sort_rows(renumbered_rows)] == [row[:-1] for row in sort_rows(rows)]


@given(ROWS)
def test_hash_values_are_equal_exactly_for_equal_rows(rows):
    hashes = hash_values(build_table(rows), ["x", "kind", "sex"], np.arange(len(rows))).tolist()
    values = [(row[0], row[1], row[3]) for row in rows]
    assert len(set(hashes)) == len(set(values)) == len(set(zip(hashes, values, strict=True)))
