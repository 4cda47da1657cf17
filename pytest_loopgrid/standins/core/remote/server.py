"""The real Core's server, and the setting up of test workspaces on it."""

import json
import ssl
from functools import cache, cached_property
from time import sleep
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx

from pytest_loopgrid.standins.core.messages import JSON_HEADERS, WORKSPACES, Doc

_PATIENCE_SECONDS = 120
_WORKSPACE_SETTINGS = ("privacy_mode", "retention_days", "redaction_fields")
_POLICY_FIELDS = ("policy_id", "name", "version", "rule", "active")


class Location(NamedTuple):
    """A workspace on the server, and the key that opens it."""

    workspace_id: str
    api_key: str | None

    @property
    def path(self) -> str:
        return f"{WORKSPACES}/{quote(self.workspace_id, safe='')}"


class Server:
    def __init__(self, url: str, api_key: str | None) -> None:
        address = httpx.URL(url)
        if address.scheme not in ("http", "https") or not address.host:
            raise ValueError(f"{url!r} is not the URL of a LoopGrid Core: it needs http:// or https:// and a host.")
        self._url = address
        self.api_key = api_key or None

    @cached_property
    def _http(self) -> httpx.Client:
        return httpx.Client(base_url=self._url, timeout=30, verify=_tls())

    def send(self, method: str, target: str, headers: dict[str, str], body: bytes) -> httpx.Response:
        """Forward a request. A sweep outruns the rate limit, which is no fault of the app's, so wait that out."""
        headers = headers | {"connection": "close"}  # The real Core drops a kept-alive connection after a 500.
        response, waited = self._http.request(method, target, headers=headers, content=body), 0
        while response.status_code == 429 and waited < _PATIENCE_SECONDS:
            wait = min(int(response.headers.get("retry-after", 0)) + 1, _PATIENCE_SECONDS)
            sleep(wait)
            response, waited = self._http.request(method, target, headers=headers, content=body), waited + wait
        return response

    def ask(self, method: str, path: str, api_key: str | None, body: Doc | None = None) -> Any:
        """A call of our own, which must succeed."""
        response = self._call(method, path, api_key, body)
        if response.status_code != 200:
            raise RuntimeError(
                f"The Core at {self._url.host} answered {response.status_code} to {method} {path}: "
                f"{response.text[:300]} Tests need an admin key of the app's workspace, and a Core that lets them "
                "into the new workspace that they create (with require_user_auth, it does not)."
            )
        return response.json()

    def clone(self, source: Location) -> Location:
        """A new, empty workspace with the source's settings and policies."""
        listed = self.ask("GET", WORKSPACES, self.api_key)
        found = next((each for each in listed if each["workspace_id"] == source.workspace_id), None)
        settings = {name: found[name] for name in _WORKSPACE_SETTINGS} if found else {}
        policies = self.ask("GET", source.path + "/policies", source.api_key) if found else []
        created = self.ask("POST", WORKSPACES, self.api_key, {"name": "pytest-loopgrid test", **settings})
        place = self.enter(created["workspace_id"])
        for policy in reversed(policies):
            self.ask("POST", place.path + "/policies", place.api_key, {name: policy[name] for name in _POLICY_FIELDS})
        return place

    def enter(self, workspace_id: str) -> Location:
        """Access to a new workspace. A key opens only its own workspace, so the first key is issued without one."""
        place = Location(workspace_id, self.api_key)
        if self.api_key and self._call("GET", place.path + "/policies", self.api_key).status_code == 403:
            key = {"name": "pytest-loopgrid", "scopes": ["admin"], "expires_in_days": 1}
            return Location(workspace_id, self.ask("POST", place.path + "/keys", None, key)["api_key"])
        return place

    def close(self) -> None:
        if http := vars(self).pop("_http", None):
            http.close()

    def _call(self, method: str, path: str, api_key: str | None, body: Doc | None = None) -> httpx.Response:
        headers = JSON_HEADERS | ({"x-loopgrid-key": api_key} if api_key else {})
        return self.send(method, path, headers, b"" if body is None else json.dumps(body).encode())


@cache
def _tls() -> ssl.SSLContext:
    """httpx's default, which takes tens of milliseconds to build."""
    return httpx.create_ssl_context()
