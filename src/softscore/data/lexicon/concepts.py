"""The concepts of concepts.toml, and the rules that compose them from senses."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

from softscore.data.lexicon.data_files import read_data_file

type Role = Literal[
    "input",
    "protected",
    "personal",
    "complaint",
    "price",
    "after_decision",
    "decision",
    "identifier",
    "weight",
    "sample_flag",
    "period",
]
type Unit = Literal["money", "percent", "months", "years", "days"]
type Direction = Literal["rises", "falls"]
type ValueType = Literal["number", "count", "category", "flag", "date", "text"]


@dataclass(frozen=True)
class Concept:
    """What a column means.

    Attributes:
        name: The concept's key in concepts.toml.
        role: How a model may use the column.
        label: The English name, as an adverse-action reason would give it.
        unit: The unit of the values, if the header implies one.
        direction: How the PD changes as the value increases, where that is undisputed.
        value_type: The usual type of the values.
        missing_means_never: Whether a missing value means that the event never happened.
        is_strong_predictor: Whether a high AUC is expected of the column, and no sign of leakage.
    """

    name: str
    role: Role
    label: str
    unit: Unit | None = None
    direction: Direction | None = None
    value_type: ValueType | None = None
    missing_means_never: bool = False
    is_strong_predictor: bool = False


@dataclass(frozen=True)
class Rule:
    """A condition on the senses of a header. concepts.toml describes the syntax.

    Attributes:
        required: Sets of alternatives. The header must have a sense from each.
        forbidden: Senses that the header must not have.
        permitted: For an exact rule, the only senses that the header may have. Otherwise None.
        is_tentative: Whether a header that matches has another plausible reading.
    """

    required: tuple[frozenset[str], ...]
    forbidden: frozenset[str]
    permitted: frozenset[str] | None
    is_tentative: bool

    def matches(self, senses: frozenset[str]) -> bool:
        """Return whether a header with `senses` satisfies the rule."""
        return (
            not any(map(senses.isdisjoint, self.required))
            and senses.isdisjoint(self.forbidden)
            and (self.permitted is None or senses <= self.permitted)
        )


def get_concept(name: str) -> Concept:
    """Return the concept called `name` in concepts.toml."""
    entry = read_data_file("concepts")[name]
    return Concept(name, **{key: value for key, value in entry.items() if key != "rules"})


def find_concept(senses: frozenset[str]) -> tuple[Concept, Rule] | None:
    """Return the first concept that has a rule that `senses` satisfy, with that rule."""
    rules, indices_by_sense = _load_rules()
    indices = {index for sense in senses for index in indices_by_sense.get(sense, ())}
    return next(
        (rules[index] for index in sorted(indices) if rules[index][1].matches(senses)), None
    )


@cache
def expand_senses(expression: str) -> frozenset[str]:
    """Return the senses in `expression`, such as "loan|TIME". An upper-case name is a group."""
    groups = read_data_file("senses")["groups"]
    senses: set[str] = set()
    for name in expression.replace("|", " ").split():
        senses |= expand_senses(groups[name]) if name.isupper() else {name}
    return frozenset(senses)


@cache
def parse_rule(text: str, excluded_senses: frozenset[str] = frozenset()) -> Rule:
    """Parse the rule `text`.

    Args:
        text: The rule, in the syntax that concepts.toml describes.
        excluded_senses: Senses that are forbidden unless `text` names them.
    """
    conditions = text.lstrip("?=").split()
    required = tuple(expand_senses(item) for item in conditions if item[0] not in "!+")
    optional = expand_senses(" ".join(item[1:] for item in conditions if item[0] == "+"))
    forbidden = expand_senses(" ".join(item[1:] for item in conditions if item[0] == "!"))
    named = optional.union(*required)
    forbidden |= excluded_senses - named
    permitted = named | expand_senses("NEUTRAL") if "=" in text else None
    return Rule(required, forbidden, permitted, is_tentative=text.startswith("?"))


def _get_precedence(concept: Concept, rule: Rule) -> int:
    """Order exact rules first, then certain exclusions, tentative exclusions and inputs."""
    if rule.permitted is not None:
        return 0
    return 3 if concept.role == "input" else 1 + rule.is_tentative


@cache
def _load_rules() -> tuple[list[tuple[Concept, Rule]], dict[str, list[int]]]:
    """Return the rules in order of precedence, and their indices by first required sense."""
    rules = []
    for name, entry in read_data_file("concepts").items():
        concept = get_concept(name)
        excluded_senses = frozenset[str]()
        if concept.role == "input":
            excluded_senses = expand_senses("MODIFIER")
            if concept.value_type in ("date", "category", "flag"):
                excluded_senses |= {"amount"}
        rules += [(concept, parse_rule(text, excluded_senses)) for text in entry["rules"]]
    rules.sort(key=lambda item: _get_precedence(*item))
    indices_by_sense: dict[str, list[int]] = {}
    for index, (_, rule) in enumerate(rules):
        for sense in rule.required[0]:
            indices_by_sense.setdefault(sense, []).append(index)
    return rules, indices_by_sense
