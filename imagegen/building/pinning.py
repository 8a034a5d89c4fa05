"""One image's pins, from its own installer on its own base, in a build that compiles nothing."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from imagegen.building.failures import failure_of, redoing_lost_step
from imagegen.building.request import fill, private_dockerfile
from imagegen.building.snapshot import set_aside
from imagegen.common.errors import ImagegenError
from imagegen.engine.client import Engine
from imagegen.engine.finding import builder_of
from imagegen.engine.progress import Progress
from imagegen.host.facts import Host
from imagegen.lock.contents import LAYERS, Layer, by_name
from imagegen.lock.keys import asked_for, op_requirements, project_has
from imagegen.model.image import Image, Wanted
from imagegen.model.requirements import applies
from imagegen.render.dockerfile import dockerfile
from imagegen.stages.inputs import inputs_of
from imagegen.stages.layout import Layout
from imagegen.stages.plan import BuildPlan, Role
from imagegen.stages.planner import build_plan


@dataclass(frozen=True)
class Found:
    pins: Mapping[Layer, tuple[str, ...]]  # of the layers that were sought
    hashes: Mapping[str, tuple[str, ...]]
    requires: Mapping[str, list[Requirement]]  # by package, without those of extras
    deepspeed: str
    prebuilt: tuple[tuple[str, str], ...] = ()

    def dependencies(self, names: set[str]) -> set[str]:
        """With the names themselves."""
        more = {canonicalize_name(need.name) for name in names for need in self.requires.get(name, ())} - names
        return self.dependencies(names | more) if more else names

    def needs(self, image: Image) -> tuple[str, ...]:
        """What the packages take from the project's own lock, which may change without ours."""
        theirs = {name for p in image.projects if p.lock for name in (p.name, *p.lock.local, *p.lock.compiled)}
        theirs.update(by_name(self.pins.get("framework", ())))
        needs = [need for name, needs in self.requires.items() if name not in theirs for need in needs]
        needs += parsed(asked_for(image))
        ours = by_name(self.pins["packages"])
        texts = {f"{name}{need.specifier}" for need in needs if (name := canonicalize_name(need.name)) not in ours}
        return tuple(sorted(text for text in texts if project_has(image, text)))


def parsed(texts: list[str]) -> list[Requirement]:
    """Those that are no path or bare URL."""
    found = []
    for text in texts:
        try:
            found.append(Requirement(text))
        except InvalidRequirement:
            continue
    return found


class Trials:
    def __init__(self, layout: Layout, engine: Engine, host: Host, repository: str) -> None:
        self.layout, self.engine, self.host, self.repository = layout, engine, host, repository
        self._refreshed: set[str] = set()

    def resolve(self, image: Image, fresh: tuple[Role, ...] = ()) -> Found:
        """`image.pins` says what is sought. The stages of the `fresh` roles ask the indexes again, once in a run."""
        needs = op_requirements(image)
        trial = replace(
            image,
            settings=replace(image.settings, pip=(*image.settings.pip, *needs)),
            wanted=(*image.wanted, *(Wanted(need, "ops", image.where("ops")) for need in needs)),
        )
        state = self._built_state(trial, fresh)
        records = {layer: state.get(f"resolved-{layer}", {}) for layer in LAYERS if layer in image.pins.sought}
        wheels, ours = state.get("wheels", {}), {w.release_name for w in image.wheels if not w.locked}
        for name, about in wheels.items():
            record = records["packages"]
            record["python"] = about["python"]
            record.setdefault("requires", {})[name] = about["requires"]
            record.setdefault("packages", {}).pop(name, None)
            record["packages"].update({name: about["release"]} if "release" in about and name in ours else {})
        # uv takes these from a place that pip was not told of.
        elsewhere = {name for project in image.projects if not project.lock for name in project.uv_sources}
        pins: dict[Layer, tuple[str, ...]] = {}
        hashes: dict[str, tuple[str, ...]] = {}
        requires = {}
        for layer, record in records.items():
            added = {f"{name}=={about['version']}": (name, about) for name, about in record.get("packages", {}).items()}
            pins[layer] = tuple(added)
            for pin, (name, about) in added.items():
                hashes[pin] = () if name in elsewhere else (*hashes.get(pin, ()), *about["hashes"])
            for name, texts in record.get("requires", {}).items():
                where = record["python"], image.settings.platform[0]
                requires[name] = [need for need in parsed(texts) if applies(str(need.marker or ""), *where)]
        prebuilt = tuple(sorted(item for about in wheels.values() for item in about.get("prebuilt", {}).items()))
        return Found(pins, hashes, requires, state.get("ops", {}).get("version", "").partition("+")[0], prebuilt)

    def _built_state(self, image: Image, fresh: tuple[Role, ...]) -> dict[str, Any]:
        inputs = inputs_of(image, self.layout)
        plan = build_plan(image, inputs, self.repository, resolving=True)
        filled = fill(image, plan, self.layout, self.host)
        with private_dockerfile(dockerfile(plan), inputs.context) as path, set_aside(self.layout, [filled]) as snapshot:
            folder = path.parent
            request, redact = filled.request()
            request = replace(
                snapshot.applied_to(request),
                dockerfile=path,
                platforms=request.platforms[:1],
                output=str(folder / "state"),
                fresh_stages=self._fresh_stages(plan, fresh),
            )
            while not builder_of(self.engine).build(request, progress := Progress(redact)):
                if not (again := redoing_lost_step(request, plan, progress)):
                    failure = failure_of(progress)
                    raise ImagegenError("\n".join([f"{image.id}: {failure}", *failure.tail]))
                request = again
            return {path.stem: json.loads(path.read_text()) for path in (folder / "state").glob("*.json")}

    def _fresh_stages(self, plan: BuildPlan, roles: tuple[Role, ...]) -> list[str]:
        keys = plan.keys({})
        names = [name for name in plan.of_role(*roles) if keys[name] not in self._refreshed]
        self._refreshed.update(keys[name] for name in names)
        return names
