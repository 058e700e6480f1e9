"""Classifies host names and addresses."""

import ipaddress


def is_loopback(host: str) -> bool:
    """Return whether `host` is "localhost" or a loopback address. No name is resolved."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
