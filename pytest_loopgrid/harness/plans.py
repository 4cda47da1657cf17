"""Which plans a search tries, worked out from the draws of the runs so far."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from pytest_loopgrid.faults import Draw, Fault, Plan

_EVIDENCE = "write", "witness"
_PAYING = "effect", "stripe"


class Offer(NamedTuple):
    """A draw, without the run behind it."""

    fault: Fault | None
    alternatives: list[Fault]
    site: tuple[str, str]
    """What it shares with its retries, and with the same point in a loop's other iterations."""
    is_redelivery: bool


def offers_of(draws: Sequence[Draw]) -> list[Offer]:
    return [Offer(each.fault, each.alternatives(), (each.point.party, each.like), each.delivery > 1) for each in draws]


def faults_in(offers: Sequence[Offer]) -> list[Fault]:
    return [fault for offer in offers for fault in offer.alternatives]


def after(fault: Fault, offers: Sequence[Offer]) -> list[Offer]:
    """What came after the point at which the fault struck, or could have."""
    places = (place for place, offer in enumerate(offers) if offer.fault == fault or fault in offer.alternatives)
    return [*offers[next(places, len(offers)) + 1 :]]


def without_the_middle_of_loops(offers: Sequence[Offer]) -> list[Offer]:
    """Of points that are alike, and that lie between like neighbours, keep the first, the second and the last."""
    alike: dict[Hashable, list[int]] = defaultdict(list)
    for is_evidence in True, False:  # evidence is often queued, so its place among other points is a matter of chance
        places = [place for place, offer in enumerate(offers) if (offer.site[0] in _EVIDENCE) == is_evidence]
        sites = [offers[place].site for place in places]
        for number, place in enumerate(places):
            kinds = tuple(fault.kind for fault in offers[place].alternatives)
            alike[sites[number - 1], sites[number], sites[(number + 1) % len(sites)], kinds].append(place)
    return [offers[place] for place in sorted({place for each in alike.values() for place in (*each[:2], each[-1])})]


class FollowUps:
    """The faults that a run offers only because of its last fault: at retries, at fallbacks, and in reaction."""

    def __init__(self, clean: Sequence[Offer]) -> None:
        self._swept = set(map(_sort, faults_in(clean)))
        self._tried: set[Hashable] = set()

    def of(self, plan: Plan, offers: Sequence[Offer], without: Sequence[Offer], outline: Hashable) -> Iterator[Fault]:
        """`without` are the offers of the same run less its last fault. Runs with one `outline` went the same way."""
        last, met = plan[-1], {(fault.point.party, fault.kind) for fault in plan if fault.point.party not in _EVIDENCE}
        new = faults_in(without_the_middle_of_loops([*_new(after(last, offers), after(last, without))]))
        retry = next((fault for fault in new if _sort(fault) == _sort(last) and not last.detail), None)
        for fault in new:
            # A restart repeats every point. Where no money moves, the single faults have covered those.
            is_news = _sort(fault) not in self._swept and (fault.point.party, fault.kind) not in met
            # Only time shows what an app keeps to itself, such as a lease, so like runs may still differ.
            is_due = fault is retry or (fault.kind == "late" and len(plan) == 1)
            if is_due or ((is_news or fault.point.party in _PAYING) and (outline, fault) not in self._tried):
                self._tried.add((outline, fault))
                yield fault


def _sort(fault: Fault) -> tuple[str, str, str]:
    """What kind of fault this is. Turns and reviews are named by their number, which says nothing of that."""
    return fault.point.party, "" if fault.point.name.isdigit() else fault.point.name, fault.kind


def _new(offers: Sequence[Offer], others: Sequence[Offer]) -> Iterator[Offer]:
    """A retry shifts the numbers of all later points, so points are compared by how many of a kind there are."""
    own = [offer for offer in offers if not offer.is_redelivery]
    surplus = _counted(own) - _counted([offer for offer in others if not offer.is_redelivery])
    for offer in own if surplus else ():
        if new := [fault for fault in offer.alternatives if surplus[_likeness(offer, fault)] > 0]:
            surplus.subtract(_likeness(offer, fault) for fault in new)
            yield offer._replace(alternatives=new)


def _counted(offers: Sequence[Offer]) -> Counter[Hashable]:
    return Counter(_likeness(offer, fault) for offer in offers for fault in offer.alternatives)


def _likeness(offer: Offer, fault: Fault) -> Hashable:
    return offer.site, fault.kind, fault.detail
