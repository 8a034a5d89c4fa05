"""Why the builder failed, and whether another run can mend it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from imagegen.engine.buildx import Request
from imagegen.engine.progress import Progress
from imagegen.stages.plan import BuildPlan

LOST_STEP = "the builder's cache has lost a step"
_LOST_SNAPSHOT = "does not exist: not found"
_HINTS = {
    "failed to resolve source metadata": "The base image cannot be fetched. Log in, set `base` or "
    "build.registry_mirror, or make a base with `imagegen bootstrap`.",
    "exec format error": "This builder cannot run that platform. Use a native one with --builder, or install QEMU.",
    "no space left on device": "The builder's disk is full. `docker buildx prune` frees its cache.",
    "network.host is not allowed": "Start the builder with --allow-insecure-entitlement network.host.",
    "buildkit-syft-scanner": "An SBOM needs the docker/buildkit-syft-scanner image. Mirror it, or leave out --sbom.",
    "DO NOT MATCH THE HASHES": "A package's file is not the one that was locked. If imagegen's lock holds the hash and "
    "you trust the new file, run `imagegen lock --update NAME`.",
    "The user requested (constraint)": "A requirement conflicts with a protected or locked package; see `unpin`.",
}


class Failure(Exception):
    def __init__(self, reason: str, tail: Sequence[str] = (), stage: str | None = None) -> None:
        super().__init__(reason)
        self.tail, self.stage = list(tail), stage


def failure_of(progress: Progress) -> Failure:
    step, error = progress.failed_step(), progress.last_error()
    tail = list(step.tail) if step else []
    seen = "\n".join([error, step.name if step else "", *tail])
    hint = next((f"\n{hint}" for symptom, hint in _HINTS.items() if symptom in seen), "")
    if _LOST_SNAPSHOT in error:
        hint = f"\nRestart the builder, or build with --force: {LOST_STEP}."
    if step and tail:
        return Failure(f"{step.title[:160]} failed.{hint}", tail, step.stage)
    return Failure(f"{step.title[:160] + ': ' if step else ''}{error.removeprefix('failed to solve: ')}{hint}")


def redoing_lost_step(request: Request, plan: BuildPlan, progress: Progress) -> Request | None:
    """BuildKit, stopped as a step starts, can lose the files of the step before, and goes on taking that as cached."""
    # A push may send only what was tested.
    if _LOST_SNAPSHOT not in progress.last_error() or request.output == "push":
        return None
    step = progress.failed_step()
    failed = (step and step.stage) or request.target or plan.stages[-1].name
    parents = [stage.parent for stage in plan.stages if stage.name == failed and stage.parent]
    untried = [name for name in (failed, *parents) if name not in request.fresh_stages]
    return replace(request, fresh_stages=[*request.fresh_stages, untried[0]]) if untried else None
