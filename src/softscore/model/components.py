"""The fitted components of a model, and their stored form as named arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import safetensors.numpy

from softscore.arrays import Ints, NamedArrays, flatten_with_prefixes, group_by_prefix
from softscore.features.text.preprocessing import TextPreprocessor
from softscore.features.text.screening.text_screen import TextScreen
from softscore.model.decisioning.input_checks import InputChecker
from softscore.model.ensemble.meta_learner import MetaLearner
from softscore.model.ensemble.stacked_model import StackedModel
from softscore.model.manifest import ModelManifest
from softscore.model.migrations import upgrade_array_groups
from softscore.model.preprocessor import Preprocessor
from softscore.model.reasons.baseline import ReasonBaseline
from softscore.model.revisions.population import PopulationSummary


@dataclass(frozen=True)
class ModelComponents:
    """Everything in a model that was fitted.

    Attributes:
        preprocessor: Turns raw rows into `Loans`.
        stacked_model: Turns `Loans` into log-odds and contributions.
        input_checker: Finds inputs that the training loans do not cover.
        training_row_sketch: Hashes by which `validate` detects training loans.
        reason_baseline: The population that reasons compare an applicant with.
        drift_baseline: The arrays of the evaluation package's `DriftBaseline`, for `monitor`.
        population: For `set-policy` and `recalibrate`. None for a model from before format 7.
    """

    preprocessor: Preprocessor
    stacked_model: StackedModel
    input_checker: InputChecker
    training_row_sketch: Ints
    reason_baseline: ReasonBaseline
    drift_baseline: NamedArrays
    population: PopulationSummary | None


def serialize_components(components: ModelComponents) -> bytes:
    """Return the content of weights.safetensors, whose keys have the form `group.name`."""
    stacked_model = components.stacked_model
    array_groups: dict[str, NamedArrays] = {
        "text": components.preprocessor.text_preprocessor.to_arrays(),
        "fusion": stacked_model.meta_learner.to_arrays(),
        "experience": components.input_checker.to_arrays(),
        "tape": {"sketch": components.training_row_sketch},
        "peers": components.reason_baseline.to_arrays(),
        "reference": components.drift_baseline,
    }
    if components.population is not None:
        array_groups["population"] = components.population.to_arrays()
    for signal_index, arrays in enumerate(stacked_model.fitted_arrays):
        array_groups[f"signal{signal_index}"] = arrays
    for text_index, screen in enumerate(stacked_model.text_screens.values()):
        array_groups[f"screen{text_index}"] = screen.to_arrays()
    arrays = flatten_with_prefixes(array_groups)
    return safetensors.numpy.save(
        {key: np.ascontiguousarray(array) for key, array in arrays.items()}
    )


def deserialize_components(manifest: ModelManifest, weights: bytes) -> ModelComponents:
    """Rebuild the components from `weights`, the content of weights.safetensors in any format."""
    stored_groups = group_by_prefix(safetensors.numpy.load(weights))
    array_groups = upgrade_array_groups(stored_groups, manifest.input_schema)
    population_arrays = array_groups.get("population")
    return ModelComponents(
        preprocessor=_build_preprocessor(manifest, array_groups["text"]),
        stacked_model=_build_stacked_model(manifest, array_groups),
        input_checker=InputChecker.from_arrays(array_groups["experience"]),
        training_row_sketch=array_groups["tape"]["sketch"],
        reason_baseline=ReasonBaseline.from_arrays(array_groups["peers"]),
        drift_baseline=array_groups["reference"],
        population=PopulationSummary.from_arrays(population_arrays) if population_arrays else None,
    )


def _build_preprocessor(manifest: ModelManifest, text_arrays: NamedArrays) -> Preprocessor:
    text_preprocessor = TextPreprocessor.from_arrays(manifest.text_patterns, text_arrays)
    if manifest.layout is None:
        return Preprocessor(manifest.input_schema, text_preprocessor)
    # Imported here, so that a model without bureau records does not load their readers.
    from softscore.features.bureau.credit_file_builder import CreditFileBuilder

    credit_file_builder = CreditFileBuilder(manifest.layout)
    return Preprocessor(manifest.input_schema, text_preprocessor, credit_file_builder)


def _build_stacked_model(
    manifest: ModelManifest, array_groups: Mapping[str, NamedArrays]
) -> StackedModel:
    # A signal that fits no arrays leaves no key in the file.
    fitted_arrays = tuple(
        array_groups.get(f"signal{signal_index}", {})
        for signal_index in range(len(manifest.signals))
    )
    meta_learner = MetaLearner.from_arrays(array_groups["fusion"])
    stacked_model = StackedModel(manifest.signals, fitted_arrays, meta_learner)
    # A model screens all of its applicants' texts, or none.
    text_screens = {
        key: TextScreen.from_arrays(array_groups[f"screen{text_index}"])
        for text_index, key in enumerate(stacked_model.applicant_text_keys)
        if f"screen{text_index}" in array_groups
    }
    return replace(stacked_model, text_screens=text_screens)
