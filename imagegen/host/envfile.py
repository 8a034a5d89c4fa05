"""The .env beside a compose file: one block is imagegen's, and every other line is the user's."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from imagegen.output import read_existing, write_atomically
from imagegen.render.quoting import dotenv
from imagegen.textfile import read_text

_BEGIN = "# Facts of this host, kept up to date by imagegen. A line of your own, outside this block, wins.\n"
_END = "# End of the facts of this host.\n"
_BLOCK = re.compile(f"{re.escape(_BEGIN)}.*?{re.escape(_END)}", re.DOTALL)
_ASSIGNMENT = re.compile(r"""^[ \t]*(?:export +)?(\w+) *= *(?:'([^']*)'|"((?:\\.|[^"\\])*)"|(.*))""", re.MULTILINE)


def _own_lines(path: Path) -> str:
    return _BLOCK.sub("", read_text(path)) if os.path.exists(path) else ""


def _assignments(text: str) -> dict[str, str]:
    return {
        name: single or re.sub(r"\\(.)", r"\1", double) or re.sub(r"\s+#.*", "", bare).strip()
        for name, single, double, bare in _ASSIGNMENT.findall(text)
    }


def own_variables(path: Path) -> dict[str, str]:
    return _assignments(_own_lines(path))


def refresh(path: Path, facts: Mapping[str, str], *, own_from: Path | None = None) -> None:
    """`own_from` is another .env to take the user's lines from."""
    own = _own_lines(own_from or path)
    taken = _assignments(own)
    lines = (f"{name}={dotenv(value)}\n" for name, value in facts.items() if name not in taken)
    text = "".join([_BEGIN, *lines, _END, own])
    if read_existing(path) != text:
        source = own_from or path
        write_atomically(path, text, source.stat().st_mode & 0o777 if os.path.exists(source) else 0o666)


def retire(path: Path) -> None:
    """For a compose file that is gone."""
    if own := _own_lines(path).strip():
        write_atomically(path, own + "\n", path.stat().st_mode & 0o777)
    else:
        path.unlink(missing_ok=True)
