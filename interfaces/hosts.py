"""Tells the addresses that only this machine can reach."""

from contextlib import suppress
from ipaddress import ip_address


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ip_address(host or "").is_loopback
    return False
