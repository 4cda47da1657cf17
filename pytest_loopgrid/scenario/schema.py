"""The JSON Schema of scenario files, for editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from pytest_loopgrid.scenario.format import Format


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def tagged_union_schema(self, schema: Any) -> dict[str, Any]:
        return {"anyOf": super().tagged_union_schema(schema)["oneOf"]}

    def decimal_schema(self, schema: object) -> dict[str, Any]:
        return {"type": ["number", "string"]}


def json_schema() -> dict[str, Any]:
    schema = Format.model_json_schema(schema_generator=_Generator)
    return {"$schema": _Generator.schema_dialect, **schema, "title": "pytest-loopgrid scenario"}
