"""How a Core is configured."""

from dataclasses import dataclass, fields
from typing import Any

VERSION = "0.8.1-design-partner"
EVIDENCE_PROFILE = "3.0-draft"
MAX_BODY_BYTES = 2_000_000
MAX_BODY_DEPTH = 200


@dataclass(frozen=True, slots=True)
class CoreSettings:
    """Each is the real Core's environment variable of that name, less `LOOPGRID_`. Rate limits are off unless set."""

    enforce_lifecycle: bool = True
    require_user_auth: bool = False
    ingest_rate_limit_per_minute: int | None = None
    admin_rate_limit_per_minute: int | None = None

    @classmethod
    def checked(cls, given: dict[str, Any]) -> "CoreSettings":
        for name, value in given.items():
            defaults = {field.name: field.default for field in fields(cls)}
            if name not in defaults:
                raise TypeError(f"Core has no setting {name!r}. Its settings are {', '.join(defaults)}.")
            if isinstance(defaults[name], bool):
                if not isinstance(value, bool):
                    raise TypeError(f"The setting {name} must be True or False, not {value!r}.")
            elif value is not None and (type(value) is not int or value < 1):
                raise ValueError(f"The setting {name} must be a whole number from 1, or None, not {value!r}.")
        return cls(**given)
