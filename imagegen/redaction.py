"""Recognising secrets, and keeping them out of what is printed, logged and rendered."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import unquote

_USER_INFO = re.compile(r"(?<=://)(?!git@)([^/\s]+)@")
_SECRET_NAME = re.compile(
    r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|PAT|CREDENTIALS?|APIKEY|(AUTH|ACCESS|API)TOKEN"
    r"|(API|ACCESS|SECRET|PRIVATE|SSH|AUTH|DEPLOY|LICENSE|SIGNING|ENCRYPTION|ACCOUNT|WANDB|OPENAI|HF|NGC)_KEY"
    r"|(DB|MYSQL|POSTGRES|REDIS|PROXY|SMTP|FTP|SSH|ADMIN|USER|ROOT|REGISTRY|DOCKER|GIT|PYPI)_(PASS|PWD))"
    r"(_(BASE|VALUE|HF|GITHUB|GITLAB|READ|WRITE|PROD|\d+))?$|^PGPASSWORD$",
    re.IGNORECASE,
)
_NOT_SECRET = re.compile(
    r"(^|_)(PAD|EOS|BOS|EOT|UNK|SEP|CLS|MASK|START|END|STOP|IMAGE|SPECIAL|MAX|MIN|NUM|PER|USE|IMPLICIT)_TOKEN$",
    re.IGNORECASE,
)
SECRET_VALUE = re.compile(
    r"\b(hf_[A-Za-z0-9]{30,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|sk-[\w-]{30,}|AKIA[A-Z0-9]{16})"
    r"|PRIVATE KEY-"
)
_SHORTEST_SECRET = 6  # shorter ones would blank out ordinary words


def has_credentials(url: str) -> bool:
    return bool(_USER_INFO.search(url))


@lru_cache(maxsize=4096)
def is_secret(name: str, value: str) -> bool:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[-.]", "_", name)
    is_path = value.startswith(("/", "./", "~/")) and not name.upper().endswith("ACCESS_KEY")
    harmless = value.lower() in ("0", "1", "true", "false") or _NOT_SECRET.search(name)
    by_name = _SECRET_NAME.search(name) and not harmless and not is_path
    return bool(value and (by_name or SECRET_VALUE.search(value) or has_credentials(value)))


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
