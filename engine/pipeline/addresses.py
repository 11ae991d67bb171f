"""IP addresses: IPv4 a column at a time, and IPv6 once per distinct value."""

from collections import defaultdict
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

import numpy as np
import polars as pl

from opsql.engine.pipeline import values
from opsql.engine.pipeline.arguments import shown
from opsql.engine.pipeline.values import Rows
from opsql.errors import DataError

_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
IPV4 = rf"^{_OCTET}(?:\.{_OCTET}){{3}}$"


def address(text: str | None) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(text or "")
    except ValueError:
        return None


def network(text: str) -> IPv4Network | IPv6Network | None:
    try:
        return ip_network(text.strip(), strict=False)
    except ValueError:
        return None


def ipv4_numbers(text: pl.Series) -> pl.Series:
    """Null for anything but an IPv4 address."""
    octets = text.str.split_exact(".", 3).struct.unnest().cast(pl.Int64, strict=False)
    number = sum((pl.nth(place) * 256 ** (3 - place) for place in range(1, 4)), pl.nth(0) * 256**3)
    return octets.select(pl.when(text.str.contains(IPV4)).then(number)).to_series()


def ipv4_text(numbers: pl.Series) -> pl.Series:
    octets = [(pl.lit(numbers) // 256**power % 256).cast(pl.String) for power in (3, 2, 1, 0)]
    return pl.select(pl.concat_str(octets, separator=".")).to_series()


class Networks:
    """Finds the narrowest of many networks that holds an address."""

    def __init__(self, texts: Iterable[str | None]) -> None:
        places: dict[tuple[int, int], dict[int, int]] = defaultdict(dict)
        for place, text in enumerate(texts):
            if not text:
                continue
            if (net := network(text)) is None:
                raise DataError(f"{shown(text)} is not a network such as 192.0.2.0/24")
            host_bits = net.max_prefixlen - net.prefixlen
            places[net.version, host_bits].setdefault(int(net.network_address) >> host_bits, place)
        self._places = dict(sorted(places.items()))
        self._sorted_ipv4 = [
            (host_bits, np.array(sorted(prefixes.items())).T.copy())
            for (version, host_bits), prefixes in reversed(self._places.items())
            if version == 4
        ]

    def _place(self, text: str) -> int:
        found = address(text)
        # A server that listens on both families logs IPv4 clients as ::ffff:192.0.2.1.
        for ip in filter(None, (getattr(found, "ipv4_mapped", None), found)):
            for (version, host_bits), prefixes in self._places.items():
                if version == ip.version and (prefix := int(ip) >> host_bits) in prefixes:
                    return prefixes[prefix]
        return -1

    def narrowest(self, text: pl.Series) -> Rows:
        """The network's place among those given, or -1."""
        numbers = ipv4_numbers(text).fill_null(-1).to_numpy()
        found = np.full(len(text), -1)
        for host_bits, (prefixes, places) in self._sorted_ipv4:
            wanted = numbers >> host_bits
            nearest = np.searchsorted(prefixes, wanted).clip(max=len(prefixes) - 1)
            found = np.where(prefixes[nearest] == wanted, places[nearest], found)
        if len(rows := values.rows_where(text.str.contains(":", literal=True))):
            coded = values.encode(text.gather(rows), len(rows))
            found[rows] = np.array(list(map(self._place, coded.distinct)))[coded.codes]
        return found
