"""The line that a test adds so that the audit can tell."""

from pytest_loopgrid.audit.tying.names import name_of
from pytest_loopgrid.audit.tying.tie import Gap
from pytest_loopgrid.audit.tying.value import Value
from pytest_loopgrid.timeline import Binding, Effect
from pytest_loopgrid.timeline.calls import plain
from pytest_loopgrid.timeline.money import currency_in, says_money
from pytest_loopgrid.timeline.values import is_data


def line_to_add(effect: Effect, binding: Binding, doubts: list[Gap]) -> str:
    """One that puts the call into the terms of what was approved."""
    if unclear := next(filter(_is_unclear, doubts), None):
        currency = (currency_in({**effect.implied, **effect.arguments}) or "usd").upper()
        return f'"Amount: {unclear.ran[0].dollars} {currency}" to the text, once, if that is what it means'
    terms = {name: name for name, value in effect.arguments.items() if is_data(value)}
    options = {"money": binding.money, "unit": binding.unit}
    free = {*binding.free_text}
    for gap in doubts:
        if gap.is_money:
            due = gap.approved[0].dollars or 0
            _money(gap.approved[0], max(gap.ran, key=lambda each: each.key in (due, due * 100)), terms, options)
            continue
        approved = [value for value in gap.approved if not value.name.describes]
        for value in gap.ran:
            if approved and not value.name.describes:
                other = max(
                    approved, key=lambda each: (each.name.stem == value.name.stem, bool(each.kind & value.kind))
                )
                approved.remove(other)
                table = {_literal(value.raw): _literal(other.raw)}
                _replace(terms, value, _name(other, value), f"{table!r}.get({_source(value)}, {_source(value)})")
                if options["money"] == _last(value):
                    options["money"] = _name(other, value)
            else:
                outer = str(value.path[0])
                free.add(outer if name_of((outer,)).describes else _last(value))
    parts = [f"tool={effect.tool!r}"]
    if any(name != source for name, source in terms.items()):
        used = [name for name in {**effect.arguments, **effect.implied} if any(name in each for each in terms.values())]
        body = ", ".join(f"{name!r}: {source}" for name, source in terms.items())
        parts.append(f"arguments=lambda {', '.join(used)}: {{{body}}}")
    parts += [f"{name}={value!r}" for name, value in options.items() if value not in ("amount", "dollars")]
    parts += [f"free_text={sorted(free)!r}"] * bool(free)
    return f"sandbox.replace(..., {', '.join(parts)})"


def _is_unclear(gap: Gap) -> bool:
    """A text that has the figure, but beside another or as a share: no option of the binding settles that."""
    paid = {value.dollars for value in gap.ran}
    return gap.is_money and any(value.in_prose and value.dollars in paid for value in gap.approved)


def _money(approved: Value, ran: Value, terms: dict[str, str], options: dict[str, str]) -> None:
    name, own = _name(approved, ran), _last(ran)
    assert approved.dollars is not None
    if ran.dollars is None or approved.dollars * 100 != ran.key:
        if approved.key != ran.key or approved.in_prose or name == own:
            options["money"] = own
            if name != own and not approved.money:  # such as a quantity, from which the app works the amount out
                terms[name] = "..."
        else:  # the same figure, so the same unit
            _replace(terms, ran, name, _source(ran))
            options |= {"money": name, "unit": "cents" if ran.is_minor else options["unit"]}
    elif name != own or approved.has_unit:
        options |= {"money": own, "unit": "cents"}
    else:
        _replace(terms, ran, name, f"int({_source(ran)}) / 100")
        options |= {"money": name if not says_money(name) else "amount", "unit": "dollars"}


def _replace(terms: dict[str, str], ran: Value, name: str, source: str) -> None:
    if len(ran.path) > 1 and (outer := terms.get(str(ran.path[0]))) and isinstance(ran.path[1], str):
        terms[str(ran.path[0])] = f"{{**{outer}, {ran.path[1]!r}: None}}"
    else:
        terms.pop(str(ran.path[0]), None)
    terms[name] = source


def _name(approved: Value, ran: Value) -> str:
    is_named = not approved.in_prose and any(isinstance(key, str) for key in approved.path)
    return _last(approved if is_named and _last(approved) not in ("id", "value") else ran)


def _last(value: Value) -> str:
    return next((key for key in reversed(value.path) if isinstance(key, str)), "")


def _source(value: Value) -> str:
    return str(value.path[0]) + "".join(f"[{key!r}]" for key in value.path[1:])


def _literal(value: object) -> object:
    return value if isinstance(value, int | float) else str(plain(value))
