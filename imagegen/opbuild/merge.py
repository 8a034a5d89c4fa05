"""Joins an op's C++ sources into one translation unit, so that torch's headers are read once for all of them."""

from __future__ import annotations

import re
from typing import Sequence

from .scan import Sources

ENTRY = "merged.cpp"
MIRROR = "tree"

_DEFINE = re.compile(r"^\s*#\s*define\s+(\w+)", re.MULTILINE)
_PRIVATE_STATE = re.compile(r"^(?:static\s+(?!const|inline)[^(;={]*[;={]|namespace\s*\{)", re.MULTILINE)


def is_safe(members: Sequence[str], sources: Sources) -> bool:
    """Clashing names are compile errors. What would pass in silence is a header's variable, one copy per source."""
    headers = (text for path, text in sources.files.items() if path not in members)
    return sources.complete and not any(_PRIVATE_STATE.search(text) for text in headers)


def files(members: Sequence[str], sources: Sources) -> dict[str, str]:
    """ENTRY, and under MIRROR a copy of each file with the include guard that many of DeepSpeed's headers lack."""
    result = {f"{MIRROR}/{path}": f'#pragma once\n#line 1 "{path}"\n{text}' for path, text in sources.files.items()}
    shared = {name for path, text in sources.files.items() if path not in members for name in _DEFINE.findall(text)}
    lines = []
    for member in members:
        # A source's own macros end with it.
        macros = sorted(set(_DEFINE.findall(sources.files[member])) - shared)
        lines += [f'#pragma push_macro("{name}")' for name in macros]
        lines.append(f'#include "{MIRROR}/{member}"')
        lines += [f'#pragma pop_macro("{name}")' for name in macros]
    result[ENTRY] = "\n".join(lines) + "\n"
    return result
