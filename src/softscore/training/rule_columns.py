"""Adds to a training dataset the columns that the recipe's knock-out rules test."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches

from softscore.data.readers.cell_parsing import parse_label
from softscore.data.readers.raw_table import RawTable
from softscore.data.tape.loans import FieldSpec
from softscore.data.tape.schema import Schema
from softscore.errors import format_value
from softscore.evaluation.rule_shares import RuleShare
from softscore.metrics.weighting import compute_mean
from softscore.model.decisioning.rule_fields import TapeColumns, add_rule_fields
from softscore.model.decisioning.rules import KnockOutRule, RuleSet
from softscore.training.training_dataset import TrainingDataset

_MIN_MISSPELLING_SIMILARITY = 0.8


def add_rule_inputs(
    dataset: TrainingDataset, rules: Sequence[KnockOutRule], raw_table: RawTable
) -> TrainingDataset:
    """Return `dataset` with the columns of `rules`, parsed from its rows in `raw_table`.

    Raises:
        SoftscoreError: A rule names an unsuitable column or declines nearly every loan, or a
            cell of its column is invalid.
    """
    if not rules:
        return dataset
    columns = TapeColumns(dataset.profile, raw_table.headers, dataset.exclusion_reasons, raw_table)
    schema = add_rule_fields(dataset.preprocessor.schema, rules, columns)
    rule_inputs = Schema(date=schema.date, fields=schema.rule_fields).parse_table(raw_table)
    dataset = replace(
        dataset,
        preprocessor=replace(dataset.preprocessor, schema=schema),
        loans=replace(dataset.loans, rule_inputs=rule_inputs),
    )
    rule_set = RuleSet.from_schema(rules, schema)
    matched_masks = rule_set.match_loans(dataset.loans).is_matched.T
    for rule, field, is_matched in zip(rules, rule_set.fields, matched_masks, strict=True):
        share = compute_mean(is_matched, dataset.target.sample_weight)
        for warning in RuleShare(rule, field.name, share, share).check_share():
            dataset = dataset.add_warning(warning)
    for field in schema.rule_fields:
        if field.kind == "category":
            for warning in _describe_misspellings(field, rules, raw_table):
                dataset = dataset.add_warning(warning)
    return dataset


def _describe_misspellings(
    field: FieldSpec, rules: Sequence[KnockOutRule], raw_table: RawTable
) -> Iterator[str]:
    """Warn of each value of `among` that no loan has, but that resembles one of the tape's."""
    labels, _ = raw_table.factorize_labels(field.key)
    tape_labels = {label.replace("_", " ") for label in labels if label}
    for value in (
        value for rule in rules if rule.column == field.key for value in rule.among or ()
    ):
        label = (parse_label(str(value)) or "").replace("_", " ")
        similar_labels = get_close_matches(label, tape_labels, 1, _MIN_MISSPELLING_SIMILARITY)
        if similar_labels and label not in tape_labels:
            yield (
                f"No loan has {format_value(value)} in {field.name}, which a rule tests for. "
                f"Did you mean {format_value(similar_labels[0])}?"
            )
