"""One image's way: build under a temporary name, try it, and only then tag and push."""

from __future__ import annotations

import contextlib
import re
import time
import uuid
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from imagegen.building import push_limits, trust
from imagegen.building.decide import Planned, in_registry, remote_digests
from imagegen.building.failures import LOST_STEP, Failure, failure_of, redoing_lost_step
from imagegen.building.fingerprint import Fingerprint, fingerprint_of
from imagegen.building.options import BuildOptions
from imagegen.building.request import private_dockerfile
from imagegen.building.results import Listener, Result
from imagegen.building.sharing import SharedStages
from imagegen.building.snapshot import Snapshot
from imagegen.building.stamps import OCI
from imagegen.building.trial import Check, try_image
from imagegen.building.trial_memory import TrialMemory, memory_of
from imagegen.common.errors import MachineError
from imagegen.engine import inventory
from imagegen.engine.buildx import Builder, Request
from imagegen.engine.client import EngineError
from imagegen.engine.progress import Progress, Step
from imagegen.render import dockerfile as render
from imagegen.stages.plan import BASE_DIGEST, DIGESTS, RUNTIME_DIGEST
from imagegen.stages.wheels import gathering

_COMPILED = re.compile(r"^opbuild: compiled .* \((\d+ of \d+)\)$")


def cache_specs(given: Sequence[str], tags: Sequence[str], *, export: bool) -> list[str]:
    # A cache that cannot be written is no reason to lose the image.
    options = ",mode=max,image-manifest=true,oci-mediatypes=true,ignore-error=true" if export else ""
    specs = []
    for cache in given:
        pattern = cache if ":" in cache.rpartition("/")[2] else f"{cache}:*"
        refs = dict.fromkeys(pattern.replace("*", tag) for tag in tags)
        specs += [cache] if "=" in cache else [f"type=registry,ref={ref}{options}" for ref in refs]
    return specs


