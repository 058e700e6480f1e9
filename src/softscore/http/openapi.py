"""Keeps the component names in openapi.json independent of Python class names."""

from typing import Any

_REFERENCE_PREFIX = "#/components/schemas/"


def rename_components_to_titles(document: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of an OpenAPI `document` in which each component schema is named by its title.

    Generated clients name their types after components, so those names are part of the API.
    A Pydantic model sets its name with `class Body(BaseModel, title="Name")`.

    Raises:
        ValueError: Two components have the same title. A subclass inherits its parent's.
    """
    schemas = document["components"]["schemas"]
    new_names = {name: schema.get("title", name) for name, schema in schemas.items()}
    for name in schemas:
        # FastAPI adds a suffix for a model whose request and response schemas differ.
        if name.endswith(("-Input", "-Output")):
            new_names[name] += name[name.rindex("-") :]
    titles = sorted(new_names.values())
    if duplicates := sorted({title for title in titles if titles.count(title) > 1}):
        raise ValueError(f"Several OpenAPI components have the same title: {duplicates}.")

    references = {
        _REFERENCE_PREFIX + old: _REFERENCE_PREFIX + new for old, new in new_names.items()
    }
    renamed_document: dict[str, Any] = _replace_references(document, references)
    components = renamed_document["components"]
    schemas_by_title = {new_names[name]: schema for name, schema in components["schemas"].items()}
    components["schemas"] = {title: schemas_by_title[title] for title in titles}
    return renamed_document


def _replace_references(node: Any, references: dict[str, str]) -> Any:
    """Copy a JSON value, replacing each string that is a key of `references`."""
    if isinstance(node, dict):
        return {key: _replace_references(child, references) for key, child in node.items()}
    if isinstance(node, list):
        return [_replace_references(child, references) for child in node]
    if isinstance(node, str):
        return references.get(node, node)
    return node
