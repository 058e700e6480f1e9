"""Measures counter-offers, `set-policy` and `recalibrate` on Lending Club, out of time.

    python benchmarks/counter_offers.py

The model is trained on the loans issued before August 2011, and scores the later ones.
"""

import time
from collections.abc import Callable
from datetime import date

import polars as pl
from tapes import read_lending_club

import softscore
from softscore.model.recipe import load_recipe
from softscore.training.data_options import DataOptions
from softscore.training.experiment import Experiment
from softscore.training.model_builder import fit_model
from softscore.training.pipeline import read_training_dataset


def measure_cpu_time[Result](name: str, function: Callable[[], Result]) -> Result:
    start = time.process_time()
    result = function()
    print(f"{name}: {time.process_time() - start:.2f} CPU seconds")
    return result


def report_offers(model: softscore.Model, applications: pl.DataFrame) -> None:
    model.score(applications.head(200), counter_offers=True)  # Loads the compiled code.
    measure_cpu_time("score", lambda: model.score(applications))
    scores = measure_cpu_time(
        "score with counter-offers", lambda: model.score(applications, counter_offers=True)
    )
    is_declined = scores["decision"] == "decline"
    declines = applications.filter(is_declined)
    shorter = model.score(declines.with_columns(term=pl.lit("36 months")), reasons=False)
    print(f"{len(declines):,} declines of {len(applications):,} applications")
    print(f"approved by a 36-month term alone: {(shorter['decision'] == 'approve').mean():.1%}")

    offers = declines.hstack(scores.filter(is_declined).select("^counter_offer.*$"))
    offers = offers.drop_nulls("counter_offer")
    amount_fractions = offers["counter_offer_amount"] / offers["loan_amnt"].cast(float)
    kinds = offers.select(
        amount=amount_fractions < 1, term=pl.col("counter_offer").str.contains("term")
    )
    print(f"with an offer: {len(offers) / len(declines):.1%}")
    for changes_amount, changes_term, count in kinds.group_by("amount", "term").len().rows():
        print(f"  amount {changes_amount}, term {changes_term}: {count / len(declines):.1%}")
    print(f"median reduced amount: {amount_fractions.filter(amount_fractions < 1).median():.0%}")
    changed = offers.with_columns(loan_amnt="counter_offer_amount", term="counter_offer_term")
    rescored = model.score(changed, reasons=False)
    print(f"approved when sent again: {(rescored['decision'] == 'approve').mean():.2%}")


def main() -> None:
    tape = read_lending_club()
    is_early = tape["issue_d"].str.to_date("%b-%Y") < date(2011, 8, 1)
    recipe = load_recipe("default")
    dataset = read_training_dataset(tape.filter(is_early), recipe, DataOptions.from_kwargs({}))
    model = fit_model(Experiment(recipe, dataset)).model
    later_loans = tape.filter(~is_early)
    report_offers(model, later_loans)
    measure_cpu_time("set_policy", lambda: softscore.set_policy(model, {"approval_rate": 0.6}))
    measure_cpu_time("recalibrate", lambda: softscore.recalibrate(model, later_loans))


if __name__ == "__main__":
    main()
