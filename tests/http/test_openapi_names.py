import pytest
from fastapi import FastAPI
from pydantic import BaseModel

from softscore.http.openapi import rename_components_to_titles


class LineItem(BaseModel, title="Line"):
    cents: int


class InvoiceResponse(BaseModel, title="Invoice"):
    lines: list[LineItem]


class InheritedTitleResponse(InvoiceResponse):
    note: str


def build_document(*response_models):
    app = FastAPI()
    for index, response_model in enumerate(response_models):
        app.add_api_route(f"/{index}", lambda: None, response_model=response_model)
    return app.openapi()


def test_rename_components_updates_names_and_references():
    document = rename_components_to_titles(build_document(InvoiceResponse))
    schemas = document["components"]["schemas"]
    assert list(schemas) == ["Invoice", "Line"]
    assert schemas["Invoice"]["properties"]["lines"]["items"]["$ref"] == "#/components/schemas/Line"
    assert "#/components/schemas/Invoice'" in str(document["paths"])


def test_rename_components_rejects_duplicate_titles():
    with pytest.raises(ValueError, match=r"same title.*Invoice"):
        rename_components_to_titles(build_document(InvoiceResponse, InheritedTitleResponse))