class Pipeline:
    def __init__(
        self,
        planned: Planned,
        builder: Builder,
        options: BuildOptions,
        shared: SharedStages,
        listener: Listener,
        log: Path,
        snapshot: Snapshot,
        wheels_to: Path | None = None,
    ) -> None:
        assert planned.filled and planned.fingerprint
        self.planned, self.image, self.snapshot = planned, planned.image, snapshot
        # Of the files as they were set aside, which may be newer than the plan.
        self.fingerprint = fingerprint_of(planned.filled, [*map(planned.fingerprint.inputs.get, DIGESTS)], snapshot)
        self.plan = plan = planned.filled.plan
        self.wheels_to = wheels_to
        if options.ops_only:
            self.plan = plan = gathering(plan, options.wheel_stages or plan.of_role("wheel"))
        [self.target] = [plan.stages[-1].name] if options.ops_only else plan.of_role("final")
        shareable = plan.needed_for(self.target).difference(plan.of_role("files", "final"))
        self.shared_keys = {name: key for name, key in self.fingerprint.stage_keys.items() if name in shareable}
        self.builder, self.engine, self.options = builder, builder.engine, options
        self.shared, self.listener, self.log_path = shared, listener, log
        self.request, self.redact = planned.filled.request()
        self.context, self.wheelhouse = planned.filled.inputs.context, planned.filled.inputs.wheelhouse
        self.result = Result(self.image.id, self.image.ref, "built", log=log)
        self.tested_layers: tuple[str, ...] = ()
        self.inventory: dict[str, str] = {}  # as labels, from which `inspect` reads a pushed image
        self.log: TextIO

    def run(self, own_stages: Sequence[str]) -> Result:
        started, failed_stage = time.monotonic(), None
        try:
            self.fingerprint = self._with_base()
            text = self.planned.dockerfile + trust.last_instruction(self.fingerprint)
            text = render.dockerfile(self.plan) if self.options.ops_only else text
            with (
                self.log_path.open("w", encoding="utf-8", buffering=1) as self.log,
                private_dockerfile(text, self.context) as dockerfile,
            ):
                self.request = replace(self.snapshot.applied_to(self.request), dockerfile=dockerfile)
                self._carry_out(own_stages)
        except (Failure, EngineError) as failure:
            self.result.status, self.result.reason = "failed", self.redact(str(failure))
            if isinstance(failure, Failure):
                self.result.tail, failed_stage = failure.tail, failure.stage
        except OSError as error:
            raise MachineError(f"cannot write {self.log_path}: {error.strerror}.") from error
        finally:
            self.shared.release(self.image.id, self.shared_keys.get(failed_stage or ""))
        self.result.seconds = round(time.monotonic() - started, 1)
        return self.result

    def _carry_out(self, own_stages: Sequence[str]) -> None:
        options = self.options
        wheels = [tag for stage, tag in self.planned.wheel_tags.items() if stage in self.shared_keys]
        tags = wheels if options.ops_only else [self.image.id, *wheels]
        info = self.engine.info_if_running()
        # No tag is given to an image that fails, so its label can say beforehand how the test went.
        tested = trust.PASSED if info and info.platform in self.request.platforms else trust.SKIPPED
        last = RUNTIME_DIGEST if self.image.runtime_base else BASE_DIGEST
        base = {f"{OCI}base.digest": self.fingerprint.inputs.get(last, "")}
        request = replace(
            self.request,
            labels={**base, **self.planned.labels, **self.fingerprint.labels(), trust.TESTED: tested},
            cache_from=[] if options.force else cache_specs(options.cache_from, tags, export=False),
            for_registry=options.push or bool(options.cache_to),
        )
        first = replace(
            request,
            fresh_stages=[*own_stages, self.target] if options.force else (),
            pull=(options.force or options.pull) and self._base_is_remote(),
            cache_to=cache_specs(options.cache_to, tags, export=True),
        )
        if options.ops_only:
            output = str(self.wheels_to / self.planned.wheel_set) if self.wheels_to else "cache"
            self._build(replace(first, target=self.target, output=output))
            return
        # Also when the engine has the image: the push comes from the builder's cache, which may have moved on.
        self._build_and_try(first)
        if not options.push:
            return
        if tested == trust.PASSED:
            labels = {**request.labels, **self.inventory, trust.TESTED: trust.seal(self.tested_layers)}
            request = replace(request, labels=labels)
        self._push(
            replace(request, tags=self.image.refs, output="push", provenance=options.provenance, sbom=options.sbom)
        )
        # The push is a build of its own, which repeats a step that the cache has lost since the test.
        pushed = in_registry(self.engine, self.image.ref, options) if tested == trust.PASSED else None
        if pushed and self.tested_layers not in pushed.layers:
            raise Failure("the image that was pushed is not the one that was tested. Build again, to replace it.")

    def _with_base(self) -> Fingerprint:
        """Record the digest of a base that only the registry has, so that a later --pull can compare."""
        inputs = dict(self.fingerprint.inputs)
        for name, base in zip(DIGESTS, self.image.bases, strict=False):
            if name not in inputs and (found := self._remote_digest(base.ref)):
                inputs[name] = found
        return replace(self.fingerprint, inputs=inputs)

    def _base_is_remote(self) -> bool:
        """The builder's --pull is for all that it starts from, and fails on one that only the engine has."""
        moving = [base for base in self.image.bases if base.is_local or not base.pin]
        return bool(moving) and all(not base.is_local and self._remote_digest(base.ref) for base in moving)

    def _remote_digest(self, ref: str) -> str | None:
        """Only --pull needs an answer: the builder may have the base cached, or a mirror of its own."""
        with contextlib.nullcontext() if self.options.pull else contextlib.suppress(EngineError):
            return remote_digests(self.engine, [ref]).get(ref)
        return None

    def _build_and_try(self, request: Request) -> None:
        info = self.engine.info_if_running()
        holds_all = info and (
            len(request.platforms) == 1 or (info.containerd_store and self.builder.driver == "docker")
        )
        native = [platform for platform in request.platforms if info and platform == info.platform]
        if not holds_all:
            self._build(request)
            request = replace(request, platforms=native, fresh_stages=(), cache_to=())
        if not request.platforms:
            self.result.checks = [Check("container test", "skipped", "no engine here can run it")]
            return
        candidate = f"imagegen-candidate:{uuid.uuid4().hex[:12]}"
        try:
            self._build(replace(request, tags=[candidate], output="load"))
            self._require_same_wheels()
            self.tested_layers, config = self.engine.layers_and_config(candidate)
            memory = memory_of(
                self.log_path.parents[1] / "tested", self.tested_layers, config, self.plan, self.snapshot
            )
            self._try(candidate, replace(memory, forget=self.options.force))
            if self.options.push and info and native:
                with contextlib.suppress(EngineError):  # `inspect` will say that it has no list
                    installed = inventory.read_installed(self.engine, candidate, info.platform)
                    self.inventory = inventory.as_labels(installed, self.tested_layers)
            for ref in self.image.local_refs:
                self.engine.tag(candidate, ref)
            self.result.size = self.engine.size(candidate)
            if self.options.push and (warning := push_limits.warning(self.engine, self.image.ref)):
                self.listener.note(f"{self.image.id}: {warning}")
        finally:
            self.engine.untag(candidate)

    def _require_same_wheels(self) -> None:
        if self.wheelhouse and self.snapshot.wheels_changed(self.request):
            raise Failure("build.wheelhouse changed during the build. Build again.")

    def _try(self, ref: str, memory: TrialMemory) -> None:
        self.listener.activity(self.image, "trying the image in a container")
        progress = Progress(self.redact, self.log)
        step = progress.begin("container test")
        self.result.steps.append(step)
        self.result.checks = try_image(
            self.builder, self.image, ref, memory, self.redact, lambda line: progress.output(step, line)
        )
        failed = [f"{check.name} {check.detail}" for check in self.result.checks if check.status == "failed"]
        progress.end(step, "failed" if failed else "done", "; ".join(failed))
        if failed:
            self._stop_if_interrupted()
            raise Failure(f"the container test failed: {'; '.join(failed)}", [t for t in step.tail if t[:3] != '[{"'])

    def _push(self, request: Request) -> None:
        for attempt in range(1, self.options.push_attempts + 1):
            self._require_same_wheels()
            self.listener.activity(self.image, "pushing" + (f", attempt {attempt}" if attempt > 1 else ""))
            try:
                self._build(request)
            except Failure as failure:
                if attempt == self.options.push_attempts or push_limits.is_for_good(str(failure)):
                    hint = push_limits.hint(str(failure), self.image.ref)
                    raise Failure(f"the push failed (attempt {attempt}); {failure}{hint}", failure.tail) from None
                for _ in range(10 * 2**attempt):
                    self._stop_if_interrupted()
                    time.sleep(0.1)
            else:
                self.result.pushed = True
                return

    def _stop_if_interrupted(self) -> None:
        if self.builder.stopped:
            raise KeyboardInterrupt

    def _build(self, request: Request) -> None:
        keys = self.shared_keys

        def on_step(step: Step) -> None:
            if step.state == "running" and not step.name.startswith(("[internal]", "[context", "[auth")):
                self.listener.activity(self.image, step.title)
            elif (
                step.ends_stage
                and step.stage in keys
                and step.state in ("done", "cached")
                and len(request.platforms) == 1
            ):
                self.shared.finish([keys[str(step.stage)]])

        def on_line(step: Step, line: str) -> None:
            if done := _COMPILED.search(line):
                self.listener.activity(self.image, f"[{step.stage}] compiled {done[1]} files")

        progress = Progress(self.redact, self.log, on_step, on_line)
        succeeded = self.builder.build(request, progress)
        if not succeeded and (again := redoing_lost_step(request, self.plan, progress)):
            self.listener.note(f"{self.image.id}: {LOST_STEP}, so the stage {again.fresh_stages[-1]} is built anew")
            self._build(again)
            return
        self.result.steps += progress.steps
        if succeeded:
            self.shared.finish(keys.values())
            for step in progress.steps:
                if step.state == "failed" and step.name.startswith("exporting cache"):
                    self.listener.note(f"{self.image.id}: the cache was not exported: {step.error}")
                for line in step.tail:
                    if line.startswith("imagegen: "):
                        self.listener.note(f"{self.image.id}: {line.removeprefix('imagegen: ')}")
            return
        self._stop_if_interrupted()
        if self.builder.driver in ("docker", "docker-container"):
            self.engine.ping()
        raise failure_of(progress)
