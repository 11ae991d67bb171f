"""IP addresses, places, URLs and user agents."""

import ipaddress
from dataclasses import asdict
from functools import lru_cache, reduce
from operator import getitem
from typing import Any
from urllib.parse import parse_qs, urlparse

import polars as pl

from opsql.engine.pipeline import addresses
from opsql.engine.pipeline.addresses import address, network
from opsql.engine.pipeline.arguments import Names, Texts
from opsql.engine.pipeline.calls import Partly, Scalar, on_text, unless_null
from opsql.engine.pipeline.events import Expression
from opsql.engine.pipeline.words import Site, form, scalar
from opsql.errors import DataError, ProgrammingError, unknown_name

# Real agents are far shorter, and the parser's regexes are not linear.
_MAX_AGENT_CHARS = 1024

_PLACE_PATHS = {
    "city": ("city", "names", "en"),
    "province": ("subdivisions", 0, "names", "en"),
    "country": ("country", "names", "en"),
    "country_code": ("country", "iso_code"),
    "latitude": ("location", "latitude"),
    "longitude": ("location", "longitude"),
    "time_zone": ("location", "time_zone"),
    "isp": ("isp",),
    "asn": ("autonomous_system_number",),
    "organization": ("autonomous_system_organization",),
}


def _cidr_columns(cidr: Any, ip: Any, default: Any = "") -> Partly | None:
    if isinstance(cidr, pl.Series) or not isinstance(ip, pl.Series) or ip.dtype != pl.String:
        return None
    if not all(map(network, cidr)):
        return None
    inside = pl.Series(addresses.Networks(cidr).narrowest(ip) >= 0)
    return Partly(inside, ~ip.str.contains(addresses.IPV4).fill_null(False))


@scalar(kernel=_cidr_columns)
def ip_cidrmatch(cidr: Texts, ip: str | None, default: Any = "") -> Any:
    networks, found = list(map(network, cidr)), address(ip)
    if found is None or None in networks:
        return default
    forms = filter(None, (found, getattr(found, "ipv4_mapped", None)))
    return any(form in net for form in forms for net in filter(None, networks))


@scalar()
def ip_version(ip: str | None, default: Any = "") -> Any:
    return f"IPv{found.version}" if (found := address(ip)) else default


@scalar()
def ip_type(ip: str | None, default: Any = "") -> Any:
    if (found := address(ip)) is None:
        return default
    kinds = {
        "loopback": found.is_loopback,
        "multicast": found.is_multicast,
        "reserved": found.is_reserved or found.is_unspecified,
        "public": found.is_global,
    }
    return next((kind for kind, holds in kinds.items() if holds), "private")


@scalar()
def ip_makenet(ip: str | None, subnet_mask: str | None = None, default: Any = "") -> Any:
    first, _, last = (ip or "").partition("-")
    if not last:
        return (
            str(net)
            if (net := network(f"{ip}/{subnet_mask}" if subnet_mask else first))
            else default
        )
    try:
        (net,) = ipaddress.summarize_address_range(*map(ipaddress.ip_address, (first, last)))
    except ValueError, TypeError:
        return default
    return str(net)


@scalar()
def ip_to_format(cidr: str | None, want_prefix_len: int = 0, default: Any = "") -> Any:
    if not 0 <= want_prefix_len <= 3:
        raise ProgrammingError("the format is a number from 0 to 3")
    if (net := network(cidr or "")) is None:
        return default
    return (str(net[0]), str(net), net.with_netmask, f"{net[0]}-{net[-1]}")[want_prefix_len]


@scalar()
def ip_overlaps(cidr: str | None, other: str | None, default: Any = "") -> Any:
    one, two = network(cidr or ""), network(other or "")
    return int(one.overlaps(two)) if one and two else default


@scalar(kernel=on_text(lambda text, default="": unless_null(addresses.ipv4_numbers(text))))
def ip2long(ip: str | None, default: Any = "") -> Any:
    return int(found) if (found := address(ip)) and found.version == 4 else default


