"""The sentence of a counter-offer, which states every input that changes."""

from collections.abc import Mapping
from dataclasses import dataclass

from softscore.model.manifest import ModelManifest
from softscore.model.offers.spec import OfferSpec
from softscore.model.reasons.value_format import ValueFormat


@dataclass(frozen=True)
class OfferDescriber:
    """Formats the changed columns with the labels and the units that reasons use.

    Attributes:
        spec: Names the amount and the term.
        labels: The label of each column, by key.
        formats: The format of each column's numbers, by key.
    """

    spec: OfferSpec
    labels: Mapping[str, str]
    formats: Mapping[str, ValueFormat]

    @classmethod
    def from_manifest(cls, manifest: ModelManifest) -> OfferDescriber:
        """Return the describer of a model. `manifest.offer_spec` must not be None."""
        spec = manifest.offer_spec
        assert spec is not None
        profile = manifest.profile
        labels = dict(manifest.input_schema.required_columns)
        formats = {
            key: ValueFormat(unit=profile.units.get(key), currency=profile.currency)
            for key in labels
        }
        for group in manifest.reason_config.feature_groups if manifest.reason_config else ():
            labels[group.key] = group.label
            formats[group.key] = group.value_format or ValueFormat()
        # A code or a flag has no unit, but an offer must still state its value.
        formats |= {
            key: ValueFormat()
            for key, value_format in formats.items()
            if value_format.unit in ("code", "flag") or value_format.is_negated
        }
        if spec.amount_key in formats:
            currency = formats[spec.amount_key].currency or profile.currency
            keys = [link.key for link in spec.links if link.amount_relation == "down_payment"]
            money_format = ValueFormat(unit="money", currency=currency)
            formats |= dict.fromkeys([spec.amount_key, *keys], money_format)
        if spec.term_key and spec.term_unit:
            formats[spec.term_key] = ValueFormat(unit=spec.term_unit)
        return cls(spec, labels, formats)

    def describe_offer(
        self, amount: float | None, term: float | None, linked_cells: Mapping[str, float | str]
    ) -> str:
        """Return the text of an offer.

        Args:
            amount: The new amount, or None if it doesn't change.
            term: The new term, or None if it doesn't change.
            linked_cells: The new value of every other column that changes, by key.
        """
        quantities = (
            ("an amount", self.spec.amount_key, amount),
            ("a term", self.spec.term_key, term),
        )
        subject = " with ".join(
            f"{noun} of {self._format_cell(key, value)}"
            for noun, key, value in quantities
            if key and value is not None
        )
        sentence = f"{subject[0].upper()}{subject[1:]} would be approved"
        if not linked_cells:
            return f"{sentence}."
        clauses = [
            f"the {self.labels[key]} to {self._format_cell(key, cell)}"
            for key, cell in linked_cells.items()
        ]
        clause_list = " and ".join(filter(None, [", ".join(clauses[:-1]), clauses[-1]]))
        return f"{sentence}, with a change of {clause_list}."

    def _format_cell(self, key: str, cell: float | str) -> str:
        if isinstance(cell, str):
            return cell
        return self.formats[key].format_exact_number(float(cell))
