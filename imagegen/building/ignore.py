"""Which files of a context a build sees, by the rules of .dockerignore."""

from __future__ import annotations

import glob
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

_TOKEN = re.compile(r"\*\*/?|[*?]|\\.|\[\^?(?:\\.|[^\]\\])+\]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def _compiled(pattern: str) -> re.Pattern[str]:
    tokens = _TOKEN.findall(posixpath.normpath(pattern))
    parts = (_WILDCARDS.get(t) or (t if t[0] == "[" and len(t) > 1 else re.escape(t[-1])) for t in tokens)
    try:
        return re.compile("".join(parts) + "(?:/.*)?", re.DOTALL)
    except re.error:
        return re.compile(re.escape(pattern))  # the builder will refuse it, with its own message


class Ignore:
    def __init__(self, patterns: Sequence[str]) -> None:
        self._rules = [(_compiled(text.removeprefix("!")), not text.startswith("!")) for text in reversed(patterns)]
        self._exceptions = [
            re.split(r"[*?\[\\]", posixpath.normpath(text[1:]))[0] for text in patterns if text[0] == "!"
        ]

    def __call__(self, path: str) -> bool:
        return next((ignores for pattern, ignores in self._rules if pattern.fullmatch(path)), False)

    def has_exception_below(self, folder: str) -> bool:
        return any(start.startswith(folder) or folder.startswith(start) for start in self._exceptions)


def visible(root: Path, source: str, ignore: Ignore) -> Iterator[str]:
    """The paths at and below a source of COPY, in a fixed order."""
    names = [source] if os.path.lexists(root / source) else sorted(glob.glob(source, root_dir=root))
    # The glob module passes over hidden files, which Docker's wildcards match.
    names += sorted(glob.glob(re.sub(r"(^|/)\*([^/]*)$", r"\1.*\2", source), root_dir=root)) if "*" in source else []
    for name in dict.fromkeys(names):
        yield from _walk(root, name, ignore, follow=True)


def _walk(root: Path, path: str, ignore: Ignore, *, follow: bool = False) -> Iterator[str]:
    ignored = path != "." and ignore(path)
    if not ignored:
        yield path
    full = root / path
    if full.is_dir() and (follow or not full.is_symlink()) and (not ignored or ignore.has_exception_below(path)):
        for name in sorted(os.listdir(full)):
            yield from _walk(root, name if path == "." else f"{path}/{name}", ignore)
