"""Keeping credentials out of what is printed, logged and rendered."""

from __future__ import annotations

import re
from collections.abc import Iterable
from urllib.parse import unquote

_USER_INFO = re.compile(r"(?<=://)(?!git@)([^/\s]+)@")
_SHORTEST_SECRET = 6  # shorter ones would blank out ordinary words


def has_credentials(url: str) -> bool:
    return bool(_USER_INFO.search(url))


def without_credentials(text: str) -> str:
    return _USER_INFO.sub("****@", text) if "@" in text else text


def credentials_in(text: str) -> list[str]:
    """The password of each URL, or its user where that stands alone, as a token does."""
    found = [info.rpartition(":")[2] or info.rstrip(":") for info in _USER_INFO.findall(text)]
    return [*found, *map(unquote, found)]


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        lines = {line.strip() for secret in secrets for line in secret.splitlines()}
        self._secrets = sorted((line for line in lines if len(line) >= _SHORTEST_SECRET), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "****")
        return without_credentials(text)