@scalar()
def long2ip(value: str | None, default: Any = "") -> Any:
    try:
        return str(ipaddress.IPv4Address(int(value or "")))
    except ValueError:
        return default


@on_text
def _truncate_columns(text: pl.Series, ipv4_bits: int = 24, ipv6_bits: int = 48) -> Partly | None:
    if not 0 <= ipv4_bits <= 32:
        return None
    numbers = addresses.ipv4_numbers(text)
    return unless_null(addresses.ipv4_text(numbers - numbers % 2 ** (32 - ipv4_bits)))


@scalar(kernel=_truncate_columns)
def ip_truncate(ip: str, ipv4_bits: int = 24, ipv6_bits: int = 48) -> str:
    """Other text becomes empty. None would have e_set keep what was meant to be hidden."""
    if (found := address(ip)) is None:
        return ""
    found = getattr(found, "ipv4_mapped", None) or found
    bits = ipv4_bits if found.version == 4 else ipv6_bits
    return str(ipaddress.ip_network((found.packed, bits), strict=False)[0])


def _dig(record: Any, path: tuple[str | int, ...]) -> Any:
    try:
        return reduce(getitem, path, record)
    except LookupError, TypeError:
        return None


@form()
def geo_parse(
    ip: Expression, ip_db: str, keep_fields: Names | None = None, *, site: Site
) -> Expression:
    import maxminddb

    for name in keep_fields or ():
        if name not in _PLACE_PATHS:
            raise ProgrammingError(unknown_name("field", name, _PLACE_PATHS))
    file = site.settings.folder / ip_db
    try:
        database = maxminddb.open_database(file)
    except (OSError, maxminddb.InvalidDatabaseError) as error:
        raise DataError(f"{file} cannot be read as a MaxMind database: {error}") from None
    newest_version = database.metadata().ip_version

    def locate(text: str) -> dict[str, Any] | None:
        if (found := address(text)) is None or found.version > newest_version:
            return None
        record = database.get(found)
        parts = {name: _dig(record, _PLACE_PATHS[name]) for name in keep_fields or _PLACE_PATHS}
        return _known(parts) or None

    return Scalar(locate)(ip)


def _known(parts: dict[str, Any]) -> dict[str, Any]:
    return {name: part for name, part in parts.items() if part is not None}


@scalar()
def url_parse(url: str, scheme: str = "", allow_fragments: bool = True) -> dict[str, str]:
    return urlparse(url, scheme, allow_fragments)._asdict()


@scalar()
def url_parse_qs(
    query: str, keep_blank_values: bool = False, ignore_multi_fields: bool = True
) -> dict[str, Any]:
    fields = parse_qs(query, keep_blank_values, errors="backslashreplace")
    return {k: v[0] if ignore_multi_fields or len(v) == 1 else v for k, v in fields.items()}


# Agents repeat from batch to batch, and each costs hundreds of regexes.
@lru_cache(20_000)
def _agent_part(agent: str, part: str) -> dict[str, str]:
    import ua_parser

    found = getattr(ua_parser, f"parse_{part}")(agent)
    return _known(asdict(found)) if found else {"family": "Other"}


def _add_agent_part(name: str, part: str) -> None:
    def parse(value: str) -> dict[str, str]:
        return _agent_part(value[:_MAX_AGENT_CHARS], part)

    scalar(f"ua_parse_{name}")(parse)


_AGENT_PARTS = {"agent": "user_agent", "os": "os", "device": "device"}
for _name, _part in _AGENT_PARTS.items():
    _add_agent_part(_name, _part)


@scalar()
def ua_parse_all(value: str) -> dict[str, dict[str, str]]:
    return {part: _agent_part(value[:_MAX_AGENT_CHARS], part) for part in _AGENT_PARTS.values()}
