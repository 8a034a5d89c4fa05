"""What a registry holds, asked with the engine's own logins."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from imagegen.engine.client import Engine, EngineError

_ABSENT = re.compile(r"not found|manifest unknown|name unknown|NAME_UNKNOWN|MANIFEST_UNKNOWN", re.IGNORECASE)
_SECONDS = 120


def _inspect(engine: Engine, ref: str, part: str) -> Any:
    result = engine.look_up(ref, part, _SECONDS)
    if result.returncode == 0:
        return json.loads(result.stdout)
    if _ABSENT.search(result.stderr):
        return None
    raise EngineError(f"cannot look up {ref}: {result.stderr.strip().removeprefix('ERROR: ')}")


def digest(engine: Engine, ref: str) -> str | None:
    """None if there is no such image. Raises EngineError if the registry cannot be asked."""
    manifest = _inspect(engine, ref, "Manifest")
    return str(manifest["digest"]) if manifest else None


def labels(engine: Engine, ref: str) -> Mapping[str, str] | None:
    image = _inspect(engine, ref, "Image")
    if not image:
        return None
    first = image if "config" in image else next(iter(image.values()))  # several platforms come as a mapping
    return first["config"].get("Labels") or {}
