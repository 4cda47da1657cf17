"""Points, faults and plans. Each has an id that stays the same from run to run, and from which it can be read back."""

import re
from dataclasses import dataclass
from typing import Self
from urllib.parse import unquote

_ID = re.compile(
    r"(?P<party>[^:]+):(?P<name>[^:.]+)(\.(?P<number>[0-9]{1,9}))?:(?P<kind>[^:]+)(:(?P<detail>.+))?", re.S
)


@dataclass(frozen=True, slots=True)
class Point:
    """The `number`th time in a run that a party is asked for `name`, such as the second write of one type of event."""

    party: str
    name: str
    number: int = 1

    @property
    def label(self) -> str:
        name = _escaped(self.name, "%+:.")
        return name if self.number == 1 else f"{name}.{self.number}"


@dataclass(frozen=True, slots=True)
class Fault:
    """What goes wrong at a point. `detail` says to what, such as the argument that the model gets wrong."""

    point: Point
    kind: str
    detail: str = ""

    @property
    def id(self) -> str:
        return ":".join(filter(None, (self.point.party, self.point.label, self.kind, _escaped(self.detail, "%+"))))

    @classmethod
    def parse(cls, id: str) -> Self:
        if not (parts := _ID.fullmatch(id)):
            raise ValueError(f"{id!r} is not a fault's id, such as write:tool_executed:refused")
        point = Point(parts["party"], unquote(parts["name"]), int(parts["number"] or 1))
        return cls(point, parts["kind"], unquote(parts["detail"] or ""))


class Plan(tuple[Fault, ...]):
    """The faults of one run, in the order in which they strike. A clean run has none."""

    @property
    def id(self) -> str:
        return "+".join(fault.id for fault in self)

    @classmethod
    def parse(cls, id: str) -> Self:
        return cls(map(Fault.parse, id.split("+")))


def _escaped(text: str, separators: str) -> str:
    return text.translate({ord(each): f"%{ord(each):02X}" for each in separators})
