"""The compiler cache: objects by command and source, valid while every header that they read is unchanged."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
from pathlib import Path
from typing import Iterable

MAX_BYTES = 4 << 30


def read_depfile(path: Path) -> list[str]:
    """The prerequisites of a make rule, as compilers write it."""
    rule = path.read_text(errors="surrogateescape").replace("\\\n", " ").partition(": ")[2]
    words = re.findall(r"(?:\\.|\S)+", rule)
    return [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words if not word.endswith(":")]


class ObjectCache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._digests: dict[str, str] = {}
        folder.mkdir(exist_ok=True)

    def _digest(self, path: str) -> str:
        # By content: the same base image has new modification times after each rebuild.
        if path not in self._digests:
            try:
                self._digests[path] = hashlib.sha256(Path(path).read_bytes()).hexdigest()
            except OSError:
                self._digests[path] = ""
        return self._digests[path]

    def get(self, key: str) -> Path | None:
        built = self._folder / f"{key}.o"
        try:
            expected = json.loads(built.with_suffix(".json").read_text())
            if hashlib.sha256(built.read_bytes()).hexdigest() != expected["object"]:
                return None
            if any(self._digest(path) != digest for path, digest in expected["headers"].items()):
                return None
        except (OSError, ValueError, KeyError):
            return None
        os.utime(built)
        return built

    def put(self, key: str, built: Path, headers: Iterable[str]) -> Path:
        """The manifest holds the object's digest, so an entry that was cut short is a miss."""
        manifest = {
            "object": hashlib.sha256(built.read_bytes()).hexdigest(),
            "headers": {path: self._digest(path) for path in headers},
        }
        kept = Path(shutil.move(str(built), self._folder / f"{key}.o"))
        kept.with_suffix(".json").write_text(json.dumps(manifest))
        return kept

    def trim(self, max_bytes: int = MAX_BYTES) -> None:
        """Drops the entries that were used longest ago."""
        total = 0
        for built in sorted(self._folder.glob("*.o"), key=lambda path: path.stat().st_mtime, reverse=True):
            entry = [path for path in (built, built.with_suffix(".json")) if path.exists()]
            total += sum(path.stat().st_size for path in entry)
            if total > max_bytes:
                for path in entry:
                    path.unlink()
