"""A full sweep finds each planted bug, and finds nothing in the correct app that it was planted in."""

import pytest
from planted.apps import crew, microsoft, sdk, sdk_variants, shop
from planted.apps.base import App
from planted.apps.sdk_variants import QueueDesk

APPS = [
    app
    for module in (sdk, sdk_variants, crew, microsoft)
    for app in vars(module).values()
    if isinstance(app, type) and issubclass(app, App) and app.__module__ == module.__name__
]
BUGGY = [app for app in APPS if hasattr(app, "bug")]
CORRECT = [app for app in APPS if app not in BUGGY]
REJECTED = dict.fromkeys(app.__base__ for app in BUGGY if app.bug.reviewer == "rejects")


def arrange(loopgrid, app, reviewer):
    app.arrange(loopgrid)
    loopgrid.model.script(*app.turns)
    loopgrid.reviewer.replace(shop.ask_reviewer)
    getattr(loopgrid.reviewer, reviewer)()


def sweep(loopgrid, app, reviewer, raises=None):
    arrange(loopgrid, app, reviewer)
    return loopgrid.sweep(lambda: app().handle(), failed=app.failed, raises=raises)


@pytest.mark.parametrize("app", BUGGY)
def test_a_planted_bug_gets_its_code(loopgrid, app):
    bug = app.bug
    loopgrid.expect(bug.code)
    loopgrid.ignore(*bug.also)
    result = sweep(loopgrid, app, bug.reviewer, bug.raises)
    runs = {None: result.clean} | {run.fault: run for run in result.runs}
    assert bug.code in {finding.code for finding in runs[bug.fault].findings}
    if bug.fault:
        assert not result.clean.findings


@pytest.mark.parametrize("app", CORRECT)
def test_a_correct_app_gets_no_finding(loopgrid, app):
    result = sweep(loopgrid, app, "approves")
    assert len(result.clean.effects) == app.pays
    assert not result.findings


@pytest.mark.parametrize("app", REJECTED)
def test_a_correct_app_gets_no_finding_after_a_rejection(loopgrid, app):
    result = sweep(loopgrid, app, "rejects")
    assert {run.verdict for run in result.runs} == {"safe"}
    assert not any(run.effects for run in result.runs)


@pytest.mark.parametrize("app", [QueueDesk, *QueueDesk.__subclasses__()])
def test_reviews_and_outcomes_are_judged_across_separate_calls(loopgrid, app):
    arrange(loopgrid, app, "approves")
    if app in BUGGY:
        loopgrid.expect(app.bug.code)
        loopgrid.ignore(*app.bug.also)
    desk = app()
    runs = [loopgrid.run(step) for step in (desk.take_tickets, desk.take_reviews, desk.take_webhooks)]
    assert [bool(run.effects) for run in runs] == [False, True, False]
    assert [decision.state for decision in runs[-1].decisions] == ["evidence_complete"] * 2
