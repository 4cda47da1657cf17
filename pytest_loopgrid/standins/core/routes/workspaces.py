"""Workspaces, with their policies, checkpoints, verification and retention."""

from pytest_loopgrid.standins.core import views
from pytest_loopgrid.standins.core.chain import canonical, digest
from pytest_loopgrid.standins.core.errors import Refusal
from pytest_loopgrid.standins.core.messages import WORKSPACE, WORKSPACES, Doc
from pytest_loopgrid.standins.core.routes.schemas import (
    Evaluation,
    InWorkspace,
    NewPolicy,
    NewWorkspace,
    WorkspaceChange,
)
from pytest_loopgrid.standins.core.routes.table import RouteCall, route
from pytest_loopgrid.standins.core.rules.policy import judge
from pytest_loopgrid.standins.core.store import Checkpoint, Policy, Workspace, db_time


@route("GET", WORKSPACES)
def list_workspaces(call: RouteCall, _: None) -> list[Doc]:
    return [_describe(workspace) for workspace in call.store.workspaces.values()]


@route("POST", WORKSPACES, "admin", NewWorkspace)
def create_workspace(call: RouteCall, new: NewWorkspace) -> Doc:
    call.store.clock.tick()
    return _configure(call.store.open_workspace(call.store.ids.new("ws_", 16)), vars(new))


@route("PATCH", WORKSPACE, "admin", WorkspaceChange)
def change_workspace(call: RouteCall, change: WorkspaceChange) -> Doc:
    if call.workspace_id not in call.store.workspaces:
        raise Refusal(404, f"There is no workspace {call.workspace_id!r}.")
    return _configure(call.store.workspaces[call.workspace_id], vars(change))


def _configure(workspace: Workspace, fields: Doc) -> Doc:
    for name, value in fields.items():
        if value is not None:
            setattr(workspace, name, tuple(value) if isinstance(value, list) else value)
    return _describe(workspace)


def _describe(workspace: Workspace) -> Doc:
    return {
        "workspace_id": workspace.workspace_id,
        "name": workspace.name,
        "environment": workspace.environment,
        "privacy_mode": workspace.privacy_mode,
        "retention_days": workspace.retention_days,
        "redaction_fields": list(workspace.redaction_fields),
        "created_at": db_time(workspace.created_at),
    }


@route("GET", WORKSPACE + "/policies", "read")
def list_policies(call: RouteCall, _: None) -> list[Doc]:
    return [policy.describe() for policy in reversed(call.store.policies.get(call.workspace_id, ()))]


@route("POST", WORKSPACE + "/policies", "admin", NewPolicy)
def create_policy(call: RouteCall, new: NewPolicy) -> Doc:
    policies = call.store.policies.get(call.workspace_id, ())
    if any((policy.policy_id, policy.version) == (new.policy_id, new.version) for policy in policies):
        raise Refusal(409, f"Policy {new.policy_id!r} already has a version {new.version!r}.")
    if new.active:
        policies = tuple(old._replace(active=False) if old.policy_id == new.policy_id else old for old in policies)
    rule, now = canonical(new.rule), call.store.clock.tick()
    policy = Policy(call.workspace_id, new.policy_id, new.name, new.version, rule, new.active, now)
    call.store.policies[call.workspace_id] = (*policies, policy)
    return policy.describe()


@route("POST", WORKSPACE + "/policies/evaluate", "ingest", Evaluation)
def evaluate_policy(call: RouteCall, asked: Evaluation) -> Doc:
    policies = call.store.policies.get(call.workspace_id, ())
    active = next((policy for policy in policies if policy.active and policy.policy_id == asked.policy_id), None)
    if not active:
        raise Refusal(404, f"Workspace {call.workspace_id!r} has no active policy {asked.policy_id!r}.")
    policy = active.describe()
    inputs = {"proposed_action": asked.proposed_action, "authority": asked.authority, "context": asked.context}
    return {
        **{name: policy[name] for name in ("policy_id", "version", "policy_digest", "rule")},
        **judge(policy["rule"], asked.proposed_action, asked.authority),
        "input_commitment": digest(inputs),
    }


@route("GET", "/api/v1/integrity/verify", "read", InWorkspace)
def verify_workspace(call: RouteCall, _: InWorkspace) -> Doc:
    return views.verification(call.store, call.workspace_id)


@route("POST", WORKSPACE + "/checkpoint", "admin")
def create_checkpoint(call: RouteCall, _: None) -> Doc:
    store, workspace = call.store, call.store.workspace(call.workspace_id)
    if not workspace.chain.links:
        unset = ("checkpoint_id", "ledger_seq", "chain_hash", "signature", "key_id", "signature_algorithm")
        empty = {"workspace_id": call.workspace_id, "status": "empty", "external_timestamp": False}
        return dict.fromkeys(unset) | empty | {"signer": views.signer(store)}
    head = workspace.chain.links[-1]
    signed = head._replace(signature=store.signer.sign(head.chain_hash), key_id=store.signer.key_id)
    checkpoint = Checkpoint(store.ids.new("cp_", 20), signed, store.clock.tick())
    workspace.checkpoints.append(checkpoint)
    return views.checkpoint(call.workspace_id, checkpoint) | {"status": None, "timestamp_detail": views.timestamping()}


@route("POST", WORKSPACE + "/retention/run", "admin")
def run_retention(call: RouteCall, _: None) -> Doc:
    store, now = call.store, db_time(call.store.clock.now)
    due = [
        event
        for decision_id in store.workspace(call.workspace_id).decision_ids
        for event in store.decisions[decision_id].events
        if event.event_id in store.vault and store.vault[event.event_id].expires_at <= now
    ]
    return {
        "workspace_id": call.workspace_id,
        "erased_payloads": store.erase(due, "retention_expired"),
        "ledger_integrity_valid": views.verification(store, call.workspace_id)["valid"],
    }
