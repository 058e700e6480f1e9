"""The mu + lambda genetic search of Sanz-Guerrero and Arroyo."""

import logging
from collections.abc import Mapping

import numpy as np
from pydantic import Field

from softscore.arrays import Floats
from softscore.tuning.search_space import ParameterRange, TrialResult
from softscore.tuning.trial_cache import Hyperparameters, TrialCache
from softscore.utils.config import ConfigModel
from softscore.utils.parallel import map_parallel

_logger = logging.getLogger(__name__)


class GeneticSearch(ConfigModel):
    """A mu + lambda genetic search, which tries `population` * (`generations` + 1) candidates."""

    population: int = Field(default=12, ge=2)
    """The number of parents, and of children in each generation."""
    generations: int = Field(default=3, ge=0)
    """The number of generations after the initial random one."""
    crossover: float = Field(default=0.8, ge=0, le=1)
    """The probability that a pair of children exchanges genes."""
    mutation: float = Field(default=0.2, ge=0, le=1)
    """The probability that each gene of a child is replaced by a random value."""

    @property
    def trial_count(self) -> int:
        return self.population * (self.generations + 1)

    def run_trials(
        self, ranges: Mapping[str, ParameterRange], trial_cache: TrialCache, seed: int
    ) -> list[TrialResult]:
        """Run the search, and return all trials in the order tried.

        Each gene of a genome is a fraction of one hyperparameter's range.

        Args:
            ranges: The range of each hyperparameter.
            trial_cache: Evaluates the candidates. Those of one generation run in parallel.
            seed: The seed of the initial population and of breeding.
        """
        rng = np.random.default_rng(seed)
        trials: list[TrialResult] = []

        def compute_fitness(genomes: Floats) -> Floats:
            _logger.info("genetic search, candidate %d of %d", len(trials) + 1, self.trial_count)
            candidates = [_decode_genome(genome, ranges) for genome in genomes.tolist()]
            generation = _evaluate_candidates(candidates, trial_cache)
            trials.extend(generation)
            return np.array([trial.metrics["score"] for trial in generation])

        parents = rng.random((self.population, len(ranges)))
        fitness = compute_fitness(parents)
        for _ in range(self.generations):
            children = self.breed_children(parents, fitness, rng)
            combined_fitness = np.r_[fitness, compute_fitness(children)]
            survivor_indices = np.argsort(-combined_fitness, kind="stable")[: self.population]
            parents = np.vstack([parents, children])[survivor_indices]
            fitness = combined_fitness[survivor_indices]
        return trials

    def breed_children(self, parents: Floats, fitness: Floats, rng: np.random.Generator) -> Floats:
        """Apply binary tournament selection, two-point crossover and random-reset mutation.

        Args:
            parents: A genome in each row. The result has the same shape.
            fitness: The score of each parent.
            rng: The source of all random draws.
        """
        first, second = rng.integers(len(parents), size=(2, len(parents)))
        children = parents[np.where(fitness[first] >= fitness[second], first, second)]
        for index in range(0, len(children) - 1, 2):
            if rng.random() < self.crossover:
                start, end = np.sort(rng.choice(parents.shape[1], 2, replace=False)) + 1
                children[[index, index + 1], start:end] = children[[index + 1, index], start:end]
        is_mutated = rng.random(children.shape) < self.mutation
        return np.where(is_mutated, rng.random(children.shape), children)


def _decode_genome(genome: list[float], ranges: Mapping[str, ParameterRange]) -> Hyperparameters:
    return {
        name: ranges[name].interpolate_value(gene)
        for name, gene in zip(ranges, genome, strict=True)
    }


def _evaluate_candidates(
    candidates: list[Hyperparameters], trial_cache: TrialCache
) -> list[TrialResult]:
    # Duplicates are removed first, or two threads would run the same trial.
    unique_candidates = {str(params): params for params in candidates}
    map_parallel(trial_cache.evaluate_params, list(unique_candidates.values()))
    return [TrialResult(params, trial_cache.evaluate_params(params)) for params in candidates]
