"""The lender's details that a notice prints. Field names are the keys of a lender's TOML file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from softscore.data.readers.raw_table import ColumnKey
from softscore.utils.config import ConfigModel, read_toml


class Party(ConfigModel):
    """An organization that a notice names."""

    name: str
    address: str
    phone: str = ""


class Bureau(Party):
    """A credit bureau. A notice must give its telephone number."""

    phone: str


class CreditScoreSettings(ConfigModel):
    """The `[credit_score]` table: where the facts of the score disclosure come from."""

    column: ColumnKey | None = None
    """The column of scores. By default, the model's only input that is a credit score."""
    range: tuple[int, int] | None = None
    """The lowest and the highest possible score."""
    source: str | None = None
    """Who provided the score. By default, the lender's only bureau."""
    date_column: ColumnKey | None = None
    """The column of the dates on which the scores were created."""
    factor_columns: tuple[ColumnKey, ...] = ()
    """The columns of the bureau's key factors, the most important first."""

    def list_columns(self) -> list[str]:
        """Return the keys of all the columns that the table names."""
        return [key for key in (self.column, self.date_column, *self.factor_columns) if key]


class Lender(ConfigModel):
    """The sender of a notice. A field that is not set appears as a placeholder in brackets."""

    name: str = "[Lender's name]"
    address: str = "[Lender's address]"
    phone: str = "[Lender's telephone]"
    regulator: Party = Party(name="[The lender's federal regulator]", address="[Its address]")
    bureaus: tuple[Bureau, ...] = ()
    credit_score: CreditScoreSettings = Field(default_factory=CreditScoreSettings)
    uses_bureau_data: bool = True
    """False states that no input comes from a credit bureau, whatever its header suggests."""
    uses_credit_score: bool = True
    """False states that no input is a credit score from an outside source."""

    @classmethod
    def from_config(cls, lender: LenderLike) -> Lender:
        """Read a lender from a TOML file or a dict. None gives one with only placeholders."""
        if isinstance(lender, Lender):
            return lender
        if lender is None or isinstance(lender, Mapping):
            return cls.parse_config(dict(lender or {}), "The lender")
        path = Path(lender)
        return cls.parse_config(read_toml(path), path.name)

    def get_missing_fields(self) -> list[str]:
        """Return the names of the fields that would appear as placeholders."""
        required_fields = ("name", "address", "phone", "regulator")
        return [name for name in required_fields if name not in self.model_fields_set]


LenderLike = Lender | Mapping[str, Any] | str | os.PathLike[str] | None
