"""Cross-validation of a threshold graph's alpha, under one of three objectives."""

import numpy as np

from softscore.arrays import Floats, Ints
from softscore.data.tape.loans import Loans
from softscore.features.graph.ensemble import iter_fold_ensembles
from softscore.features.graph.memory_limits import compute_max_alpha
from softscore.features.graph.options import GraphFeature, GraphOptions, TuningObjective
from softscore.metrics.weighting import SampleWeight, compute_column_means, take_weights

_MAX_SAMPLE_SIZE = 5000
_FOLD_COUNT = 3
_FEATURES_BY_OBJECTIVE: dict[TuningObjective, tuple[GraphFeature, ...]] = {
    "centrality": ("closeness", "harmonic", "betweenness", "pagerank"),
    "percolation": ("percolation",),
    "clusters": ("cluster_rate",),
}


def cross_validate_alphas(
    loans: Loans,
    rows: Ints,
    events: Ints,
    fold_ids: Ints,
    options: GraphOptions,
    seed: int,
    sample_weight: SampleWeight = None,
) -> dict[float, float]:
    """Evaluate each of `options.alphas` that fits in memory, on a sample of the training loans.

    Args:
        loans: The fields of all loans.
        rows: The indices of the training loans.
        events: For each of `rows`, 1 if the loan defaulted, else 0.
        fold_ids: The fold of each of `rows`. The folds are merged into three.
        options: The options of the similarity signal.
        seed: The seed for all sampling.
        sample_weight: The sampling weight of each of `rows`.

    Returns:
        The value of `options.objective` by alpha, in ascending order of alpha. Higher is better.
    """
    max_alpha = compute_max_alpha(options.get_node_count(len(rows)))
    sample = np.random.default_rng(seed).permutation(len(rows))[:_MAX_SAMPLE_SIZE]
    rows = rows[sample]
    events = events[sample]
    sample_weight = take_weights(sample_weight, sample)
    fold_ids = fold_ids[sample] % _FOLD_COUNT
    feature_names = _FEATURES_BY_OBJECTIVE[options.objective]
    objective_values = {}
    for alpha in sorted(options.alphas):
        if alpha > max_alpha:
            break
        trial_options = options.model_copy(update={"alpha": alpha, "features": feature_names})
        features = np.empty((len(rows), len(feature_names)))
        folds = iter_fold_ensembles(
            loans, rows, events, fold_ids, trial_options, seed, sample_weight
        )
        for is_in_fold, ensemble, bins in folds:
            features[is_in_fold] = ensemble.compute_features(bins, normalize=False).mean(axis=1)
        objective_values[alpha] = compute_objective(
            options.objective, features, events, sample_weight
        )
    return objective_values


def compute_objective(
    objective: TuningObjective, features: Floats, events: Ints, sample_weight: SampleWeight = None
) -> float:
    """Measure how well out-of-fold `features` separate defaulted from repaid loans.

    For "clusters", it is the ratio of the two outcomes' mean cluster odds. For a centrality, it is
    the difference between their means in standard deviations, because a centrality's scale changes
    with alpha. It is 0 if `events` has only one outcome.
    """
    if events.all() or not events.any():
        return 0.0
    values = features / (1 - features) if objective == "clusters" else features
    bad_means, good_means = (
        compute_column_means(values[is_in_class], take_weights(sample_weight, is_in_class))
        for is_in_class in (events == 1, events == 0)
    )
    if objective == "clusters":
        return float(bad_means.mean() / good_means.mean())
    deviations = values - compute_column_means(values, sample_weight)
    feature_std = np.sqrt(compute_column_means(deviations**2, sample_weight))
    return float(np.mean(np.abs(bad_means - good_means) / feature_std.clip(1e-30)))
