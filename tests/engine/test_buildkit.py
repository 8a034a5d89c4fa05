"""BuildKit's events: made-up ones for what is hard to bring about, and a real builder's."""

import io
import json
from base64 import b64encode
from dataclasses import replace

import pytest

from imagegen.building.failures import failure_of
from imagegen.common.redaction import Redactor
from imagegen.engine.buildkit import EventReader
from imagegen.engine.buildx import Builder, Request
from imagegen.engine.client import Engine
from imagegen.engine.progress import Progress


def begun(name, **more):
    return {"vertexes": [{"digest": name, "name": name, "started": "2026-01-01T00:00:00Z", **more}]}


def ended(name, **more):
    return begun(name, completed="2026-01-01T00:00:01Z", **more)


def printed(name, data, stream=1):
    return {"logs": [{"vertex": name, "stream": stream, "data": b64encode(data).decode()}]}


@pytest.fixture(params=[2, None], ids=["buildx 0.13", "later"])
def read(request):
    def read(*events):
        log = io.StringIO()
        progress = Progress(Redactor(["planted-word"]), log)
        texts = (event if isinstance(event, str) else json.dumps(event, indent=request.param) for event in events)
        EventReader(progress).read(io.StringIO("\n".join(texts)))
        return progress, log.getvalue()

    return read


def test_lines_are_whole_before_they_are_masked(read):
    name, text = "[final 1/1] RUN echo planted-word", "a planted-word 好\r\nlast".encode()
    pieces = [printed(name, bytes([byte])) for byte in text]
    progress, log = read(begun(name), *pieces[:6], printed(name, b"aside\n", 2), *pieces[6:], ended(name))
    assert list(progress.steps[0].tail) == ["aside", "a **** 好", "last"]
    assert log.startswith("#1 [final 1/1] RUN echo ****\n#1 aside\n#1 a **** 好\n#1 last\n#1 DONE ")


def test_an_event_that_is_cut_off_stays_out_of_the_log(read):
    cut_off = json.dumps(printed("a", b"planted-word"))[:-3]
    assert read(begun("a"), printed("a", b"half"), cut_off)[1] == "#1 a\n#1 half\n"


def test_a_title_drops_the_plumbing(read):
    name = "[linux/arm64 wheel-flash-attn  2/2] RUN --mount=type=secret,id=a   bash /run/site a && bash /run/site b"
    [step] = read({"vertexes": [{"digest": "waits", "name": "waits"}]}, begun(name))[0].steps
    assert (step.title, step.ends_stage) == ("[wheel-flash-attn] RUN a && b", True)


@pytest.mark.parametrize(("name", "state"), [("[base 1/1] FROM python", "done"), ("[ops 1/1] RUN compile", "cached")])
def test_a_step_that_comes_from_a_registry_cache_is_a_hit(read, name, state):
    layer = {"statuses": [{"id": f"sha256:{'0' * 64}", "vertex": name}]}
    assert [step.state for step in read(begun(name), layer, ended(name))[0].steps] == [state]


def test_a_missing_base_is_explained(read):
    progress, _ = read(
        ended("[internal] load metadata for r.io/b:1", error="no such host"),
        ended("importing cache manifest from r.io/a:1", error="not found"),
        "ERROR: failed to solve: r.io/b:1: failed to resolve source metadata for r.io/b:1: no such host",
    )
    message = str(failure_of(progress))
    assert message.startswith("[internal] load metadata for r.io/b:1: r.io/b:1: failed to resolve")
    assert "imagegen bootstrap" in message


@pytest.mark.engine
def test_a_real_builder_tells_of_each_ending(project, base_image, repository):
    text = f"""
        FROM {base_image} AS first
        RUN echo {repository}
        FROM first AS slow
        RUN sleep 60
        FROM first AS bad
        RUN sleep 1; printf the; sleep 0.2; printf ' cause'; exit 3
        COPY --from=slow /etc/passwd /
    """
    request = Request(project.write("Dockerfile", text), project.folder, {}, {}, {}, [], network="host")
    builder, first, second, third = Builder(Engine()), Progress(), Progress(), Progress()
    assert builder.build(replace(request, target="first"), first)
    assert not builder.build(request, second)
    assert not builder.build(replace(request, target="absent"), third)
    ran = [{step.stage: step.state for step in each.steps if step.name.startswith("RUN")} for each in (first, second)]
    assert ran == [{"first": "done"}, {"first": "cached", "slow": "canceled", "bad": "failed"}]
    assert failure_of(second).tail == ["the cause"] and second.failed_step().seconds >= 1
    assert 'target stage "absent" could not be found' in str(failure_of(third))


def test_a_cached_step_is_never_said_to_run():
    heard = []
    progress = Progress(on_step=lambda step: heard.append((step.name, step.state)))
    EventReader(progress).read(map(json.dumps, [ended("old", cached=True), begun("new"), ended("new")]))
    assert heard == [("old", "cached"), ("new", "running"), ("new", "done")]
