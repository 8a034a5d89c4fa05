"""Chooses the versions of a first matrix by asking the rules, and writes it with comments."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from imagegen import families, rules
from imagegen.catalog import Catalog, load_catalog
from imagegen.errors import InputError, Location, SettingError, did_you_mean
from imagegen.families import FAMILIES
from imagegen.image import Image, MatrixFile
from imagegen.matrix import layers, project
from imagegen.runtime.devices import detect_vendor
from imagegen.starter.hardware import Hardware, find_hardware
from imagegen.starter.saving import host_platform, plain_name
from imagegen.yamlfile import without_lines

# The optimizers that nearly every DeepSpeed job loads.
_OPS = (["fused_adam", "cpu_adam"], ["cpu_adam"], ["jit"])
_RELEASES_TRIED = 8
_COMMENT_COLUMN = 36


@dataclass(frozen=True)
class Proposal:
    text: str
    remarks: tuple[str, ...]


def propose(family: str | None, folder: Path) -> Proposal:
    """A matrix for `folder`. Without a family, the first one for this host's hardware."""
    name = _family(family)
    catalog = load_catalog(project.facts_files(folder))
    hardware = find_hardware(FAMILIES[name].vendor, catalog)
    found = ", ".join(f"{count} x {model}" for model, count in Counter(hardware.models).items())
    remarks = [f"Found {found}" + (f", driver {hardware.driver}." if hardware.driver else ".")] if found else []

    # Where no catalogued release suits the hardware, the user still gets a file to start from.
    for target in (hardware, Hardware(hardware.models), Hardware()):
        image = _best(_for_hardware(name, target), catalog)
        if image.verdict != "incompatible":
            break
        left_out = f"the driver {target.driver}" if target.driver else found
        if left_out:
            remarks.append(f"Left out {left_out}: {image.findings[0].message.splitlines()[0]}.")
    if not found and (setting := _hardware_setting(name)):
        remarks.append(f"This host has no known device for {name} images. Set `{setting}` to the cluster's.")
    return Proposal(_text(image, bool(target.models), folder, catalog), tuple(dict.fromkeys(remarks)))


def _family(asked: str | None) -> str:
    name = asked.strip().lower() if asked else detect_vendor()
    of_vendor = [key for key, family in FAMILIES.items() if name in (family.vendor, family.toolkit)]
    if name in FAMILIES or not asked:
        return name if name in FAMILIES else of_vendor[0]
    hint = f" Did you mean {' or '.join(of_vendor)}?" if of_vendor else did_you_mean(name, FAMILIES)
    raise InputError.at("FAMILY", f"{asked!r} is not a family.{hint}")


def _hardware_setting(family: str) -> str | None:
    return next((setting for setting in ("gpus", "chip") if setting in FAMILIES[family].settings), None)


def _for_hardware(family: str, hardware: Hardware) -> dict[str, Any]:
    models = list(dict.fromkeys(hardware.models))
    given = {"gpus": models or ["all"], "chip": models[0] if models else None, "driver": hardware.driver}
    taken = {key: value for key, value in given.items() if key in FAMILIES[family].settings}
    return {"family": family, "platform": host_platform(), **taken}


def _judged(values: Mapping[str, Any], catalog: Catalog) -> Image:
    settings = layers.apply(layers.DEFAULTS, layers.read_layer(values, without_lines(None, "init")).values)
    file = MatrixFile("init", Path(), Path())
    image = Image("init", ("init",), file, {}, settings, families.resolve(settings, catalog), Location)
    return replace(image, findings=rules.judge(image, catalog))


def _candidates(values: Mapping[str, Any], catalog: Catalog) -> Iterator[Mapping[str, Any]]:
    for ops in _OPS:
        for release in catalog.deepspeed_examined[::-1][:_RELEASES_TRIED]:
            yield {**values, "deepspeed": release, "ops": ops}
    yield values


def _objections(image: Image) -> int:
    return sum(finding.severity != "note" for finding in image.findings)


def _best(values: Mapping[str, Any], catalog: Catalog) -> Image:
    """The first candidate that is sound, or else the one with the fewest objections."""
    images = []
    for candidate in _candidates(values, catalog):
        try:
            images.append(image := _judged(candidate, catalog))
        except SettingError:
            continue  # an op that this catalog does not have
        if not _objections(image):
            return image
    return min(images, key=lambda i: (i.verdict == "incompatible", _objections(i)))


def _quoted(text: str) -> str:
    return text if re.fullmatch(r"[A-Za-z][\w ]*", text) else json.dumps(text)


def _list(items: tuple[str, ...]) -> str:
    return f"[{', '.join(map(_quoted, items))}]"


def _text(image: Image, found_here: bool, folder: Path, catalog: Catalog) -> str:
    settings, versions = image.settings, image.stack.versions
    family, framework = FAMILIES[str(settings.family)], image.stack.framework
    axes = [family.toolkit] if family.toolkit else []
    # A tag that decides the framework by itself leaves nothing to choose.
    if framework in next(iter(family.combinations(catalog))):
        axes.append(framework)
    whose = "found on this host" if found_here else "none found on this host: name the cluster's"
    script = "" if (folder / "train.py").is_file() else "# "
    rows = [
        (f"name: {_quoted(plain_name(folder.name))}", ""),
        (f"family: {settings.family}", family.about),
        ("matrix:", "add values: each combination is one image"),
        *((f"  {axis}: {_list((versions[axis],))}", "") for axis in axes if axis in versions),
        (settings.deepspeed and f"  deepspeed: {_list((settings.deepspeed,))}", "a release, a range or a git ref"),
        (not settings.deepspeed and "# deepspeed: base", "the vendor's own, if the base has one"),
        (settings.deepspeed and f"ops: {_list(settings.ops)}", "prebuilt; or all, or jit"),
        (settings.gpus and f"gpus: {_list(settings.gpus) if found_here else 'all'}", whose),
        ("chip" in versions and f"chip: {_quoted(versions['chip'])}", whose),
        (settings.driver and f"driver: {_quoted(settings.driver)}", "the oldest in the cluster; versions must suit it"),
        (settings.platform != layers.DEFAULTS.platform and f"platform: {settings.platform[0]}", "this host's"),
        ("# pip: [transformers, datasets]", "or requirements: requirements.txt"),
        ("# image: ghcr.io/you/train", "where `imagegen build --push` sends it"),
        ("run:", ""),
        (f"  {script}command: python train.py", "without one, the container stays up"),
        ("  # launcher: torchrun", "one rank for each device"),
        (f'  volumes: [".:{settings.workdir}"]', ""),
    ]
    lines = (f"{line:<{_COMMENT_COLUMN}}  # {comment}" if comment else str(line) for line, comment in rows if line)
    header = "# `imagegen check` judges this file, `imagegen build` makes its images, and `imagegen up` runs the job."
    return "\n".join([header, *lines, ""])
