"""Finds, for each decline, the nearest offered loan that the policy approves."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from softscore.arrays import Floats, Ints, Mask
from softscore.data.tape.loans import Loans
from softscore.metrics.logistic import to_probability
from softscore.model.decisioning.decision_maker import DecisionMaker
from softscore.model.decisioning.input_checks import InputChecker
from softscore.model.ensemble.stacked_model import StackedModel
from softscore.model.offers.description import OfferDescriber
from softscore.model.offers.loan_editor import SAME_TERM, LoanChanges, LoanEditor
from softscore.model.offers.offer import CounterOfferBatch
from softscore.money.pricing import LoanTerms
from softscore.utils.parallel import map_parallel

_CHUNK_ROW_COUNT = 1000
_FIRST_BLOCK_SIZE = 8
_MAX_BLOCK_SIZE = 32
"""The candidates of an application are scored in blocks, whose size doubles up to this."""


class ScoredApplications(NamedTuple):
    """What the search reuses from the scoring of some applications.

    Attributes:
        loans: The parsed applications.
        signal_log_odds: Each signal's log-odds. Only the signals that read fields are run again.
        terms: Their terms, if the policy reads them.
    """

    loans: Loans
    signal_log_odds: Floats
    terms: LoanTerms | None

    def take(self, rows: Ints) -> ScoredApplications:
        terms = None if self.terms is None else self.terms.take(rows)
        return ScoredApplications(self.loans.take(rows), self.signal_log_odds[rows], terms)


@dataclass(frozen=True)
class CounterOfferSearch:
    """Tries the offered loans in order of their distance from the requested one.

    The distance is the relative change of the amount plus that of the term. No candidate is
    skipped, because a smaller amount does not always have a lower PD.

    Attributes:
        editor: Changes the applications.
        describer: Writes the sentence of an offer.
        stacked_model: Scores them again.
        input_checker: Checks their inputs again.
        decision_maker: Decides on them again.
    """

    editor: LoanEditor
    describer: OfferDescriber
    stacked_model: StackedModel
    input_checker: InputChecker
    decision_maker: DecisionMaker

    def find_offers(
        self, applications: ScoredApplications, is_eligible: Mask, max_pd: float
    ) -> CounterOfferBatch:
        """Search for an offer for each application in `is_eligible`.

        Args:
            applications: The whole batch.
            is_eligible: The declined applications.
            max_pd: `ScoringOptions.max_pd`, which an offer must satisfy too.
        """
        offers = CounterOfferBatch.create_empty(len(is_eligible))
        # The texts are not read again, and would be slow to copy for every candidate.
        applications = applications._replace(loans=replace(applications.loans, texts={}))
        eligible_rows = np.flatnonzero(is_eligible)

        def search_chunk(start: int) -> None:
            rows = eligible_rows[start : start + _CHUNK_ROW_COUNT]
            self._search_rows(applications.take(rows), rows, max_pd, offers)

        map_parallel(search_chunk, list(range(0, len(eligible_rows), _CHUNK_ROW_COUNT)))
        return offers

    def _search_rows(
        self,
        applications: ScoredApplications,
        batch_rows: Ints,
        max_pd: float,
        offers: CounterOfferBatch,
    ) -> None:
        """Write the offer for each of `applications` to its row of `offers`, in `batch_rows`."""
        amounts, term_indices, distances = self._list_candidates(applications)
        ranking = np.argsort(distances, axis=1, kind="stable")
        candidate_counts = np.isfinite(distances).sum(axis=1)
        is_pending = np.ones(len(batch_rows), dtype=bool)
        first_rank = 0
        block_size = _FIRST_BLOCK_SIZE
        while (is_pending := is_pending & (candidate_counts > first_rank)).any():
            block_ranks = np.arange(first_rank, first_rank + block_size)
            rows, offsets = np.nonzero(
                is_pending[:, None] & (block_ranks < candidate_counts[:, None])
            )
            candidates = ranking[rows, block_ranks[offsets]]
            originals = applications.take(rows)
            changes = self.editor.compute_changes(
                originals.loans, originals.terms, amounts[candidates], term_indices[candidates]
            )
            is_approved, pd = self._decide_candidates(originals, changes, max_pd)
            # The editor keeps a term whose change it can't compute.
            is_approved &= changes.term_indices == term_indices[candidates]
            approved_rows, first_indices = np.unique(rows[is_approved], return_index=True)
            chosen = np.flatnonzero(is_approved)[first_indices]
            offers.pd[batch_rows[approved_rows]] = pd[chosen]
            self._record_offers(offers, batch_rows[approved_rows], originals, changes, chosen)
            is_pending[approved_rows] = False
            first_rank += block_size
            block_size = min(2 * block_size, _MAX_BLOCK_SIZE)

    def _list_candidates(self, applications: ScoredApplications) -> tuple[Floats, Ints, Floats]:
        """Return each candidate's amount and term index, and its distance from each application.

        NaN and `SAME_TERM` keep the application's own value. The distance is infinite if the
        candidate is not a loan that the lender offers, or if its amount is above the requested one
        or below `LoanEditor.min_amount_fraction` of it.
        """
        editor = self.editor
        spec = editor.spec
        loans, _, terms = applications
        own_amounts = editor.read_quantities(spec.amount_key, loans, terms)[:, None]
        own_terms = editor.read_quantities(spec.term_key, loans, terms)[:, None]
        amount_grid, term_grid = np.meshgrid(
            [np.nan, *(spec.amounts if editor.can_change_amount else ())],
            np.arange(SAME_TERM, len(spec.terms) if editor.can_change_term else 0),
        )
        amounts = amount_grid.ravel()[1:]  # The first candidate would change nothing.
        term_indices = term_grid.ravel()[1:]
        keeps_amount = np.isnan(amounts)
        keeps_term = term_indices == SAME_TERM
        new_amounts = np.where(keeps_amount, own_amounts, amounts)
        new_terms = np.where(keeps_term, own_terms, editor.get_terms(term_indices))

        min_amounts = editor.min_amount_fraction * own_amounts
        is_valid = keeps_amount | ((new_amounts < own_amounts) & (new_amounts >= min_amounts))
        is_valid &= keeps_term | ((new_terms != own_terms) & (own_terms > 0))
        is_offered = np.isnan(new_terms) | (not spec.terms)
        for offered in spec.terms:
            is_outside = (new_amounts < offered.min_amount) | (new_amounts > offered.max_amount)
            is_offered |= (new_terms == offered.term) & ~is_outside
        with np.errstate(divide="ignore", invalid="ignore"):
            distances = np.where(keeps_amount, 0, 1 - new_amounts / own_amounts)
            distances += np.where(keeps_term, 0, np.abs(new_terms / own_terms - 1))
        return amounts, term_indices, np.where(is_valid & is_offered, distances, np.inf)

    def _decide_candidates(
        self, originals: ScoredApplications, changes: LoanChanges, max_pd: float
    ) -> tuple[Mask, Floats]:
        """Return whether each of `originals` is approved with its `changes`, and its PD."""
        loans = self.editor.apply_to_loans(originals.loans, changes)
        terms = self.editor.apply_to_terms(originals.terms, changes)
        fused = self.stacked_model.rescore_field_components(loans, originals.signal_log_odds)
        findings = self.input_checker.check_inputs(loans, None, rows_are_independent=True)
        decisions = self.decision_maker.decide_loans(loans, fused, terms, findings, max_pd)
        return decisions.is_approved, to_probability(fused.log_odds)

    def _record_offers(
        self,
        offers: CounterOfferBatch,
        batch_rows: Ints,
        originals: ScoredApplications,
        changes: LoanChanges,
        chosen: Ints,
    ) -> None:
        """Write the candidates at the indices `chosen` to the `batch_rows` of `offers`."""
        editor = self.editor
        spec = editor.spec
        headers = editor.schema.required_columns
        loans, _, terms = originals.take(chosen)
        offers.amounts[batch_rows] = editor.read_quantities(spec.amount_key, loans, terms)
        offers.terms[batch_rows] = editor.read_quantities(spec.term_key, loans, terms)
        for row, candidate in zip(batch_rows.tolist(), chosen.tolist(), strict=True):
            numbers = {
                key: float(values[candidate])
                for key, values in changes.numbers.items()
                if not np.isnan(values[candidate])
            }
            cells: dict[str, float | str] = dict(numbers)
            amount = numbers.get(spec.amount_key or "")
            if amount is not None:
                offers.amounts[row] = amount
            term = None
            if (term_index := changes.term_indices[candidate]) != SAME_TERM:
                offers.terms[row] = term = spec.terms[term_index].term
                cells |= {key: values[term_index] for key, values in editor.cells_by_term.items()}
            linked_cells = {
                key: cell
                for key, cell in cells.items()
                if key not in (spec.amount_key, spec.term_key)
            }
            offers.descriptions[row] = self.describer.describe_offer(amount, term, linked_cells)
            offers.changes[row] = {headers[key]: cell for key, cell in cells.items()}
