"""From settings to a stack: the family's plan, what was learned of the base, and DeepSpeed's ops."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

from imagegen.catalog import Catalog
from imagegen.catalog.facts import Base
from imagegen.catalog.versions import means, numbers, pick, public, series
from imagegen.families import deepspeed as ds
from imagegen.families import family as f
from imagegen.families.family import Plan, Request
from imagegen.families.names import arch_of
from imagegen.families.request import read
from imagegen.families.table import FAMILIES
from imagegen.image import Install, Ops, Stack

if TYPE_CHECKING:
    from imagegen.matrix.settings import Settings

_COMPANION = re.compile(rf"({'|'.join(f.COMPANIONS)})(?![\w.-])", re.IGNORECASE)


def resolve(settings: Settings, catalog: Catalog) -> Stack:
    """Raises SettingError for settings that mean nothing. Those that are merely incompatible get a best guess."""
    request, ops = read(settings, catalog)
    named = frozenset(found[1].lower() for text in settings.pip if (found := _COMPANION.match(text)))
    build = settings.build
    return _stack(request, settings.deepspeed, ops, named, build.registry_mirror, build.torch_index, catalog)


@lru_cache(maxsize=4096)
def _stack(
    request: Request,
    deepspeed: str | None,
    ops: tuple[str, ...],
    named: frozenset[str],
    mirror: str | None,
    index: str | None,
    catalog: Catalog,
) -> Stack:
    plan, release = plan_with(request, deepspeed, catalog)
    stack = plan.stack
    versions, installs, companions = dict(stack.versions), stack.installs, _companions(request, plan, named, catalog)
    versions.update((name, version) for name, version in companions.items() if version)
    extra: tuple[Install, ...] = ()
    if companions:
        extra = (replace(installs[0], requirements=tuple(f.pinned(*pair) for pair in companions.items())),)
    if index and installs:
        installs, extra = (
            (replace(installs[0], index=index), *installs[1:]),
            tuple(replace(i, index=index) for i in extra),
        )

    table = Ops()
    if release:
        table = ds.op_table(release, ds.target_of(plan, request.platform, catalog), catalog)
        table = replace(table, all=ops == ("all",), promised=() if ops == ("all",) else ops)
        if needed := ds.build_env(release.version, stack.accelerator, catalog):
            stack = replace(stack, build_env={**stack.build_env, **needed})
        if release.kind == "release":
            versions["deepspeed"] = release.version
    if release and release.sure and catalog.limited("deepspeed-needs-numpy-1", release.version):
        stack = replace(stack, numpy_below_2=True)
    base = request.base or (f"{mirror}/{stack.base.partition('/')[2]}" if mirror else stack.base)
    protected = (*stack.protected, *(("deepspeed",) if release else ()))
    return replace(
        stack, base=base, versions=versions, installs=installs, companions=extra, protected=protected, ops=table
    )


def _companions(request: Request, plan: Plan, named: frozenset[str], catalog: Catalog) -> dict[str, str | None]:
    if plan.brought or plan.stack.framework != "torch":
        return {}
    release = catalog.torch.get(plan.stack.versions.get("torch", ""))
    matching = {name: getattr(release, name) if release and release.sure(name) else None for name in f.COMPANIONS}
    return {
        name: (pick(asked, [version] if version else []) or asked) if asked else version
        for name, version in matching.items()
        if (asked := getattr(request, name)) or name in named
    }


def plan_with(request: Request, deepspeed: str | None, catalog: Catalog) -> tuple[Plan, ds.DeepSpeed | None]:
    if not deepspeed:
        return plan_for(request, catalog), None
    release = ds.release_of(deepspeed, catalog)
    old = catalog.limited("deepspeed-forces-cxx17", release.version)
    plan = plan_for(request.but(old_deepspeed=True) if old else request, catalog)
    if release.kind == "base" and plan.learned:
        release = ds.release_of(deepspeed, catalog, plan.learned.deepspeed)
    return plan, release


@lru_cache(maxsize=8192)
def plan_for(request: Request, catalog: Catalog) -> Plan:
    family = FAMILIES[request.family]
    plan = family.plan(request, catalog)
    if learned := catalog.learned(request.base or plan.stack.base):
        plan = _on_learned(request, plan, learned, catalog)
    archs = {arch_of(gpu, family.vendor, catalog) or "all" for gpu in request.gpus}
    needs_numpy_1 = catalog.limited("torch-needs-numpy-1", plan.stack.versions.get("torch"))
    stack = replace(
        plan.stack,
        archs=tuple(sorted(archs, key=lambda arch: (numbers(arch), len(arch), arch))),
        numpy_below_2=plan.stack.numpy_below_2 or needs_numpy_1,
    )
    return replace(plan, stack=stack)


def _on_learned(request: Request, plan: Plan, learned: Base, catalog: Catalog) -> Plan:
    """What the image was seen to hold takes the place of what the family expects."""
    family, own_base = FAMILIES[request.family], plan.stack.base
    takes = [name for name in (family.toolkit, "python", "os") if name and getattr(learned, name, "")]
    if not any(getattr(request, name) for name in f.FRAMEWORKS):
        takes += [name for name in f.FRAMEWORKS if name in family.settings and getattr(learned, name)][:1]
    if "torch_npu" in family.settings and learned.torch_npu and request.framework == "torch":
        takes += ["torch_npu"] if means(request.torch, learned.torch) else []
    seen = {name: public(getattr(learned, name)) for name in takes if not getattr(request, name)}
    if "python" in seen and request.tensorflow and not learned.tensorflow:
        del seen["python"]
    request = request.but(base=request.base or own_base, **seen)
    was_brought, stack = plan.brought, family.plan(request, catalog).stack

    framework = stack.framework
    holds = f.known(**{name: getattr(learned, name) for name in ("cuda", "rocm", "dtk", "cann", "os", "python")})
    own = getattr(learned, framework)
    complete = framework != "torch" or "torch_npu" not in stack.versions or learned.torch_npu
    fits = means(getattr(request, framework), own) and means(request.python and series(request.python), learned.python)
    versions = {**stack.versions, **{name: holds[name] for name in holds if name in stack.versions or was_brought}}
    if own and complete and (fits or was_brought):
        stack = replace(stack, installs=(), python=None)
        versions[framework] = own
    else:
        versions = f.known(**{**versions, "python": stack.python or learned.python})
    believed = {name: series(value) for name, value in {**holds, **f.known(**{framework: own})}.items()}
    return Plan(replace(stack, base=own_base, versions=versions, believed=believed), learned, learned)
