"""Create the marketplace's initial tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy import BigInteger, Boolean, Date, Double, Integer, String, Text

revision = "market_1"
down_revision = None

_ID_TYPE = BigInteger().with_variant(Integer, "sqlite")


def upgrade() -> None:
    _create_member_tables()
    _create_loan_tables()
    _create_ledger_tables()


def _create_member_tables() -> None:
    _create_table_with_id(
        "circle",
        *_make_required_columns(Boolean, "demo"),
        *_make_required_columns(String, "currency", "salt", "model_id"),
        *_make_required_columns(Integer, "days_skipped"),
        *_make_required_columns(Date, "day"),
    )
    _create_table_with_id(
        "papers",
        *_make_required_columns(String, "member_id", index=True),
        *_make_required_columns(Text, "content"),
    )
    op.create_table(
        "members",
        *_make_required_columns(String, "id", primary_key=True),
        *_make_required_columns(String, "role"),
        *_make_required_columns(String, "state", index=True),
        *_make_required_columns(Date, "joined"),
        _make_foreign_key("paper_id", "papers"),
        sa.Column("email_hash", String, unique=True),
        sa.Column("mailbox_hash", String, index=True),
        sa.Column("password_hash", String),
    )
    _create_table_with_id(
        "sessions",
        *_make_required_columns(String, "token_hash", unique=True),
        _make_foreign_key("member_id", "members", index=True),
        *_make_required_columns(BigInteger, "began", "until"),
    )
    op.create_table(
        "codes",
        *_make_required_columns(String, "bucket", primary_key=True),
        *_make_required_columns(String, "code_hash"),
        *_make_required_columns(Integer, "guesses"),
        *_make_required_columns(BigInteger, "until"),
    )
    _create_table_with_id(
        "tries",
        *_make_required_columns(String, "bucket", index=True),
        *_make_required_columns(BigInteger, "until"),
    )
    op.create_table(
        "operations",
        _make_foreign_key("member_id", "members", primary_key=True),
        *_make_required_columns(String, "key_hash", primary_key=True),
        *_make_required_columns(String, "fingerprint"),
        *_make_required_columns(BigInteger, "result"),
    )


def _create_loan_tables() -> None:
    _create_table_with_id(
        "applications",
        _make_foreign_key("member_id", "members", index=True),
        *_make_required_columns(String, "state", index=True),
        *_make_required_columns(Date, "day"),
        sa.Column("expires", Date),
        _make_foreign_key("paper_id", "papers"),
    )
    _create_table_with_id(
        "loans",
        _make_foreign_key("application_id", "applications", unique=True),
        _make_foreign_key("member_id", "members", index=True),
        _make_foreign_key("paper_id", "papers"),
        *_make_required_columns(String, "decision_id", "state", "grade"),
        *_make_required_columns(Integer, "months", "score"),
        *_make_required_columns(Double, "rate", "apr", "pd", "expected_return"),
        *_make_required_columns(
            BigInteger, "cents", "fee", "funded", "paid", "principal_paid", "recovered"
        ),
        *_make_required_columns(Date, "listed", "expires"),
        *(sa.Column(name, Date) for name in ("started", "next_due", "last_paid", "ended")),
        sa.CheckConstraint("funded BETWEEN 0 AND cents", name="never_overfunded"),
    )
    trailing_columns = ["id", "grade", "months", "cents", "expected_return"]
    for sort, sort_columns in (("newest", []), ("rate", ["rate"]), ("risk", ["pd"])):
        op.create_index(f"loans_by_{sort}", "loans", ["state", *sort_columns, *trailing_columns])
    op.create_table(
        "stakes",
        _make_foreign_key("loan_id", "loans", primary_key=True),
        _make_foreign_key("member_id", "members", primary_key=True, index=True),
        *_make_required_columns(BigInteger, "cents", "received"),
    )


def _create_ledger_tables() -> None:
    _create_table_with_id(
        "orders",
        _make_foreign_key("member_id", "members", index=True),
        *_make_required_columns(String, "kind"),
        *_make_required_columns(String, "state", index=True),
        *_make_required_columns(BigInteger, "cents"),
        *_make_required_columns(Date, "day"),
        _make_foreign_key("paper_id", "papers"),
        sa.Column("reference_hash", String, unique=True),
        _make_foreign_key("operator_id", "members", nullable=True),
    )
    op.create_table(
        "balances",
        *_make_required_columns(String, "account", primary_key=True),
        *_make_required_columns(BigInteger, "cents"),
        sa.CheckConstraint("cents >= 0 OR account = 'bank'", name="never_overdrawn"),
    )
    _create_table_with_id(
        "entries",
        *_make_required_columns(String, "kind"),
        *_make_required_columns(Date, "day"),
        *_make_required_columns(BigInteger, "at"),
        _make_foreign_key("loan_id", "loans", nullable=True),
        _make_foreign_key("order_id", "orders", nullable=True),
    )
    op.create_table(
        "postings",
        *_make_required_columns(String, "account", primary_key=True),
        _make_foreign_key("entry_id", "entries", primary_key=True),
        *_make_required_columns(BigInteger, "cents", "balance"),
    )


def _create_table_with_id(table_name: str, *columns: Any) -> None:
    op.create_table(table_name, sa.Column("id", _ID_TYPE, primary_key=True), *columns)


def _make_required_columns(
    column_type: Any, *names: str, **column_options: Any
) -> list[sa.Column[Any]]:
    return [sa.Column(name, column_type, nullable=False, **column_options) for name in names]


def _make_foreign_key(
    name: str, table_name: str, nullable: bool = False, **column_options: Any
) -> sa.Column[Any]:
    column_type = String if table_name == "members" else _ID_TYPE
    foreign_key = sa.ForeignKey(f"{table_name}.id")
    return sa.Column(name, column_type, foreign_key, nullable=nullable, **column_options)
