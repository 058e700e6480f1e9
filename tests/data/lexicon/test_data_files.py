from collections import defaultdict
from typing import get_args

import pytest

from softscore.data.lexicon import concepts, get_concept, match_header, value_matches
from softscore.data.lexicon.concepts import expand_senses, parse_rule
from softscore.data.lexicon.data_files import read_data_file, read_language_files
from softscore.data.lexicon.dictionary import load_dictionary, split_phrases
from softscore.data.lexicon.normalization import split_words

LANGUAGES = read_language_files()
CONCEPTS = read_data_file("concepts")
PARSER_SENSES = {"digits", "letters", "inverse", "ordinary_word", "unknown_word"}
FULL_LANGUAGES = [
    "english",
    "spanish",
    "portuguese",
    "french",
    "german",
    "vietnamese",
    "indonesian",
    "chinese",
]


def get_senses(language):
    return {sense for key in LANGUAGES[language]["terms"] for sense in key.split("-")}


def get_named_senses():
    senses_file = read_data_file("senses")
    rules = [rule for entry in CONCEPTS.values() for rule in entry["rules"]]
    rules += [rule for tag_rules in senses_file["tags"].values() for rule in tag_rules]
    expression = " ".join([*rules, *senses_file["groups"]])
    return expand_senses(expression.translate(str.maketrans("?=!+", "    ")))


def test_rules_and_language_files_name_the_same_senses():
    defined_senses = set().union(*map(get_senses, LANGUAGES))
    assert get_named_senses() | PARSER_SENSES == defined_senses | PARSER_SENSES


def test_concepts_have_valid_attributes():
    for name, entry in CONCEPTS.items():
        concept = get_concept(name)
        assert concept.role in get_args(concepts.Role.__value__)
        assert concept.unit in (None, *get_args(concepts.Unit.__value__))
        assert concept.direction in (None, *get_args(concepts.Direction.__value__))
        assert concept.value_type in (None, *get_args(concepts.ValueType.__value__))
        assert concept.role == "input" or not (concept.direction or concept.is_strong_predictor)
        assert not concept.missing_means_never or concept.direction == "falls"
        assert all(parse_rule(rule).required for rule in entry["rules"])


def test_no_exact_rule_of_an_input_permits_a_protected_trait():
    contextual_senses = {"family", "location", "state", "address"}
    traits = expand_senses("SENSITIVE") - contextual_senses
    for name, entry in CONCEPTS.items():
        for rule in map(parse_rule, entry["rules"]):
            if entry["role"] == "input" and rule.permitted:
                assert not rule.permitted & traits, name


@pytest.mark.parametrize("language", LANGUAGES)
def test_each_phrase_has_one_entry_and_can_be_parsed(language):
    contents = LANGUAGES[language]
    keys_by_phrase = defaultdict(set)
    for key, phrases in (contents["terms"] | {"": contents.get("vocabulary", "")}).items():
        for phrase in split_phrases(phrases):
            joined_words = phrase.removesuffix("?").replace("_", "")
            assert "".join(split_words(phrase)) == joined_words
            keys_by_phrase[joined_words].add(key)
    assert {phrase: keys for phrase, keys in keys_by_phrase.items() if len(keys) > 1} == {}


@pytest.mark.parametrize("language", LANGUAGES)
def test_terms_for_protected_traits_are_matched(language):
    for sense in ("sex", "age", "birth", "marital", "dependants", "nationality"):
        for phrase in LANGUAGES[language]["terms"][sense].split():
            concept = match_header(phrase.removesuffix("?") + "_code").concept
            if not phrase.endswith("?"):
                assert concept and concept.role == "protected", phrase


@pytest.mark.parametrize("language", FULL_LANGUAGES)
def test_full_languages_have_the_core_senses(language):
    core_senses = expand_senses(
        "spouse ethnicity religion health pension assistance location postcode loan income term "
        "purpose interest overdue default write_off bureau employment education vehicle company"
    )
    assert core_senses <= get_senses(language)


def test_initials_stand_for_chinese_words():
    words = [pair.partition(">")[2] for pair in read_data_file("initials")["pairs"].split()]
    assert [word for word in words if "chinese" not in load_dictionary().get(word, ())] == []


def test_no_label_is_listed_under_two_outcomes():
    for contents in LANGUAGES.values():
        for value_class in ("bad", "good", "open", "void"):
            for label in contents["values"].get(value_class, "").split():
                assert value_matches(value_class, label), label
