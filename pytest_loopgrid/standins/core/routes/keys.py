"""API keys: issuing, listing, rotating and revoking them, and checking the one that a request brings."""

from base64 import urlsafe_b64encode
from datetime import timedelta

from pytest_loopgrid.standins.core.errors import Refusal
from pytest_loopgrid.standins.core.messages import WORKSPACE, Doc
from pytest_loopgrid.standins.core.routes.schemas import NewKey
from pytest_loopgrid.standins.core.routes.table import RouteCall, route
from pytest_loopgrid.standins.core.store import Key, Store, db_time

KEYS = WORKSPACE + "/keys"
_WARNING = "This key is shown once. It follows from the seed, so it protects nothing outside tests."


def authorize(call: RouteCall, scope: str, workspace_id: str | None) -> None:
    """Refuse the request unless its key has the scope. A test Core has no logins, so no bearer token is valid."""
    headers, store = call.request.headers, call.store
    secret = headers.get("x-loopgrid-key")
    if not (secret or headers.get("authorization") or call.settings.require_user_auth):
        return
    key = store.keys.get(secret or "")
    if not key or key.status(store.clock.now) != "active" or not {scope, "admin"}.intersection(key.scopes):
        raise Refusal(401, f"This needs a live API key with the scope {scope!r}.")
    store.keys[key.secret] = key._replace(last_used_at=store.clock.now)
    if workspace_id not in (None, key.workspace_id):
        raise Refusal(403, f"This API key belongs to workspace {key.workspace_id!r}, not {workspace_id!r}.")


@route("POST", KEYS, "admin", NewKey)
def issue_key(call: RouteCall, new: NewKey) -> Doc:
    store, now = call.store, call.store.clock.tick()
    store.open_workspace(call.workspace_id)
    scopes = tuple(sorted(set(new.scopes or ("ingest", "read"))))
    expires_at = now + timedelta(new.expires_in_days) if new.expires_in_days else None
    key = Key(*_new_identity(store), call.workspace_id, new.name, new.description, scopes, now, expires_at)
    return {"key_id": key.key_id, "name": key.name, **_hand_out(store, key)}


@route("GET", KEYS, "admin")
def list_keys(call: RouteCall, _: None) -> list[Doc]:
    now = call.store.clock.now
    return [
        {
            "key_id": key.key_id,
            "name": key.name,
            "description": key.description,
            "prefix": key.secret[:14],
            "scopes": list(key.scopes),
            "created_at": db_time(key.created_at),
            "created_by": "local-demo",
            "expires_at": key.expires_at and db_time(key.expires_at),
            "last_used_at": key.last_used_at and db_time(key.last_used_at),
            "revoked": key.revoked,
            "expired": key.expired(now),
            "status": key.status(now),
            "rotated_from_key_id": key.rotated_from_key_id,
        }
        for key in reversed(call.store.keys.values())
        if key.workspace_id == call.workspace_id
    ]


@route("POST", KEYS + "/{key_id}/rotate", "admin")
def rotate_key(call: RouteCall, _: None) -> Doc:
    store, old = call.store, _named_key(call)
    if (status := old.status(store.clock.now)) != "active":
        raise Refusal(409, f"This key is {status}, so it cannot be rotated.")
    store.keys[old.secret] = old._replace(revoked=True)
    key_id, secret = _new_identity(store)
    new = old._replace(
        key_id=key_id, secret=secret, created_at=store.clock.tick(), last_used_at=None, rotated_from_key_id=old.key_id
    )
    expires_at = new.expires_at and db_time(new.expires_at)
    return {"old_key_id": old.key_id, "new_key_id": key_id, "expires_at": expires_at, **_hand_out(store, new)}


@route("DELETE", KEYS + "/{key_id}", "admin")
def revoke_key(call: RouteCall, _: None) -> Doc:
    key = _named_key(call)
    call.store.keys[key.secret] = key._replace(revoked=True)
    return {"ok": True, "key_id": key.key_id, "revoked": True}


def _named_key(call: RouteCall) -> Key:
    for key in call.store.keys.values():
        if (key.workspace_id, key.key_id) == (call.workspace_id, call.request.key_id):
            return key
    raise Refusal(404, f"Workspace {call.workspace_id!r} has no key {call.request.key_id!r}.")


def _new_identity(store: Store) -> tuple[str, str]:
    secret = urlsafe_b64encode(bytes.fromhex(store.ids.new("", 64))).decode()
    return store.ids.new("key_", 16), "lg_live_" + secret[:38]


def _hand_out(store: Store, key: Key) -> Doc:
    store.keys[key.secret] = key
    return {"workspace_id": key.workspace_id, "scopes": list(key.scopes), "api_key": key.secret, "warning": _WARNING}
