"""What is tried after BuildKit has lost a step. `make rig-engine` makes a real one lose it."""

from pathlib import Path

import pytest

from imagegen.building.failures import failure_of, redoing_lost_step
from imagegen.engine.buildx import Request
from imagegen.engine.progress import Progress
from imagegen.stages.plan import BuildPlan, Mount, Run, Stage

LOST = "failed to stat active key during commit: snapshot a does not exist: not found"
INSTALL = Run((("true",),), "site", (Mount("/wheels", "wheel-x"),))
STAGES = (
    Stage("system", "system", None),
    Stage("wheel-x", "wheel", "system"),
    Stage("packages", "packages", "system"),
    Stage("final", "final", "packages", (INSTALL,)),
)


def failed(heading, error, printed=None):
    progress = Progress()
    step = progress.begin(heading)
    if printed:
        progress.output(step, printed)
    progress.end(step, "failed", error)
    progress.output(None, f"ERROR: failed to solve: {error}")
    return progress


def redone(progress, **options):
    request, plan = Request(Path("Dockerfile"), Path(), {}, {}, {}, [], **options), BuildPlan({}, STAGES, {}, (), None)
    tries = []
    while request := redoing_lost_step(request, plan, progress):
        tries.append(" ".join(request.fresh_stages))
    return tries


@pytest.mark.parametrize(
    ("heading", "options", "tries"),
    [
        ("[final 1/2] RUN true", {}, ["final", "final packages"]),
        ("[system 2/2] RUN true", {}, ["system"]),
        ("[final 1/2] RUN true", {"fresh_stages": ["final"]}, ["final packages"]),
        ("exporting to image", {}, ["final", "final packages"]),
        ("exporting to image", {"target": "packages"}, ["packages", "packages system"]),
        ("exporting to image", {"output": "push"}, []),
    ],
)
def test_the_stage_is_redone_and_then_its_parent_but_no_wheel_and_nothing_for_a_push(heading, options, tries):
    assert redone(failed(heading, LOST), **options) == tries
    assert "Restart the builder" in str(failure_of(failed(heading, LOST)))


def test_a_steps_own_failure_is_not_tried_again():
    progress = failed("[final 1/2] RUN true", "exit code: 1", printed="the bucket does not exist: not found")
    assert redone(progress) == []
    assert "builder" not in str(failure_of(progress))
