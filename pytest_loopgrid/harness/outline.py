"""What a run did, less ids and order, which may differ between two honest runs."""

from collections import Counter

from pytest_loopgrid.results import Run
from pytest_loopgrid.timeline import Binding, Effect, ModelTurn, Observed, Review, Write
from pytest_loopgrid.timeline.calls import as_number, tool_key
from pytest_loopgrid.timeline.values import flattened
from pytest_loopgrid.timeline.witness import Evaluated, Witnessed


def outline(run: Run) -> Counter[str]:
    money = {tool_key(each.tool): each.money for each in run.auditor.log.records if isinstance(each, Binding)}
    did: Counter[str] = Counter()
    for record in run.timeline:
        if isinstance(record, Write):
            did[f"{record.event_type} {'stored' if record.stored else 'not stored'}"] += 1
        elif isinstance(record, Effect):
            amount = as_number(flattened(record.arguments).get(money[tool_key(record.tool)]))
            did[f"{record.tool}{'' if amount is None else f' of {amount}'} {record.status}"] += 1
        elif isinstance(record, Observed):
            did[f"{record.tool} {record.status}"] += 1
        elif isinstance(record, Evaluated | Witnessed):
            did[f"verdict {record.outcome}" if isinstance(record, Evaluated) else f"record {record.fate}"] += 1
        elif isinstance(record, ModelTurn | Review):
            did["reviews" if isinstance(record, Review) else "model turns"] += 1
    did["raised" if run.error else "returned"] += 1
    return did


def difference(first: Run, last: Run) -> str | None:
    before, after = (outline(run) + Counter([type(run.error).__name__] if run.error else []) for run in (first, last))
    changes = [f"{what}: {before[what]} then {after[what]}" for what in before | after if before[what] != after[what]]
    return "; ".join(changes[:3])
