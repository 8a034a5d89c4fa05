"""Recognises credentials by their names, to keep them out of logs."""

from __future__ import annotations

import re

MASK = "***"
_WORDS = {"SECRET", "SECRETS", "PASSWD", "KEY", "APIKEY", "CREDENTIALS", "AUTH"}
_ENDINGS = ("TOKEN", "PASSWORD")
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s]+(?=@)")
# NAME=VALUE or `--option VALUE` within one word, which may be a whole shell line.
_SETTING = re.compile(r"(?<![\w.-])([\w.-]+=|-[\w.-]+ +(?!-))(?=\S)")


def looks_secret(name: str, value: str = "") -> bool:
    """Whether a variable or an option is named like a credential, or its value holds one."""
    words = re.split(r"[\W_]+", name.upper())
    return any(word in _WORDS or word.endswith(_ENDINGS) for word in words) or _masked(value) != value


def masked(argv: list[str]) -> list[str]:
    return [
        MASK if re.fullmatch(r"-[\w.-]+", before) and looks_secret(before) and word[:1] != "-" else _masked(word)
        for before, word in zip(["", *argv], argv)
    ]


def _masked(word: str) -> str:
    """From the first secret on: where a value ends, only the program that reads it knows."""
    secret = next((found for found in _SETTING.finditer(word) if looks_secret(found[1])), None)
    return _LOGIN_IN_URL.sub(MASK, word[: secret.end()] + MASK if secret else word)
