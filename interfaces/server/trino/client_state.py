"""The session, which a Trino client keeps and sends in headers."""

import re
from typing import Any
from urllib.parse import quote_plus, unquote_plus

from starlette.datastructures import Headers

from opsql.engine.session import Session
from opsql.engine.statements.settings import SWITCHES

_ZONE = "time_zone_id"
_WHOLE_HOURS = re.compile(r"(?:UTC|GMT)?([+-])(\d\d):00")


def pairs(headers: Headers, name: str) -> dict[str, str]:
    parts = (pair.partition("=") for pair in ",".join(headers.getlist(name)).split(","))
    return {unquote_plus(key.strip()): unquote_plus(value) for key, _, value in parts if value}


def chosen_by(headers: Headers) -> dict[str, Any]:
    """For `Session`. Properties that only Trino has are passed over."""
    properties = pairs(headers, "x-trino-session")
    zone = properties.get(_ZONE) or headers.get("x-trino-time-zone") or "UTC"
    if offset := _WHOLE_HOURS.fullmatch(zone):
        # The names of these zones have the opposite sign.
        zone = f"Etc/GMT{'-' if offset[1] == '+' else '+'}{int(offset[2])}"
    names = {key: headers.get(f"x-trino-{key}") for key in ("catalog", "schema")}
    names["engine"] = properties.get("engine")
    switches = {name: properties[name] == "true" for name in SWITCHES if name in properties}
    named = {key: name for key, name in names.items() if name}
    return {"zone": "UTC" if zone in ("Z", "Etc/UTC", "GMT") else zone, **named, **switches}


def changes(old: Session, new: Session) -> list[tuple[str, str]]:
    headers = []
    if (old.catalog, old.schema) != (new.catalog, new.schema):
        place = {"X-Trino-Set-Catalog": new.catalog, "X-Trino-Set-Schema": new.schema}
        headers += [
            (key, name if _is_plain(name) else quote_plus(name)) for key, name in place.items()
        ]
    if old.zone != new.zone:
        headers.append(("X-Trino-Set-Session", f"{_ZONE}={quote_plus(new.zone)}"))
    if old.engine != new.engine:
        headers.append(("X-Trino-Set-Session", f"engine={new.engine}"))
    for name in SWITCHES:
        if getattr(old, name) != getattr(new, name):
            headers.append(("X-Trino-Set-Session", f"{name}={str(getattr(new, name)).lower()}"))
    return headers


def _is_plain(text: str) -> bool:
    return text.isascii() and text.isprintable()
