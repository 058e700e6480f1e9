"""The share of the training loans that a knock-out rule matches, and the check of that share."""

from typing import NamedTuple

import numpy as np

from softscore.arrays import Floats, NamedArrays
from softscore.data.tape.loans import FieldSpec
from softscore.errors import SoftscoreError
from softscore.evaluation.drift.baseline import DriftBaseline
from softscore.model.decisioning.rules import KnockOutRule, RuleSet
from softscore.model.manifest import ModelManifest
from softscore.model.offers.quantities import decode_quantities

_WARNING_SHARE = 0.5
_MAX_DECLINE_SHARE = 0.8
_DECILE_SHARE = 0.1


class RuleShare(NamedTuple):
    """The bounds of the share of the training loans that `rule` matches in the column `header`."""

    rule: KnockOutRule
    header: str
    low: float
    high: float

    def describe_share(self) -> str:
        """Return a sentence with the rule and its share."""
        bounds = dict.fromkeys([f"{self.low:.1%}", f"{self.high:.1%}"])
        return (
            f"The rule “{self.rule.describe_action(self.header)}” matches "
            f"{' to '.join(bounds)} of the training loans."
        )

    def check_share(self) -> list[str]:
        """Return a warning if the rule matches most loans.

        Raises:
            SoftscoreError: The rule declines more than `_MAX_DECLINE_SHARE` of the loans.
        """
        message = (
            f"{self.describe_share()} Check its direction, and that its value is in the column's "
            "unit: in a column of percentages, 40% is 40, not 0.4."
        )
        if self.rule.decision == "decline" and self.low > _MAX_DECLINE_SHARE:
            raise SoftscoreError(
                f"{message} A rule may decline at most {_MAX_DECLINE_SHARE:.0%} of them.",
                self.header,
            )
        return [message] if self.low > _WARNING_SHARE else []


def estimate_rule_shares(
    manifest: ModelManifest, drift_arrays: NamedArrays
) -> list[RuleShare | None]:
    """Bound each rule's share by the baseline in `drift_arrays`, or give None if it can't."""
    schema = manifest.input_schema
    rule_set = RuleSet.from_schema(manifest.policy.rules, schema)
    if not drift_arrays:
        return [None] * len(rule_set.rules)
    baseline = DriftBaseline.from_arrays(drift_arrays)
    fields = [field for field in schema.fields if field.kind != "ratio"]
    # The first histogram is that of the PD, and the last row of each counts all the loans.
    histograms = {
        field.key: (field, counts[-1] / counts[-1].sum())
        for field, counts in zip(fields, baseline.histograms[1:], strict=False)
    }
    shares: list[RuleShare | None] = []
    for rule, rule_field, among_values in zip(
        rule_set.rules, rule_set.fields, rule_set.among_values, strict=True
    ):
        if rule.column not in histograms:
            shares.append(None)
            continue
        field, bin_shares = histograms[rule.column]
        if field.kind == "category":
            is_numeric = rule_field.kind != "category"
            low, high = _bound_category_share(rule, among_values, field, bin_shares, is_numeric)
        else:
            edges = np.array(baseline.bin_edges[f"field {field.key}"], dtype=np.float32)
            low, high = _bound_number_share(rule, among_values, edges, bin_shares)
            if np.isin(among_values, field.sentinel_values).any():
                high += float(bin_shares[len(edges) + 1 : -1].sum())
        shares.append(RuleShare(rule, field.name, low, high))
    return shares


def _bound_category_share(
    rule: KnockOutRule, among_values: Floats, field: FieldSpec, bin_shares: Floats, is_numeric: bool
) -> tuple[float, float]:
    """`bin_shares` has each level, then the rare levels. `is_numeric` is how `rule` reads them."""
    level_count = len(field.levels)
    levels = np.arange(level_count, dtype=np.float64)
    values = decode_quantities(field, levels) if is_numeric else levels
    low = float(bin_shares[:level_count][rule.match_values(values, among_values)].sum())
    may_match_rare_level = is_numeric or (among_values >= level_count).any()
    return low, low + (float(bin_shares[level_count]) if may_match_rare_level else 0)


def _bound_number_share(
    rule: KnockOutRule, among_values: Floats, edges: Floats, bin_shares: Floats
) -> tuple[float, float]:
    """Bound the share from decile bins, each of which includes its upper edge.

    At most a tenth of the loans lie strictly inside a bin, so any others equal its upper edge.
    """
    bin_shares = bin_shares[: len(edges) + 1]
    edge_shares = (bin_shares - _DECILE_SHARE).clip(0)
    edge_shares[-1] = 0
    infinity = np.float32(np.inf)
    lowest_values = np.nextafter(np.append(-infinity, edges), infinity)
    highest_values = np.append(edges, infinity)
    matches_highest = rule.match_values(highest_values, among_values)
    if rule.among is None:
        matches_lowest = rule.match_values(lowest_values, among_values)
        matches_all = matches_lowest & matches_highest
        matches_any = matches_lowest | matches_highest
    else:
        matches_all = np.zeros(len(bin_shares), dtype=bool)
        matches_any = np.isin(np.arange(len(bin_shares)), np.searchsorted(edges, among_values))
    edge_share = edge_shares[matches_highest].sum()
    inner_shares = bin_shares - edge_shares
    return (
        float(edge_share + inner_shares[matches_all].sum()),
        float(edge_share + inner_shares[matches_any].sum()),
    )
