"""Removes the benefit of a copied or stuffed text from the log-odds of the signals that read it."""

import numpy as np

from softscore.arrays import Floats, Mask
from softscore.features.text.screening.text_screen import TextFinding

_DESCRIPTIONS = {
    TextFinding.COPY: "repeats the text of a loan in the training data",
    TextFinding.REPETITION: "repeats its own words",
    TextFinding.WORD_LIST: "reads as a list of keywords",
}


def remove_benefit(log_odds: Floats, coefficients: Floats, is_flagged: Mask) -> Floats:
    """Return `log_odds` with no negative value in the rows of `is_flagged`.

    Every meta-learner is monotone in its signals, so such a row scores no better than an empty
    text. Its positive values are scaled so that an adverse text keeps its net effect.

    Args:
        log_odds: A column for each signal that reads one text column.
        coefficients: The meta-learner's non-negative coefficient of each of those signals.
        is_flagged: For each row, whether the text has a finding.
    """
    flagged_log_odds = log_odds[is_flagged]
    adverse_log_odds = np.maximum(flagged_log_odds, 0)
    net_effects = np.maximum((flagged_log_odds * coefficients).sum(axis=1), 0)
    adverse_effects = (adverse_log_odds * coefficients).sum(axis=1)
    scales = np.divide(
        net_effects, adverse_effects, np.zeros_like(net_effects), where=adverse_effects > 0
    )
    screened_log_odds = log_odds.copy()
    screened_log_odds[is_flagged] = adverse_log_odds * scales[:, None]
    return screened_log_odds


def format_finding_note(header: str, finding: int) -> str:
    """Return the note on a decision whose text in the column `header` has a `TextFinding`."""
    return f"{header} {_DESCRIPTIONS[TextFinding(finding)]}, so it earns no benefit"
