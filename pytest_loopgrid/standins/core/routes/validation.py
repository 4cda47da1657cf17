"""From a request's bytes to its validated fields, with the errors that FastAPI gives in the real Core."""

import json
from typing import Any

from pydantic import ValidationError

from pytest_loopgrid.standins.core.errors import Refusal
from pytest_loopgrid.standins.core.messages import CoreRequest
from pytest_loopgrid.standins.core.routes.schemas import Schema
from pytest_loopgrid.standins.core.rules.hazards import require_encodable
from pytest_loopgrid.standins.core.settings import MAX_BODY_DEPTH


def validate(request: CoreRequest, schema: type[Schema]) -> Schema:
    source, given = ("query", request.query) if request.method == "GET" else ("body", read_body(request))
    try:
        fields = schema.model_validate(given)
    except ValidationError as invalid:
        errors = invalid.errors(include_url=False, include_context=False, include_input=False)
        detail = [{"type": error["type"], "loc": [source, *error["loc"]], "msg": error["msg"]} for error in errors]
        if any(error["type"] == "string_unicode" for error in errors):
            require_encodable(given)
        raise Refusal(422, detail) from None
    require_encodable(fields.model_dump() if "spans" in vars(fields) else vars(fields))
    return fields


def read_body(request: CoreRequest) -> Any:
    """The body's JSON value, or its bytes if it is not labelled as JSON."""
    body = request.body
    if not body:
        raise _invalid("missing", "A JSON body is required.")
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if not (media_type.startswith("application/") and media_type.endswith(("/json", "+json"))):
        return body
    try:
        value = json.loads(body)
    except json.JSONDecodeError as error:
        raise _invalid("json_invalid", f"The body is not JSON: {error}", error.pos) from None
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise Refusal(400, f"The body cannot be read: {error}") from None
    if body.count(b"{") + body.count(b"[") > MAX_BODY_DEPTH and _depth(value) > MAX_BODY_DEPTH:
        raise _too_deep()
    return value


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return depth


def _too_deep() -> Refusal:
    return _invalid("too_deep", f"The body is nested more than {MAX_BODY_DEPTH} levels deep.")


def _invalid(kind: str, message: str, *position: int) -> Refusal:
    return Refusal(422, [{"type": kind, "loc": ["body", *position], "msg": message}])
