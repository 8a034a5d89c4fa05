"""The stage that makes each wheel from no more than its build needs, and the commands that install them."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement

from imagegen.common import interpolation
from imagegen.common.patterns import literal
from imagegen.lock.contents import by_name
from imagegen.lock.git import ref_of, with_ref
from imagegen.model.image import Image
from imagegen.model.requirements import name_of
from imagegen.model.wheel import Wheel
from imagegen.stages import code
from imagegen.stages import commands as c
from imagegen.stages.commands import Command, Raw, flag, options, provision, site
from imagegen.stages.context import Context
from imagegen.stages.git import reaching
from imagegen.stages.helpers import OP_BUILDER, SCRIPTS
from imagegen.stages.layout import relative
from imagegen.stages.plan import BuildPlan, Copy, Mount, Stage, Step, Variable, source_of

MADE_IN = "/wheels"
DEPENDENCIES = "dependencies"  # the stage that a plain string's build starts from
_PATCHES = "/usr/src/patches"
_NEEDS = "/dev/shm/imagegen/needs.txt"
_ARCH_LISTS = {"cuda": "TORCH_CUDA_ARCH_LIST", "rocm": "PYTORCH_ROCM_ARCH"}
# nvcc reads NVCC_APPEND_FLAGS and its like itself, so a target there gets past the wrapper.
_NVCC_TARGET = re.compile(r"-(gencode|-generate-code|arch|-gpu-architecture)\b")


def prebuilt_of(image: Image, wheel: Wheel) -> list[str]:
    """Those that its stage may take: where it could be compiled instead, only with a hash."""
    known = image.pins.prebuilt
    return [url for url in wheel.prebuilt if not wheel.source or url in known or "#sha256=" in url]


def how_made(image: Image, wheel: Wheel) -> tuple[str, str]:
    """`prebuilt` or `compiled`, and what more there is to say."""
    if urls := prebuilt_of(image, wheel):
        return "prebuilt", f"from {urls[0]}"
    if wheel.source.partition("#")[0].endswith(".whl"):
        return "prebuilt", f"from {wheel.entry}"
    if wheel.prebuilt and image.pins.locked:
        return "compiled", "since `lock` found no prebuilt wheel that fits"
    if wheel.prebuilt:
        return "compiled", f"since no lock has the hash of {wheel.prebuilt[0]}; `imagegen lock` tries that wheel"
    if wheel.is_release and not wheel.options.changes_the_build and not wheel.locked:
        if _as_pip(wheel) or wheel.options.index:
            return "compiled", "unless its index has a wheel for this image"
        if image.settings.build.wheelhouse:
            return "compiled", "unless build.wheelhouse has a wheel for this image"
    return "compiled", ""


def gathering(plan: BuildPlan, stages: Sequence[str]) -> BuildPlan:
    """With a last stage that holds just these stages' wheels, each in a folder of that name."""
    steps = tuple(Copy(MADE_IN, f"/{name}", name) for name in stages)
    return replace(plan, stages=(*plan.stages, Stage("wheels", "files", None, steps)))


def _as_pip(wheel: Wheel) -> bool:
    return wheel.leans or (wheel.key == "pip" and not wheel.options.is_built_apart)


def _is_as_released(wheel: Wheel) -> bool:
    """A recipe's shortcuts were read from that source."""
    return wheel.is_release and not wheel.options.patches and not wheel.options.prepare


def _folder(wheel: Wheel) -> str:
    return f"/run/imagegen/{wheel.stage}"


