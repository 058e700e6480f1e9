"""The adverse action notice that a declined applicant is sent, as text and as HTML."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from softscore.errors import SoftscoreError
from softscore.model.decision_batch import Decision
from softscore.model.model import Model
from softscore.reporting.bureau_disclosure import BureauUse, build_bureau_disclosure
from softscore.reporting.lender import Lender, LenderLike
from softscore.reporting.template_environment import get_template_environment


@dataclass(frozen=True)
class Notice:
    """One notice in two formats.

    Attributes:
        bureau_blanks: The facts about the bureau and the credit score that are left to fill in.
    """

    text: str
    html: str
    bureau_blanks: tuple[str, ...] = ()


def notice(
    decision: Decision,
    lender: LenderLike = None,
    *,
    to: Sequence[str] = (),
    reference: str | None = None,
    date: dt.date | None = None,
    model: Model | None = None,
    application: Mapping[str, Any] | None = None,
) -> Notice:
    """Write the adverse action notice for a declined application.

    Args:
        decision: A decline with at least one reason, from a model that is not for research only.
        lender: A TOML file or a dict with the lender's `name`, `address`, `phone`, `regulator`,
            `bureaus` and `credit_score`. Anything omitted appears as a placeholder in brackets.
        to: The lines of the applicant's name and address.
        reference: The application's reference number.
        date: The date of the notice. The default is today.
        model: The model that made `decision`, which says which inputs may come from a credit
            bureau. Without it, the names in `decision.contributions` do.
        application: The application's values by header, which fill the score disclosure.

    Returns:
        The notice, with the attributes `text`, `html` and `bureau_blanks`.
    """
    _check_notifiable(decision)
    sender = Lender.from_config(lender)
    bureau_use = BureauUse.from_decision(decision) if model is None else BureauUse.from_model(model)
    disclosure = build_bureau_disclosure(bureau_use, sender, application)
    context = {
        "lender": sender,
        "bureaus": disclosure.bureaus,
        "credit_score": disclosure.credit_score,
        "reasons": decision.reasons,
        "address_lines": [to] if isinstance(to, str) else to,
        "reference": reference,
        "date": date or dt.date.today(),
    }
    environment = get_template_environment()
    return Notice(
        text=environment.get_template("notice/notice.txt").render(context),
        html=environment.get_template("notice/notice.html").render(context),
        bureau_blanks=tuple(disclosure.list_blanks()),
    )


def _check_notifiable(decision: Decision) -> None:
    if decision.decision != "decline":
        raise SoftscoreError(
            f"Only a decline gets a notice, but the decision is {decision.decision!r}."
        )
    if decision.research:
        raise SoftscoreError("This decision is a research model's, so it gets no notice.")
    if not decision.reasons:
        raise SoftscoreError("A notice needs a reason, and this decision has none.")
