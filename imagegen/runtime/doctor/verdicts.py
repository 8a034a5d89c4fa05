"""A check's outcome, and the report. The host's `imagegen doctor` prints the same."""

from __future__ import annotations

from typing import NamedTuple, Sequence

from ..errors import MISSING

OK, WARNING, FAILED, SKIPPED = "ok", "warning", "failed", "skipped"


class Check(NamedTuple):
    name: str
    verdict: str
    message: str
    fix: str = ""


def exit_code(checks: Sequence[Check]) -> int:
    return MISSING if any(check.verdict == FAILED for check in checks) else 0


def document(checks: Sequence[Check]) -> dict[str, object]:
    return {"ok": not exit_code(checks), "checks": [check._asdict() for check in checks]}


def text(check: Check) -> str:
    lines = [*(check.message.splitlines() or [""]), *([f"fix: {check.fix}"] if check.fix else [])]
    return f"{check.verdict:<9}{check.name:<13}" + ("\n" + " " * 22).join(lines)


def size_text(size: int) -> str:
    power = min(4, max(0, size.bit_length() - 1) // 10)
    return f"{round(size / 1024**power, 1):g} {('bytes', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"
