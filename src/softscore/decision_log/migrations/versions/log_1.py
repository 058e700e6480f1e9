"""The initial schema of the decision log."""

import sqlalchemy as sa
from alembic import op

revision = "log_1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "model_files",
        sa.Column("model_id", sa.String, primary_key=True),
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "decisions",
        _make_serial_primary_key(),
        sa.Column("id", sa.String, nullable=False, unique=True),
        sa.Column("at", sa.String, nullable=False, index=True),
        *_make_required_string_columns("model_id", "grade", "decision"),
        sa.Column("pd", sa.Double, nullable=False),
        sa.Column("score", sa.Integer, nullable=False),
        sa.Column("factors", sa.Text, nullable=False),
        sa.Column("subject_hash", sa.String, index=True),
        sa.Column("key_hash", sa.String, unique=True),
        sa.Column("corrects", sa.String, unique=True),
        sa.Column("erased_at", sa.String),
    )
    op.create_table(
        "personal",
        _make_serial_primary_key(),
        _make_decision_foreign_key(is_primary_key=False),
        *_make_required_string_columns("of"),
        sa.Column("content", sa.Text, nullable=False),
    )
    op.create_table(
        "reviews",
        _make_serial_primary_key(),
        sa.Column("id", sa.String, nullable=False, unique=True),
        _make_decision_foreign_key(is_primary_key=False),
        *_make_required_string_columns("at", "reviewer", "decision"),
    )
    op.create_table(
        "outcomes",
        _make_decision_foreign_key(is_primary_key=True),
        *_make_required_string_columns("at", "outcome"),
    )
    op.create_table(
        "shadows",
        _make_decision_foreign_key(is_primary_key=True),
        sa.Column("model_id", sa.String, primary_key=True),
        sa.Column("pd", sa.Double, nullable=False),
        *_make_required_string_columns("decision"),
    )


def _make_serial_primary_key() -> sa.Column[int]:
    return sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)


def _make_required_string_columns(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.String, nullable=False) for name in names]


def _make_decision_foreign_key(is_primary_key: bool) -> sa.Column[str]:
    return sa.Column(
        "decision_id",
        sa.String,
        sa.ForeignKey("decisions.id"),
        nullable=False,
        primary_key=is_primary_key,
        index=not is_primary_key,
    )