class Wheels:
    def __init__(self, image: Image, context: Context, *, resolving: bool) -> None:
        self.image, self.context, self.resolving, self.all = image, context, resolving, image.wheels
        self.any_leans = any(wheel.leans for wheel in self.all)
        # These come before `pip`, whose packages may need them. A plain string's build would then wait for them too.
        steady = (wheel for wheel in self.all if wheel.name and not wheel.own_files and not wheel.options.dest)
        self.early = [wheel for wheel in steady if wheel.key == "project" or not self.any_leans]

    def stages(self, first: Sequence[Step], *, early: bool) -> Iterator[Stage]:
        """Those that come before the stage DEPENDENCIES, or after it. `first` starts a stage on `framework`."""
        for wheel in self.all:
            if early == (wheel in self.early or not self.any_leans):
                yield self._stage(wheel, first)

    def _stage(self, wheel: Wheel, first: Sequence[Step]) -> Stage:
        image, source = self.image, self._source(wheel)
        after = [other for label in wheel.after for other in self.all if other.label == label]
        needed = [*(["git", "ca-certificates"] if source.startswith("git+") else []), *["patch"] * bool(wheel.patches)]
        tools = [c.apt_install(*needed, only_missing=True)] if needed and not wheel.leans else []
        if system := (*wheel.recipe.os_packages, *(wheel.options.os_packages or ())):
            tools.append(c.apt_install(*system))
        own = [name for text in wheel.options.build_requires or () if (name := name_of(text)) not in ("", "torch")]
        build = reaching(image, [*([site("unpin", *own)] if own else []), self._command(wheel, source)], source)
        installs = [*self.installing(after), *self.dependencies(after, in_image=False)]
        steps = (
            *(() if wheel.leans else first),
            *c.run(tools),
            *self.checkouts(after),
            *c.run(reaching(image, installs), *self.mounts(after)),
            *self._files(wheel),
            *self._variables(wheel),
            *c.run(build, secrets=image.settings.build.secrets),
        )
        sees = "the image's packages and variables" if wheel.leans else "nothing else of the project's"
        parent = DEPENDENCIES if wheel.leans else "framework"
        return Stage(wheel.stage, "wheel", parent, steps, f"The wheel of {wheel.label}. Its build sees {sees}.")

    def _source(self, wheel: Wheel) -> str:
        pinned = self.image.pins.refs.get(wheel.entry)
        return with_ref(wheel.source, ref_of(pinned)) if pinned and wheel.source.startswith("git+") else wheel.source

    def _files(self, wheel: Wheel) -> Iterator[Step]:
        def copy(path: Path, target: str) -> Copy:
            return Copy(literal(relative(path.resolve(), self.context.root)), target, inputs=(source_of(wheel.label),))

        if wheel.leans and wheel.source.startswith(("/", "file:")):
            yield from code.copies(self.image, self.context)
        for path in () if wheel.leans else wheel.on_host:
            yield copy(path, wheel.own_place if path.is_dir() else f"{wheel.own_place}/{path.name}")
        yield from map(copy, wheel.patches, _patches(wheel))

    def _archs(self, wheel: Wheel) -> Sequence[str]:
        """The entry's own win. Of a $VARIABLE none are known, and the package then offers all of its own."""
        own = (wheel.options.env or {}).get(_ARCH_LISTS.get(self.image.stack.accelerator, ""))
        return self.image.stack.archs if own is None else re.findall(r"gfx\w+|\d+\.\d[a-z]?", own) * ("$" not in own)

    def _variables(self, wheel: Wheel) -> list[Step]:
        settings, recipe, archs = self.image.settings, wheel.recipe, self._archs(wheel)
        if wheel.leans:
            return c.variables(self.image, dict(recipe.no_download))
        arguments = {name: value.replace("$", "$$") for name, value in settings.build.args.items()}
        own = wheel.options.env or {}
        passed = recipe.variables(archs, {**arguments, **settings.env}, {})
        # One of them may be made of others.
        used = [name for value in (*passed.values(), *own.values()) for name in interpolation.names(value)]
        for name in used:
            used += [other for other in interpolation.names(settings.env.get(name, "")) if other not in used]
        lent = {name: value for name, value in {**arguments, **settings.env}.items() if name in used}
        final = {name: value for name, value in recipe.variables(archs, {}, own).items() if name in own}
        return c.variables(self.image, {**lent, **passed}, final)

    def _command(self, wheel: Wheel, source: str) -> Command:
        image, recipe, given = self.image, wheel.recipe, wheel.options
        is_needed = any(wheel.label in other.after for other in self.all)
        prebuilt = wheel.prebuilt if self.resolving else prebuilt_of(image, wheel)
        settings = (f"{key}={value}" for key, values in (given.config_settings or {}).items() for value in values)
        words = [
            *filter(None, [source]),
            f"--name={wheel.label}",
            *options("marker", [wheel.marker]),
            *self._release(wheel),
            *options("index", [given.index]),
            *options("pip-option", wheel.pip_options),
            *flag("as-pip", _as_pip(wheel)),
            *flag("from-source", given.changes_the_build),
            *options("prebuilt", prebuilt),
            *options("locked", map(image.pins.prebuilt.get, prebuilt)),
            *options("dest", [self._dest(wheel)]),
            *flag("no-install", given.install == "none"),
            *options("patch", _patches(wheel)),
            *(f"--prepare={line}" for text in self._prepare(wheel) for line in text.strip("\n").split("\n")),
            *options("requires", recipe.build_requires),
            *options("own-requires", given.build_requires or ()),
            *options("config-setting", settings),
            *self._targets(wheel),
            f"--gb-per-job={recipe.gb_per_job}",
            # Such a package's figure is for a job of four threads, which do not all peak at once.
            *options("gb-per-thread", [str(max(2, recipe.gb_per_job // 2))] if recipe.threads else ()),
            *flag("lean", recipe.name),
            *flag("in-parts", recipe.in_parts and _is_as_released(wheel)),
            *options("module", recipe.imports or () if given.imports is None and not recipe.compiles else ()),
            *options("file", recipe.files if given.imports is None else ()),
            *flag("locking", self.resolving),
            *flag("metadata-only", self.resolving and not is_needed),
        ]
        return site("build_wheel", *words, helper=OP_BUILDER, needs=c.INDEXES)

    def _prepare(self, wheel: Wheel) -> Sequence[str]:
        stack, recipe, given = self.image.stack, wheel.recipe, wheel.options
        may_cut = _is_as_released(wheel) and _ARCH_LISTS.get(stack.accelerator) not in (given.env or {})
        shortcut = recipe.prepare_for.get(";".join(stack.archs)) if may_cut else None
        if shortcut and self._adds_target(wheel):
            shortcut = None
        return [*filter(None, [recipe.prepare, shortcut]), *(given.prepare or ())]

    def _adds_target(self, wheel: Wheel) -> bool:
        values = (step.value for step in self._variables(wheel) if isinstance(step, Variable))
        return any(_NVCC_TARGET.search(value or "") for value in values)

    def _release(self, wheel: Wheel) -> list[str]:
        """Only its own pin, so that the rest of the lock may change."""
        pins, sought = self.image.pins, self.image.pins.sought.get("packages")
        if wheel.locked or not wheel.is_release:
            return options("sha256", wheel.sha256)
        for kind, known in (("pin", (*pins.wheels, *pins.packages)), ("prefer", sought.preferred if sought else ())):
            pin = by_name(known).get(wheel.release_name)
            if pin and Requirement(wheel.source).specifier.contains(version := pin.partition("==")[2], True):
                return [f"--{kind}={version}", *options("sha256", pins.hashes.get(pin, ()))]
        return []

    def _targets(self, wheel: Wheel) -> list[str]:
        stack, settings = self.image.stack, self.image.settings
        words = [f"--accelerator={stack.accelerator}", *options("cpu-target", [settings.cpu_target])]
        if (variable := _ARCH_LISTS.get(stack.accelerator)) is None:
            return words
        if variable in (wheel.options.env or {}):
            return [*words, Raw(f'--archs="${variable}"'), "--every-arch"]
        is_asked = settings.gpus and stack.archs != ("all",)
        return [*words, *options("archs", [";".join(stack.archs)]), *flag("every-arch", is_asked)]

    def _dest(self, wheel: Wheel) -> str | None:
        return wheel.options.dest and posixpath.normpath(
            posixpath.join(self.image.settings.workdir, wheel.options.dest)
        )

    def mounts(self, wheels: Sequence[Wheel]) -> list[Mount]:
        return [Mount(_folder(wheel), wheel.stage, MADE_IN) for wheel in wheels]

    def checkouts(self, wheels: Sequence[Wheel], owner: str | None = None) -> list[Step]:
        return [Copy(literal(dest), dest, wheel.stage, owner) for wheel in wheels if (dest := self._dest(wheel))]

    def installing(self, wheels: Sequence[Wheel]) -> list[Command]:
        """Each in place of what is there, also at the same version, and without its dependencies."""
        names = [n for w in wheels if not _as_pip(w) or w.leans for n in (w.name, w.recipe.compiles) if n]
        names += self.image.stack.rebuilt if any(not wheel.name for wheel in wheels) else ()
        free = [name for name in dict.fromkeys(names) if name not in ("torch", "numpy")]
        # The base's may be of the same version, and made for another build of the part that we compile.
        wholes = [wheel.name for wheel in wheels if wheel.is_release and wheel.recipe.compiles and not wheel.locked]
        install = site("install_wheels", *map(_folder, wheels), helper=SCRIPTS, needs=c.INDEXES)
        return [*([site("unpin", *free)] if free else []), *c.uninstall(*wholes), install] if wheels else []

    def dependencies(self, wheels: Sequence[Wheel], *, in_image: bool) -> list[Command]:
        """Those of a plain string are built without isolation too."""
        image = self.image
        commands = [command for wheel in wheels for command in c.requirements_within(image, wheel.options)]
        for leans in (False, True):
            group = [w for w in wheels if w.leans == leans and not w.options.no_deps and not (w.locked and in_image)]
            if not group:
                continue
            words = [
                ",".join([_folder(w), w.name if w.is_release and w.recipe.compiles else "", *w.extras]) for w in group
            ]
            arguments = [*options("extra-index-url", (wheel.options.index for wheel in group)), "-r", _NEEDS]
            under = ["unless_empty", _NEEDS]
            commands.append(provision("wheels-need", _NEEDS, *(word.rstrip(",") for word in words)))
            if leans:
                report = ["--dry-run", f"--report={c.STATE}extensions.json"] if self.resolving and in_image else []
                under += c.compiling(image)
                commands.append(c.pip_install("--no-build-isolation", *report, *arguments, under=under))
            else:
                commands.append(c.install(image, *arguments, under=under))
        return commands


def _patches(wheel: Wheel) -> list[str]:
    return [f"{_PATCHES}/{number}/{path.name}" for number, path in enumerate(wheel.patches, 1)]
