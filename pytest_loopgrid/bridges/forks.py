"""A forked child copies its parent's locks, but not the threads that hold them. It must also sign as itself."""

import os
from typing import Protocol
from weakref import WeakSet


class Renewable(Protocol):
    def renew(self) -> None:
        """Make anew whatever belongs to one process."""


_owners: WeakSet[Renewable] = WeakSet()


def renew_in_each_process(owner: Renewable) -> None:
    """Call `owner.renew()` now, and again in every forked child."""
    owner.renew()
    _owners.add(owner)


def _renew_all() -> None:
    for owner in list(_owners):
        owner.renew()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_all)
