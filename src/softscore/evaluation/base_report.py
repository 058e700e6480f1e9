"""The base class of all reports, which maps Python field names to the keys of `metrics.json`."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

type JsonObject = dict[str, Any]


def json_key(key: str) -> Any:
    """Return `Annotated` metadata that stores a report field under `key`."""
    return Field(validation_alias=key, serialization_alias=key)


class BaseReport(BaseModel):
    """A frozen evaluation result.

    A field is stored under its own name, unless `json_key` gives it another key. Give a field a
    default only if the metrics of an older model format lack its key.
    """

    model_config = ConfigDict(frozen=True, populate_by_name=True, defer_build=True)

    @classmethod
    def from_dict(cls, metrics: Mapping[str, Any]) -> Self:
        """Read a report from the output of `to_dict`, ignoring keys that have no field."""
        return cls.model_validate(dict(metrics))

    def to_dict(self) -> JsonObject:
        """Return a new dict with the keys of `metrics.json`.

        A key that was absent when the report was read by `from_dict` stays absent.
        """
        return self.model_dump(by_alias=True, exclude_unset=True)


class CompositeReport(BaseReport):
    """A report with sections whose keys are stored at its own top level, not nested."""

    inline_sections: ClassVar[tuple[str, ...]] = ()
    """The names of the fields that hold those sections."""

    @model_validator(mode="before")
    @classmethod
    def _nest_inline_sections(cls, content: JsonObject) -> JsonObject:
        """Let each section that is not a report yet read its keys from the top level."""
        sections = {
            name: content
            for name in cls.inline_sections
            if not isinstance(content.get(name), BaseReport)
        }
        return content | sections

    @model_serializer(mode="wrap")
    def _flatten_inline_sections(self, serialize: SerializerFunctionWrapHandler) -> JsonObject:
        flattened: JsonObject = {}
        for key, value in serialize(self).items():
            if key in self.inline_sections:
                flattened.update(value)
            else:
                flattened[key] = value
        return flattened
