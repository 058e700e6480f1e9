"""Recipe options of a similarity graph, and the names of its distances and features."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from softscore.utils.config import ConfigModel

DistanceName = Literal["euclidean", "gower", "heom", "hvdm", "ahmad-dey", "harikumar-surya"]
TuningObjective = Literal["centrality", "percolation", "clusters"]
GraphFeature = Literal[
    "degree",
    "strength",
    "closeness",
    "harmonic",
    "betweenness",
    "pagerank",
    "percolation",
    "cluster_rate",
    "selected_rate",
    "neighbour_rate",
    "defaulted_belonging",
    "repaid_belonging",
]
GRAPH_FEATURES: tuple[GraphFeature, ...] = get_args(GraphFeature)
PATH_FEATURES = ("closeness", "harmonic", "betweenness", "percolation")
"""The shortest-path centralities, in the column order that the `centrality` module returns."""
CLUSTER_FEATURES = ("cluster_rate", "selected_rate")
RATE_FEATURES = (*CLUSTER_FEATURES, "neighbour_rate")
"""The features that are default rates."""
BELONGING_OUTCOMES = {"defaulted_belonging": 1, "repaid_belonging": 0}
"""For each belonging feature, the event value of the loans that form its graph."""

Alpha = Annotated[float, Field(gt=0, lt=100)]

_KEYS_BY_GRAPH_TYPE = {"threshold": {"alpha", "alphas", "objective"}, "nearest": {"neighbours"}}
"""The options that have an effect for only one value of `graph`."""


class GraphOptions(ConfigModel):
    """How similarity graphs are built, and which features are computed from them."""

    distance: DistanceName = "hvdm"
    """The distance between two loans. Each handles numbers, categories and missing values."""
    scale: Literal["ranks", "values"] = "ranks"
    """A number enters the distance as one of 128 bins: by the bin's rank, or by its mean value."""
    emphasis: float = Field(default=0, ge=0, le=2)
    """At 0, all fields have equal weight. Above 0, a field that predicts default better has more
    weight in the distance, and is more likely to be sampled for `fields`."""
    graph: Literal["nearest", "threshold", "tree"] = "nearest"
    """Which loans are linked: each to its `neighbours` nearest, the closest `alpha` percent of all
    pairs, or those of the minimum spanning tree."""
    neighbours: int = Field(default=50, ge=1, le=1000)
    """For `graph = "nearest"`, the number of neighbors of each loan. The seed breaks ties."""
    alpha: Alpha | None = None
    """For `graph = "threshold"`, the percentage of loan pairs that are linked. All pairs that tie
    at the threshold are linked too. If it is not set, it is tuned."""
    alphas: tuple[Alpha, ...] = Field(default=(0.1, 0.2, 0.5, 1, 2, 5), min_length=1)
    """The candidates from which `alpha` is tuned, in three folds of up to 5,000 training loans."""
    objective: TuningObjective = "clusters"
    """What tuning `alpha` maximizes, between out-of-fold defaulted and repaid loans. "clusters" is
    the ratio of their clusters' mean odds of default. "centrality" is the standardized difference
    in closeness, harmonic centrality, betweenness and PageRank. "percolation" is that difference in
    percolation centrality."""
    features: tuple[GraphFeature, ...] = Field(default=GRAPH_FEATURES, min_length=1)
    """The graph features that are computed for each applicant."""
    pivots: int = Field(default=64, ge=2)
    """The number of loans from which shortest paths are searched, for the features `closeness`,
    `harmonic`, `betweenness` and `percolation`. More pivots are slower and more accurate."""
    prior_loans: float = Field(default=3, gt=0)
    """A neighborhood's or cluster's default rate is shrunk as if it had this many more loans of
    average risk."""
    networks: int = Field(default=1, ge=1, le=200)
    """The number of graphs, whose features are averaged. More than 1 needs `fields`, `bootstrap` or
    `most_loans`, so that the graphs differ."""
    fields: int | None = Field(default=None, ge=1)
    """The number of randomly sampled fields in each graph. If it is not set, each has them all."""
    bootstrap: bool = False
    """Whether each graph's loans are sampled with replacement."""
    most_loans: int | None = Field(default=None, ge=100)
    """The maximum number of training loans in each graph. Training time grows with the square of
    the number of loans. If it is not set, there is no limit."""

    @model_validator(mode="after")
    def _check_graph_options(self) -> Self:
        """Reject options that would have no effect, or that contradict each other."""
        overridden_keys = {
            key
            for key, field_info in GraphOptions.model_fields.items()
            if getattr(self, key) != field_info.default
        }
        for graph_type, specific_keys in _KEYS_BY_GRAPH_TYPE.items():
            conflicting_keys = overridden_keys & specific_keys
            if self.graph != graph_type and conflicting_keys:
                raise ValueError(f'{min(conflicting_keys)} needs graph = "{graph_type}"')
        if self.alpha and overridden_keys & {"alphas", "objective"}:
            raise ValueError("give alpha, or else alphas and objective to tune it, but not both")
        if self.networks > 1 and not (self.fields or self.bootstrap or self.most_loans):
            raise ValueError(
                f"with networks = {self.networks}, the graphs would all be alike: "
                "set fields, bootstrap or most_loans"
            )
        for feature in self.features:
            if self.features.count(feature) > 1:
                raise ValueError(f'features lists "{feature}" more than once')
        return self

    def has_any_feature(self, *features: str) -> bool:
        return any(feature in self.features for feature in features)

    def get_node_count(self, loan_count: int) -> int:
        """Return the number of loans in each graph, given `loan_count` training loans."""
        return min(loan_count, self.most_loans or loan_count)

    def get_effective_alpha(self) -> float:
        """Return `alpha` or, before it has been tuned, the smallest of `alphas`."""
        return self.alpha or min(self.alphas)
