"""The platform's state, and the routes that the SDK calls."""

import json
from collections.abc import Mapping
from copy import copy
from typing import Any

from pytest_loopgrid.standins.core.chain import Chain, Link, Signer
from pytest_loopgrid.standins.core.seeded import Clock, Ids
from pytest_loopgrid.standins.witness.approvals import Approvable, Approvals
from pytest_loopgrid.standins.witness.envelopes import Envelope, KillSwitch, Ruling, agent_id
from pytest_loopgrid.standins.witness.tokens import tokenised
from pytest_loopgrid.timeline.calls import as_number, tool_key

Json = dict[str, Any]


class InvalidError(ValueError):
    """A request that the platform answers with 422."""


class Platform:
    def __init__(self, seed: int) -> None:
        self.chain = Chain(Signer(f"sakshi/{seed}"))
        self.agents: dict[str, Json] = {}
        self.envelopes: dict[tuple[str, str], Envelope] = {}
        self.switches: dict[str, KillSwitch] = {}
        self.queue: dict[str, Json] = {}
        self.approvals = Approvals()
        self._salt = str(seed)
        self._ids = Ids(seed)
        self._clock = Clock(seed)
        self._by_ref: dict[tuple[str, str], Link] = {}
        self._parked: dict[str, Approvable] = {}
        """What each evaluation that awaits a review asked for."""

    def copy(self) -> "Platform":
        """For a run of a sweep. That tries a request afresh, so no `client_ref` counts as used."""
        twin = copy(self)
        vars(twin).update({name: part.copy() for name, part in vars(self).items() if hasattr(part, "copy")})
        twin._clock, twin._by_ref = copy(self._clock), {}
        return twin

    def entries(self, kind: str) -> list[Json]:
        return [entry for entry in map(_entry, self.chain.links) if entry["kind"] == kind]

    def envelope(self, agent: str, action: str) -> Envelope | None:
        return self.envelopes.get((agent_id(agent), tool_key(action)))

    def find_agents(self, query: Mapping[str, str]) -> list[Json]:
        found = self.agents.get(agent_id(query.get("name", "")))
        return [found] if found else []

    def kill_status(self, query: Mapping[str, str]) -> Json:
        switch = self.switches.get(agent_id(query.get("target_id", "")))
        return {"halted": True, "drill": switch.drill, "response": switch.response} if switch else {"halted": False}

    def register(self, body: Json) -> Json:
        new_id = agent_id(_text(body, "name"))
        return self.agents.setdefault(new_id, {"id": new_id, **tokenised(body, self._salt)})

    def record(self, body: Json) -> Json:
        ref = agent_id(_text(body, "agent_id")), json.dumps(body["client_ref"])
        if body["client_ref"] in (None, ""):
            return _entry(self._sign("record", body))
        if ref not in self._by_ref:
            self._by_ref[ref] = self._sign("record", body)
        return _entry(self._by_ref[ref])

    def evaluate(self, body: Json) -> Json:
        agent, signals = _text(body, "agent_id"), body["signals"]
        action, stakes = _text(signals, "action"), as_number(signals.get("stakes"))
        if stakes is None and "stakes" in signals:
            raise InvalidError(f"stakes must be a number, not {signals['stakes']!r}")
        envelope, switch = self.envelope(agent, action), self.switches.get(agent_id(agent))
        ruling = envelope.rule_on(stakes) if envelope else Ruling("sync_review", "no envelope")
        ruling = switch.tighten(ruling) if switch else ruling
        tool = tool_key(envelope.tool if envelope else action)
        asked = Approvable(tool, stakes, agent_id(agent), json.dumps(body["client_ref"]))
        redeems = self.approvals.redeem(asked) if ruling.outcome == "sync_review" else None
        ruling = Ruling("auto", "approved review") if redeems else ruling
        verdict = {
            "outcome": ruling.outcome,
            "matched_rule": ruling.rule,
            "envelope_version": envelope.version if envelope else None,
            "redeems": redeems,
        }
        request = {"agent_id": agent, "client_ref": body["client_ref"], **signals}
        entry = _entry(self._sign("evaluation", request | verdict))
        if ruling.outcome in ("sync_review", "async_review"):
            shown = {name: entry[name] for name in request}
            self.queue[entry["id"]] = {"kind": ruling.outcome, "evaluation_id": entry["id"], **shown}
        if ruling.outcome == "sync_review":
            self._parked[entry["id"]] = asked
        return entry

    def handoff(self, body: Json) -> Json:
        _text(body, "agent_id")
        entry = _entry(self._sign("handoff", body))
        self.queue[entry["id"]] = {"kind": "handoff", "handoff_id": entry["id"], **{name: entry[name] for name in body}}
        return entry

    def review(self, item: str, approved: bool, reviewer: str) -> None:
        del self.queue[item]
        self._sign("review", {"of": item, "approved": approved, "reviewer": reviewer})
        if (asked := self._parked.pop(item, None)) and approved:
            self.approvals.grant(item, asked)

    def _sign(self, kind: str, body: Json) -> Link:
        own = {"kind": kind, "id": self._ids.new(f"{kind}_", 20), "at": self._clock.tick().isoformat()}
        return self.chain.append(tokenised(body, self._salt) | own, len(self.chain.links) + 1)


def _entry(link: Link) -> Json:
    """A fresh copy of what was signed, with its proof."""
    proof = {name: value for name, value in link._asdict().items() if name != "content"}
    return {**json.loads(link.content), **proof}


def _text(body: Json, name: str) -> str:
    if not isinstance(value := body.get(name), str) or not value.strip():
        raise InvalidError(f"{name} must be a text, not {value!r}")
    return value
