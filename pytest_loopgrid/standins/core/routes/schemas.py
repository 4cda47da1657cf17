"""The fields of each request, in the order in which the real Core validates them."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from pytest_loopgrid.standins.core.rules.lifecycle import EventType
from pytest_loopgrid.standins.core.rules.privacy import PrivacyMode

_Item = TypeVar("_Item")
_BATCH = 100


def _in_batches(items: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """Report errors up to the end of the first bad batch. Listing a million of them would take seconds."""
    if isinstance(items, list):
        for end in range(_BATCH, len(items), _BATCH):
            try:
                validate(items[end - _BATCH : end])
            except ValidationError:
                return validate(items[:end])
    return validate(items)


Many = Annotated[list[_Item], WrapValidator(_in_batches)]
Object = dict[str, Any]
IdempotencyKey = Annotated[str | None, Field(max_length=160)]
Days = Annotated[int, Field(ge=1, le=3650)]
Scope = Literal["ingest", "read", "review", "admin"]


class Schema(BaseModel):
    model_config = ConfigDict(defer_build=True, from_attributes=True)


class InWorkspace(Schema):
    workspace_id: str = "default"


class Listing(InWorkspace):
    limit: int = Field(100, ge=1, le=500)


class Export(Schema):
    include_payloads: bool = True


class NewDecision(Schema):
    decision_type: str = Field(min_length=1, max_length=120)
    service_name: str = Field("ai-agent", max_length=120)
    workspace_id: str = Field("default", max_length=64)
    privacy_mode: PrivacyMode | None = None
    idempotency_key: IdempotencyKey = None
    agent: Object = Field(default_factory=dict)
    authority: Object = Field(default_factory=dict)
    model: Object = Field(default_factory=dict)
    context: Object = Field(default_factory=dict)
    input: Object = Field(default_factory=dict)
    proposed_action: Object = Field(default_factory=dict)
    metadata: Object = Field(default_factory=dict)


class NewEvent(Schema):
    event_type: EventType
    actor_type: Literal["system", "agent", "human", "tool", "policy", "integration"] = "system"
    actor_id: str = "loopgrid"
    payload: Object = Field(default_factory=dict)
    privacy_mode: PrivacyMode | None = None
    idempotency_key: IdempotencyKey = None


class ReviewBody(Schema):
    action: Literal["approve", "reject"]
    reviewer: str = Field(min_length=1, max_length=160)
    reason: str = Field("", max_length=1000)


class Erasure(Schema):
    reason: str = Field("customer_request", max_length=160)


class Replay(Schema):
    mode: Literal["policy", "simulation", "live"] = "policy"
    policy_threshold: float | None = None
    model: str | None = None
    prompt: str | None = None
    provider: Literal["openai", "anthropic"] | None = None


class NewPolicy(Schema):
    policy_id: str = Field(min_length=1, max_length=96)
    name: str = Field(min_length=1, max_length=160)
    version: str = Field(min_length=1, max_length=48)
    rule: Object
    active: bool = True


class Evaluation(Schema):
    policy_id: str
    proposed_action: Object
    authority: Object = Field(default_factory=dict)
    context: Object = Field(default_factory=dict)


class NewWorkspace(Schema):
    name: str = Field(min_length=1, max_length=160)
    environment: Literal["development", "staging", "production"] = "development"
    privacy_mode: PrivacyMode = "full"
    retention_days: Days = 90
    redaction_fields: Many[str] = Field(default_factory=list)


class WorkspaceChange(Schema):
    privacy_mode: PrivacyMode | None = None
    retention_days: Days | None = None
    redaction_fields: Many[str] | None = None


class NewKey(Schema):
    name: str = Field("Default ingestion key", min_length=1, max_length=120)
    description: str = Field("", max_length=500)
    scopes: Many[Scope] = Field(default_factory=list)
    expires_in_days: Days | None = None


class Span(Schema):
    trace_id: str
    span_id: str
    name: str
    attributes: Object = Field(default_factory=dict)
    start_time: str | None = None
    end_time: str | None = None


class Spans(InWorkspace):
    spans: Many[Span]


class McpExchange(InWorkspace):
    trace_id: str | None = None
    service_name: str = "mcp-client"
    agent_id: str = "mcp-agent"
    server_name: str = "mcp-server"
    request: Object
    response: Object | None = None
    privacy_mode: PrivacyMode | None = None
