"""Stripe's wire format: parameters come as a form, and answers and errors go as JSON."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl

from pytest_loopgrid.runtime.http import Request, Response

Json = dict[str, Any]
API_VERSION = "2026-12-16.endive"

_NESTED = re.compile(r"(\w+)\[(.*)\]", re.S)
_INTEGER = re.compile(r"-?[0-9]{1,18}")


class ApiError(Exception):
    """Stripe's answer to a request that it does not carry out."""

    def __init__(self, message: str, status: int = 400, *, type: str = "invalid_request_error", **fields: str) -> None:
        super().__init__(message)
        self.status, self.body = status, {"error": {"type": type, "message": message, **fields}}


class NotSupported(ApiError):
    """Stripe might carry this out, and the stand-in cannot."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} is not supported by sandbox.stripe(), which serves refunds and their payments")


def no_such(kind: str, id: str, param: str = "id") -> ApiError:
    return ApiError(f"No such {kind}: '{id}'", 404, code="resource_missing", param=param)


def response(status: int, body: Json, headers: Mapping[str, str] | None = None) -> Response:
    always = {"content-type": "application/json", "stripe-version": API_VERSION}
    return Response(status, json.dumps(body).encode(), {**always, **(headers or {})})


@dataclass(frozen=True)
class Form:
    """A request's parameters. `metadata[order]=A1` is a mapping under `metadata`, and so is a list, by its indexes."""

    values: dict[str, str | dict[str, str]]

    @classmethod
    def of(cls, request: Request) -> "Form":
        values: dict[str, str | dict[str, str]] = {}
        query, body = request.target.partition("?")[2], request.body.decode(errors="replace")
        for name, value in parse_qsl(f"{query}&{body}", keep_blank_values=True):
            if not (nested := _NESTED.fullmatch(name)):
                values[name] = value
            elif isinstance(items := values.setdefault(nested[1], {}), dict):
                items[nested[2] or str(len(items))] = value
        return cls(values)

    def accept(self, *names: str) -> None:
        for name in self.values:
            if name not in (*names, "expand"):
                raise ApiError(f"Received unknown parameter: {name}", code="parameter_unknown", param=name)

    def text(self, name: str) -> str | None:
        if isinstance(value := self.values.get(name), dict):
            raise ApiError(f"Invalid string: {value}", param=name)
        if value == "":
            raise ApiError(f"'{name}' cannot be an empty string.", code="parameter_invalid_empty", param=name)
        return value

    def integer(self, name: str, minimum: int = 1) -> int | None:
        if (text := self.text(name)) is None:
            return None
        if not _INTEGER.fullmatch(text):
            raise ApiError(f"Invalid integer: {text}", code="parameter_invalid_integer", param=name)
        if int(text) < minimum:
            message = f"This value must be greater than or equal to {minimum}."
            raise ApiError(message, code="parameter_invalid_integer", param=name)
        return int(text)

    def mapping(self, name: str) -> dict[str, str]:
        if isinstance(value := self.values.get(name) or {}, str):
            raise ApiError(f"Invalid object: {value}", param=name)
        return value

    def metadata(self, before: Mapping[str, str]) -> dict[str, str]:
        """An empty value removes its key, and an empty `metadata` all of them."""
        merged = {} if self.values.get("metadata") == "" else {**before, **self.mapping("metadata")}
        metadata = {key: value for key, value in merged.items() if value}
        if len(metadata) > 50 or any(len(key) > 40 or len(value) > 500 or "[" in key for key, value in merged.items()):
            limits = "50 keys, each of at most 40 characters and with a string of at most 500"
            raise ApiError(f"Metadata can have up to {limits}.", param="metadata")
        return metadata
