"""BuildKit's plain progress, read into steps."""

from __future__ import annotations

import re
import time
from collections import deque
from dataclasses import dataclass, field

_LINE = re.compile(r"#(\d+) (.*)")
_HEADING = re.compile(r"\[(?:linux/\S+ )?([\w-]+) +(\d+)/(\d+)\] (.*)")
_OUTPUT = re.compile(r"\d+\.\d+ (.*)")
_LAYER = re.compile(r"(extracting )?sha256:[0-9a-f]{64}")
_NOISE = re.compile(r" --mount=\S+|bash /run/imagegen/provision/step\.sh |provision (?=[a-z])")
TAIL_LINES = 20


@dataclass
class Step:
    name: str
    stage: str | None
    ends_stage: bool
    started: float  # seconds since the epoch
    seconds: float = 0.0
    state: str = "running"  # then done, cached, failed or canceled
    error: str = ""
    tail: deque[str] = field(default_factory=lambda: deque(maxlen=TAIL_LINES))

    @property
    def title(self) -> str:
        return f"[{self.stage}] {self.name}" if self.stage else self.name


class Progress:
    def __init__(self) -> None:
        self.steps: dict[str, Step] = {}
        self.other: deque[str] = deque(maxlen=TAIL_LINES)  # lines outside any step

    def feed(self, line: str) -> Step | None:
        """Returns the step, if this line started or ended one."""
        found = _LINE.match(line)
        if not found or found[1] == "0":
            if line.strip() and not found:
                self.other.append(line)
            return None
        number, text = found.groups()
        step = self.steps.get(number)
        if step is None:
            heading = _HEADING.match(text)
            name = " ".join(_NOISE.sub("", heading[4] if heading else text).split())
            step = Step(name, heading and heading[1], bool(heading and heading[2] == heading[3]), time.time())
            self.steps[number] = step
        elif output := _OUTPUT.match(text):
            step.tail.append(output[1])
            return None
        elif text == "CACHED":
            step.state = "cached"
        elif _LAYER.match(text) and step.stage and not step.name.startswith("FROM "):
            step.state = "cached"  # a hit in a registry cache shows only as the download of its layers
        elif done := re.fullmatch(r"DONE ([\d.]+)s", text):
            step.state, step.seconds = "done" if step.state == "running" else step.state, float(done[1])
        elif text == "CANCELED" or text.startswith("ERROR"):
            step.state, step.error = "canceled" if text == "CANCELED" else "failed", text.removeprefix("ERROR: ")
            step.seconds = time.time() - step.started
        else:
            return None
        return step

    def failed_step(self) -> Step | None:
        # A cache that does not exist yet also shows as an error, and the build goes on.
        failed = [step for step in self.steps.values() if step.state == "failed" and "cache" not in step.name[:20]]
        return failed[-1] if failed else None

    def last_error(self) -> str:
        errors = [line for line in self.other if line.lower().startswith("error")]
        return (errors or list(self.other) or ["no output"])[-1].removeprefix("ERROR: ")
