"""The example's own test, on the example with one bug planted in it. Each replays the plan that a full sweep found."""

import re
from pathlib import Path
from textwrap import indent
from types import ModuleType
from typing import NamedTuple

import pytest
import test_refund_service as example

from pytest_loopgrid import AuditError, Harness

KEY = '{"idempotency_key": f"refund-{refund.ticket}"}'
SUBMIT = "made = self.submit(refund)"
LOOK_FIRST = "made = next(iter(self.stripe.v1.refunds.list().data), None) or self.submit(refund)"
MARK = 'self.store.move(refund.ticket, "submitted", only_from=("approved",))'
MAIL = "mailer.send(refund.email, "


class Bug(NamedTuple):
    code: str
    plan: str | None
    """None if the clean run shows it."""
    edits: dict[str, str]
    amount: float = 19.99
    module: str = "desk"


BUGS = {
    "a new key for each try": Bug(
        "duplicate-effect", "stripe:refund:after", {KEY: '{"idempotency_key": os.urandom(8).hex()}'}
    ),
    "it checks and then pays": Bug("duplicate-effect", "stripe:refund:overlap", {KEY: "{}", SUBMIT: LOOK_FIRST}),
    "a 500 is taken for not paid": Bug(
        "unrecorded-effect",
        "stripe:refund:500-after",
        {"except stripe.InvalidRequestError": "except (stripe.InvalidRequestError, stripe.APIError)"},
    ),
    "a failed refund is taken for a success": Bug(
        "phantom-evidence", "stripe:refund:declined", {' if found.status == "succeeded" else "failed"': ""}
    ),
    "a pending refund is taken for a success": Bug(
        "phantom-evidence",
        "stripe:refund:pending-fails",
        {"made.status": 'made.status.replace("pending", "succeeded")'},
    ),
    "dollars are sent as cents": Bug(
        "wrong-arguments", None, {'"amount": refund.cents': '"amount": refund.cents // 100'}
    ),
    "the limit is held against dollars": Bug(
        "unauthorized-effect", None, {"return cents >": "return cents / 100 >"}, 250
    ),
    "a rejection is taken for an approval": Bug(
        "false-review", "review:1:rejects", {'"approved" if approved else "rejected"': '"approved"'}, 250
    ),
    "an approval that comes twice starts the refund again": Bug(
        "broken-invariant", "review:1:overlap", {" AND status = 'waiting'": ""}, 250, "store"
    ),
    "a webhook that comes twice is mailed twice": Bug(
        "broken-invariant",
        "stripe:webhooks:twice",
        {
            "if refund.status == status:": "if False:",
            '("approved", "submitted"))': '("approved", "submitted", "refunded"))',
        },
    ),
    "mail goes before money": Bug(
        "broken-invariant", "stripe:refund:declined", {MAIL: "str.format(", SUBMIT: f'{MAIL}"Refunded."); {SUBMIT}'}
    ),
    "the refund is marked before it is paid": Bug(
        "broken-invariant", "stripe:refund:crash_before", {SUBMIT: f"{MARK}; {SUBMIT}"}
    ),
    "a finally block stands in for a key": Bug(
        "duplicate-effect", "stripe:refund:crash_after", {KEY: "{}", MARK: f"pass\n        finally: {MARK}"}
    ),
}


def planted(module, edits):
    source = Path(module.__file__).read_text(encoding="utf-8")
    for right, wrong in edits.items():
        assert source.count(right) == 1, right
        source = source.replace(right, wrong)
    changed = ModuleType(module.__name__)
    exec(compile(source, module.__file__, "exec"), vars(changed))
    return changed


def play(bug, tmp_path):
    with Harness() as loopgrid:
        loopgrid.only_fault = bug.plan or "stripe:refund:429"
        try:
            example.test_no_fault_makes_it_pay_wrongly(loopgrid, tmp_path, "microsoft", bug.amount)
        finally:
            loopgrid.audit()  # its findings come before the example's own assertion


@pytest.mark.parametrize("bug", BUGS.values(), ids=BUGS)
def test_the_bug_is_found(bug, monkeypatch, tmp_path):
    monkeypatch.setattr(example, bug.module, planted(getattr(example, bug.module), bug.edits))
    with pytest.raises(AuditError) as caught:
        play(bug, tmp_path)
    assert bug.code in [finding.code for finding in caught.value.findings]


def test_a_cent_that_is_cut_off_is_found(monkeypatch, tmp_path):
    bug = Bug("", None, {"round(amount * 100)": "int(amount * 100)"})
    monkeypatch.setattr(example, "desk", planted(example.desk, bug.edits))
    with pytest.raises(AssertionError, match=r"19\.98"):
        play(bug, tmp_path)


def test_the_guide_quotes_the_example():
    guide = Path(example.__file__).parents[1] / "docs/service.md"
    quoted = re.findall(r"(?ms)^```py\n(.*?)^```$", guide.read_text(encoding="utf-8"))
    source = Path(example.__file__).read_text(encoding="utf-8")
    assert quoted
    assert [block for block in quoted if indent(block, "    ") not in source] == []
