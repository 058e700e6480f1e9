"""Temporary changes to environment variables, for libraries that are configured only by them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def preserve_environment(*prefixes: str) -> Iterator[None]:
    """On exit, restore every environment variable whose name starts with one of `prefixes`."""
    saved_values = {name: value for name, value in os.environ.items() if name.startswith(prefixes)}
    try:
        yield
    finally:
        for name in list(os.environ):
            if name.startswith(prefixes) and name not in saved_values:
                del os.environ[name]
        os.environ.update(saved_values)
