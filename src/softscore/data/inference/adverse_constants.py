"""Finds the counts of adverse events among the columns that are excluded as constant."""

from collections.abc import Mapping

import numpy as np

from softscore.data.inference.concept_rules import read_concept_rules
from softscore.data.lexicon import match_header
from softscore.data.readers.raw_table import RawTable
from softscore.data.tape.column_names import get_descriptive_name
from softscore.data.tape.constant_columns import ConstantColumn, parse_event_counts
from softscore.data.tape.field_inference import CONSTANT_REASON
from softscore.data.tape.profile import Profile


def find_adverse_constants(
    table: RawTable, profile: Profile, exclusion_reasons: Mapping[str, str]
) -> tuple[ConstantColumn, ...]:
    """Return each constant column whose header or label names an adverse event, sorted by key.

    Args:
        table: The training rows.
        profile: Supplies the labels.
        exclusion_reasons: Why each column is not an input, by key.
    """
    columns = []
    for key, reason in sorted(exclusion_reasons.items()):
        if reason != CONSTANT_REASON:
            continue
        names = (get_descriptive_name(table, key), profile.labels.get(key, key))
        concepts = (match_header(name).certain_concept for name in names)
        if not any(c and c.name in read_concept_rules()["adverse_events"] for c in concepts):
            continue
        counts = parse_event_counts(table, key)
        if not np.isnan(counts).all():
            value = max(0.0, float(np.nanmedian(counts)))
            columns.append(ConstantColumn(key=key, name=table.headers[key], value=value))
    return tuple(columns)
