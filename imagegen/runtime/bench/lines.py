"""Takes out of a log what nccl-tests did not write: labels before each line, and NCCL's own messages."""

from __future__ import annotations

import re
from typing import Iterator

_LONGEST_LINE = 2000  # a row has under 300 characters; what follows can only be a message
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}[mK]")
# Of `docker compose logs`, time stamps, `mpirun --tag-output` and `srun --label`.
_LABELS = re.compile(
    r"(?:[\w.-]+ +\| ?)?(?:\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-][\d:]+) )?(?:\[[\w@,-]+\] ?<std(?:out|err)>: ?| *\d+: )?"
)
_MESSAGE = re.compile(r":\d+:\d+ \[-?\d+\] (?:\S+ ){0,2}[NR]CCL [A-Z]{4,5}|[NR]CCL version ")
_MESSAGE_TIME = re.compile(r"\[\d{4}-\d\d-\d\d [\d:.]+\] $")
# What nccl-tests prints last before it waits for the GPUs, which is when NCCL speaks.
_FIELD = re.compile(r"N/A|-?\d+(?:\.\d+)?(?:e[+-]\d\d)?|sum|prod|max|min|avg|mulsum|none|b?float(?:16)?|double|half")
RANK_LINE = re.compile(r"#\s+Rank\s+(\d{1,9})\s.{0,60}?\bon\s+(\S+)", re.ASCII)


def _unlabelled(text: str) -> Iterator[str]:
    for found in re.finditer(r"\S[^\n]*", text):
        line = _COLOUR.sub("", found[0][:_LONGEST_LINE])
        labels = _LABELS.match(line)
        yield line[labels.end() if labels else 0 :].strip()


def _known_hosts(text: str) -> set[str]:
    hosts = set()
    for line in _unlabelled(text):
        rank, message = RANK_LINE.match(line), _MESSAGE.search(line)
        if rank:
            hosts.add(rank[2])
        elif message and " " not in line[: message.start()]:
            hosts.add(line[: message.start()])
    return hosts - {""}


def own_lines(text: str) -> Iterator[str]:
    """A message may start in mid-row, with no space before its host name. The row then goes on in a later line."""
    hosts: set[str] | None = None
    for line in _unlabelled(text):
        message = _MESSAGE.search(line)
        if not message:
            yield line
            continue
        before = line[: message.start()]
        if message[0].startswith(":"):
            before, space, glued = before.rpartition(" ")
            before += space
            if _MESSAGE_TIME.search(before):
                before = _MESSAGE_TIME.sub("", before)
            elif before:
                hosts = _known_hosts(text) if hosts is None else hosts
                before += _without_host(glued, hosts)
        if before.strip():
            yield before.strip()


def _without_host(glued: str, hosts: set[str]) -> str:
    """By a known name if possible: `0051` may be no wrong value on host 051."""
    cut = next((cut for cut in range(min(len(glued), 20)) if glued[cut:] in hosts), None)
    if cut is not None:
        return glued[:cut]
    field = _FIELD.match(glued)
    return field[0] if field else ""
