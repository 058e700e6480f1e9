import datetime as dt

import numpy as np
import polars as pl
import pytest

import softscore
from softscore.data.readers.cell_parsing import ParseOptions
from softscore.features.bureau.fixed_width_writer import write_records
from softscore.features.bureau.id_hashing import hash_ids
from softscore.features.bureau.label_options import LabelOptions
from softscore.features.bureau.labels import compute_bureau_labels
from softscore.features.bureau.layout import load_layout
from softscore.features.bureau.record_store import RecordStore

LAYOUT = load_layout("simulated")
DECISION_DATE = dt.date(2018, 1, 15)


def label_account(statuses, opened=DECISION_DATE, other_statuses="0" * 24, **label_options):
    """Label a loan that has one account.

    Args:
        statuses: The account's monthly statuses, starting in January 2018.
        opened: The account's opening date.
        other_statuses: Those of another applicant, which determine when the records end.
        label_options: The keys of `LabelOptions`.
    """
    subjects = pl.DataFrame({"_place": [0, 2], "applicant": ["a", "b"], "pulled": DECISION_DATE})
    trades = pl.DataFrame(
        {
            "_place": 2 * index + 1,
            "number": index,
            "opened": opened,
            "reported": dt.date(2018 + len(history) // 12, len(history) % 12 + 1, 1),
            "months": history[::-1],
        }
        for index, history in enumerate((statuses, other_statuses))
    )
    content = write_records(LAYOUT, {"subject": subjects, "trade": trades})
    store = RecordStore.read(content, None, ParseOptions())
    decision_days = np.array([(DECISION_DATE - dt.date(1970, 1, 1)).days], dtype=float)
    options = LabelOptions(**label_options)
    return compute_bureau_labels(store, hash_ids(pl.Series(["a"])), decision_days, options)


@pytest.mark.parametrize(
    ("statuses", "options", "expected"),
    [
        ("0" * 18, {}, [0, 0, 0]),
        ("000120" + "0" * 12, {}, [0, 0, 0]),
        ("000120" + "0" * 12, {"days_late": 60}, [1, 0, 1]),
        ("0" * 15 + "123", {}, [1, 0, 1]),
        ("0" * 16 + "123", {}, [0, 0, 0]),
        ("0" * 16 + "123", {"months": 19}, [1, 0, 1]),
        ("01234W", {}, [1, 1, 0]),
        ("000C", {}, [0, 0, 0]),
    ],
)
def test_labels_are_default_charge_off_and_delinquency_within_window(statuses, options, expected):
    labels = label_account(statuses, **options)
    assert labels.unknown_counts == {}
    assert [outcome.item() for outcome in labels.outcomes.values()] == expected


@pytest.mark.parametrize(
    ("statuses", "options", "reason"),
    [
        ("0" * 17, {}, "its account stopped being reported"),
        ("0123", {"other_statuses": "0" * 12}, "too recent for its 18-month outcome to be known"),
        ("0123", {"opened": dt.date(2017, 1, 1)}, "no account was opened at the decision"),
    ],
)
def test_unknown_labels_are_counted_by_reason(statuses, options, reason):
    labels = label_account(statuses, **options)
    assert labels.unknown_counts == {reason: 1}
    assert np.isnan(list(labels.outcomes.values())).all()


@pytest.mark.integration
def test_train_and_validate_take_outcomes_from_records(simulated_tape, bureau_file, fast_recipe):
    unlabeled_tape = simulated_tape.drop("status")
    model = softscore.train(
        unlabeled_tape.head(4000), fast_recipe, records=bureau_file, target="bureau_default"
    )
    assert model.metrics["tape"]["horizon"] == "18 months"
    assert model.metrics["auc"] > 0.6
    days_paid = (pl.col("last_payment") - pl.col("issue_date")).dt.total_days()
    early_defaults = simulated_tape.head(4000).filter(
        pl.col("status") == "Charged Off", days_paid < 15 * 30
    )
    assert model.metrics["tape"]["defaults"] == pytest.approx(len(early_defaults), rel=0.1)

    metrics = softscore.validate(model, unlabeled_tape.tail(3000), records=bureau_file)
    assert metrics["tape"]["set_aside"]["no outcome recorded"] > 900
    assert "too recent" in metrics["tape"]["remarks"][-1]
