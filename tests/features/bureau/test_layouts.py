"""Custom layouts, using the examples of docs/layouts.md."""

import copy
import datetime as dt
import re
import tomllib
from pathlib import Path

import pytest

import softscore
from softscore.features.bureau.layout import load_layout

DOCUMENTATION = (Path(__file__).parents[3] / "docs/layouts.md").read_text()
TOML_EXAMPLES = re.findall(r"```toml\n(.*?)```", DOCUMENTATION, re.DOTALL)
TABLE_LAYOUT, TAGGED_LAYOUT = map(tomllib.loads, TOML_EXAMPLES[:2])
TAGGED_FILE = re.search(r"```text\n(.*?)```", DOCUMENTATION, re.DOTALL)[1].encode()
EARLIER_LOAN = {
    "customerid": "c",
    "systemloanid": 1,
    "loanamount": 10,
    "termdays": 30,
    "approveddate": "2017-01-01",
    "firstduedate": "2017-01-31",
    "firstrepaiddate": "2017-02-09",
    "closeddate": "2017-02-09",
}


def modify_tagged_layout(key_path, value):
    """Return a copy of `TAGGED_LAYOUT` with `value` at `key_path`."""
    layout = copy.deepcopy(TAGGED_LAYOUT)
    container = layout
    for key in key_path[:-1]:
        container = container[key]
    container[key_path[-1]] = value
    return layout


def render_loan(loan, **options):
    return softscore.stories([loan], layout=TABLE_LAYOUT, **options)["trades"][0]


def test_child_records_are_joined_to_their_account():
    expected_story = (
        "Car loan, opened 4 years ago, balance 7,766. "
        "Credit card, opened 8 years ago, balance 1,250."
    )
    stories = softscore.stories(TAGGED_FILE, layout=TAGGED_LAYOUT)
    assert stories.rows() == [("A17", dt.date(2018, 8, 1), expected_story)]


@pytest.mark.parametrize(
    ("records", "message"),
    [
        (TAGGED_FILE.replace(b"\nCAT", b"\nBAL000001\nCAT"), 'line 4: this is a second "balance"'),
        (TAGGED_FILE.replace(b"BAL001250", b"BAL0012"), r'line 3, .* end of field "amount"'),
        (b"\n", "nothing in"),
        ("a\nb", "as bytes"),
    ],
    ids=["repeated child", "truncated number", "empty file", "content as str"],
)
def test_invalid_tagged_records_are_rejected(records, message):
    with pytest.raises(softscore.SoftscoreError, match=message):
        softscore.stories(records, layout=TAGGED_LAYOUT)


def test_table_layout_improves_model_on_nigerian_loans(data_directory):
    tape = data_directory / "nigeria/trainperf.csv"
    records = data_directory / "nigeria/trainprevloans.csv"
    options = {"target": "good_bad_flag", "date": "approveddate", "layout": TABLE_LAYOUT}
    model = softscore.train(tape, "bureau", records=records, **options)
    assert model.metrics["challengers"]["default"]["gain"]["low"] > 0.03
    reasons = model.score(tape, records=records)["reason_1"]
    assert reasons.str.contains("This loan in your credit file").any()


def test_story_omits_events_after_run_date_and_attributes_derived_from_them():
    assert render_loan(EARLIER_LOAN, run_date="2016-12-31") == "No loans on file."
    assert render_loan(EARLIER_LOAN, run_date="2017-01-21").endswith("first due in 10 days.")
    final_story = render_loan(EARLIER_LOAN, run_date="2017-02-09")
    assert final_story.endswith("first paid 9 days late, closed today.")


def test_negative_difference_uses_below_zero_template():
    assert "first paid 1 day early" in render_loan(EARLIER_LOAN | {"firstrepaiddate": "2017-01-30"})


@pytest.mark.parametrize(("day_first", "expected_age"), [(True, "28 days"), (False, "58 days")])
def test_dates_in_rows_follow_day_first_option(day_first, expected_age):
    loan = EARLIER_LOAN | {"approveddate": "01/02/2017"}
    story = render_loan(loan, run_date="2017-03-01", day_first=day_first)
    assert f"taken {expected_age} ago" in story


def test_monthly_records_join_by_parent_when_account_numbers_repeat():
    fields = [{"name": "period", "width": 8, "type": "date"}, {"name": "status", "width": 1}]
    month_record = {"tag": "M", "parent": "account", "fields": fields}
    layout = modify_tagged_layout(("records", "month"), month_record)
    layout["history"] = {
        "of": "account",
        "record": "month",
        "month": "period",
        "status": "status",
        "statuses": {"0": {"late": 0}, "3": {"late": 90, "says": "very late"}},
    }
    layout["segments"][0]["facts"] = [{"field": "history.worst"}]
    template = "SUBJ{applicant}       20180801\nACCT000000000120180715\nM20180630{status}\n"
    content = template.format(applicant="A", status=0) + template.format(applicant="B", status=3)
    stories = softscore.stories(content.encode(), layout=layout)
    assert stories["trades"].to_list() == ["Account.", "Very late."]


@pytest.mark.parametrize(
    ("key_path", "value", "message"),
    [
        (("segments", 0, "facts", 0), {"field": "number"}, "personal or a protected trait"),
        (("segments", 0, "facts", 0), {"field": "subject.id"}, "personal or a protected trait"),
        (("segments", 0, "facts", 0), {"field": "balance.sum"}, 'no field "sum"'),
        (("segments", 0, "facts", 0), {"field": "history.worst"}, r"needs a \[history\]"),
        (("segments", 0, "facts", 0, "says"), "{0.x}", "once for the value"),
        (("segments", 0, "when"), {"kind.type": ["ZZ"]}, '"ZZ" is not among the codes'),
        (("records", "account", "reported"), None, "needs `applicant` and `reported`"),
        (("records", "subject", "parent"), "account", "can't be the parent"),
        (("records", "kind", "tag"), "BAL", "occurs twice among the tags"),
        (("dates",), "YYMMDD", "needs a format of 8 characters"),
    ],
)
def test_load_layout_explains_inconsistency(key_path, value, message):
    with pytest.raises(softscore.SoftscoreError, match=message):
        load_layout(modify_tagged_layout(key_path, value))
