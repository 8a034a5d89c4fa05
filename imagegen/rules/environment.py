"""Rules for variables: secrets, proxies, and the settings of the communication libraries."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator
from functools import lru_cache

from imagegen import job, references
from imagegen.catalog import Catalog
from imagegen.image import Image
from imagegen.redaction import has_credentials
from imagegen.rules.rule import Flaw, Flaws, error, listing, warning

DOCKER = "Docker's manual on build secrets and build variables"
_SECRET_NAME = re.compile(
    r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|PAT|CREDENTIALS?|APIKEY|(API|ACCESS|SECRET|PRIVATE|SSH|AUTH|DEPLOY)_KEY)"
    r"(_(BASE|VALUE|\d+))?$|^PGPASSWORD$",
    re.IGNORECASE,
)
_NOT_SECRET = re.compile(r"(^|_)(PAD|EOS|BOS|UNK|SEP|CLS|MASK|PER|USE|IMPLICIT)_TOKEN$", re.IGNORECASE)
SECRET_VALUE = re.compile(
    r"\b(hf_[A-Za-z0-9]{30,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|sk-[\w-]{30,}|AKIA[A-Z0-9]{16})"
    r"|PRIVATE KEY-"
)
_PROXY = re.compile(r"(https?|ftp|all)_proxy", re.IGNORECASE)
_SET_FOR_EACH_RANK = {"RANK", "LOCAL_RANK", "RANK_ID", "PADDLE_TRAINER_ID"}


def _given(image: Image, *sections: str) -> Iterator[tuple[str, str, str]]:
    """Each variable's section, name and value."""
    settings = image.settings
    tables = {"env": settings.env, "run.env": settings.run.env, "build.args": settings.build.args}
    for section in sections:
        for name, value in tables[section].items():
            yield section, name, value


@lru_cache(maxsize=4096)
def is_secret(name: str, value: str) -> bool:
    harmless = value.lower() in ("0", "1", "true", "false") or _NOT_SECRET.search(name)
    by_name = _SECRET_NAME.search(name) and not harmless and not value.startswith("/")
    return bool(value and (by_name or SECRET_VALUE.search(value) or has_credentials(value)))


def secret_in_image(image: Image, catalog: Catalog) -> Flaws:
    """A secret would stay in the image, its history or the generated files."""
    for section, name, value in _given(image, "env", "build.args", "run.env"):
        if not is_secret(name, value):
            continue
        key = f"{section}.{name}"
        if section != "run.env":
            where = "the image's history" if section == "build.args" else "the image"
            advice = f"Move it to build.secrets as {name}: ${name}, or for the job to run.env in the same way."
            yield error(key, f"{key} looks like a secret", f"Anyone who pulls it can read {where}.", advice, DOCKER)
        elif references.literal(value) is not None:
            symptom, advice = "It would be written into compose.yaml.", f"Write {name}: ${name}, and export it."
            yield warning(key, f"{key} looks like a secret", symptom, advice, DOCKER)
    for step in image.settings.steps:
        if SECRET_VALUE.search(step) or (has_credentials(step) and not re.search(r"://[^/\s]*\$[^/\s]*@", step)):
            symptom = "Anyone who pulls it can read the image's history."
            yield error("steps", "a step holds a secret", symptom, "Use a variable from build.secrets.", DOCKER)


def proxy_variable(image: Image, catalog: Catalog) -> Flaws:
    """A proxy variable would stay in the image or its history."""
    for section, name, value in _given(image, "env", "build.args"):
        if value and _PROXY.fullmatch(name) and not has_credentials(value):
            symptom = "It serves that one protocol, and the rules on the build's network do not see it."
            if section == "env":
                symptom = "Every container of this image would use that proxy, wherever it runs."
            advice = "Use build.proxy for the build, and run.env for the job."
            yield warning(f"{section}.{name}", f"{section} sets {name}", symptom, advice, DOCKER)


def managed_variable(image: Image, catalog: Catalog) -> Flaws:
    """A variable replaces a search path, or fixes what must differ by rank or by host."""
    for section, name, value in _given(image, "env", "run.env"):
        key = f"{section}.{name}"
        if name in ("PATH", "LD_LIBRARY_PATH") and section == "env" and name not in references.names(value):
            symptom = "The base's Python, toolkit or driver libraries would no longer be found."
            yield warning(key, f"{key} replaces the base's value", symptom, f"End it with :${name}.", DOCKER)
        elif name in _SET_FOR_EACH_RANK and references.literal(value) and job.node_count(image.settings.run) > 1:
            symptom = "Every node would start with the same one."
            yield warning(key, f"{key} is fixed", symptom, "Remove it: the launcher sets it.", "imagegen-launch")
        elif name == image.stack.devices.visible and section == "env":
            symptom = "The image would see only those devices on every host."
            yield warning(key, f"{key} is fixed in the image", symptom, "Use run.devices.", "imagegen-launch")


def comm_variable(image: Image, catalog: Catalog) -> Flaws:
    """A variable of NCCL, HCCL or Gloo is never read, or its value does not do what it seems to."""
    for section, name, value in _given(image, "env", "run.env"):
        yield from _comm_flaws(f"{section}.{name}", name, references.literal(value), catalog)
        if name == "NCCL_IB_GID_INDEX" and value.isdigit():
            limit, tag = catalog.limits["nccl-picks-gid"], image.stack.versions.get("ngc", "")
            nccl = catalog.ngc[tag].nccl if tag in catalog.ngc else ""
            if not nccl or catalog.limited(limit.key, nccl):
                symptom = "The right index differs between hosts and HCAs, and a wrong one stops RoCE."
                advice = f"Remove it: NCCL {limit.range} picks the index itself."
                yield warning(f"{section}.{name}", f"{name} is fixed at {value}", symptom, advice, limit)
        elif (
            name.endswith("_SOCKET_IFNAME")
            and value.lstrip("=") in ("lo", "docker0")
            and len(image.settings.run.hosts) > 1
        ):
            cause, advice = f"{name} selects {value}, which no other host can reach", "Use run.interface."
            yield error(f"{section}.{name}", cause, "The job would hang.", advice, catalog.variables.get(name))


@lru_cache(maxsize=4096)
def _comm_flaws(key: str, name: str, value: str | None, catalog: Catalog) -> tuple[Flaw, ...]:
    row = catalog.variables.get(name)
    if row is None:
        ours = name.upper().startswith(("NCCL", "HCCL", "RCCL", "GLOO"))
        near = difflib.get_close_matches(name.upper(), catalog.variables, 1, 0.93) if ours else []
        row = catalog.variables[near[0]] if near else None
        advice = f"Did you mean {row.instead or row.key}?" if row else ""
        return (
            (warning(key, f"{name} is not a known variable", "It would have no effect.", advice, row),) if row else ()
        )
    if row.instead:
        cause = f"{name} is never read: the variable is {row.instead}"
        return (warning(key, cause, f"It has no effect. {row.note}".strip(), f"Write {row.instead}.", row),)
    if not value:
        return ()
    if row.values or row.between:
        number = row.between and re.fullmatch(r"-?\d{1,9}", value)
        if value.upper() in row.values or (number and int(row.between[0]) <= int(value) <= int(row.between[1])):
            return ()
        takes = listing([*row.values, *([" to ".join(row.between)] if row.between else [])], "or")
        return (warning(key, f"{name} does not take this value", "It is ignored or refused.", f"Use {takes}.", row),)
    return tuple(_list_flaws(key, name, value, catalog)) if name.endswith(("_IFNAME", "_IB_HCA")) else ()


def _list_flaws(key: str, name: str, value: str, catalog: Catalog) -> Flaws:
    row, items = catalog.variables[name], re.sub(r"^\^?=?", "", value).split(",")
    if name.startswith("GLOO"):
        if value[0] in "^=":
            symptom = "Gloo takes plain names, and would find no such interface."
            yield warning(key, f"{name} starts with {value[0]}", symptom, "Use run.interface.", row)
    elif any(item.startswith(("^", "=")) for item in items):
        symptom = "Each stands once, ^ before =, and covers the whole list; elsewhere it is part of a name."
        yield warning(key, f"{name} has a ^ or = that is not at its front", symptom, "Move it to the front.", row)
    elif name.endswith("_IFNAME") and value[0] == "^":
        if let_in := [usual for usual in ("lo", "docker") if not any(item.startswith(usual) for item in items)]:
            cause = f"{name} excludes {listing(items)}, which lets {listing(let_in)} back in"
            symptom = (
                "Once it is set those are no longer a last resort, and ranks may dial an address of their own host."
            )
            yield warning(key, cause, symptom, f"Write {value},{','.join(let_in)}, or use run.interface.", row)
    elif name.endswith("_HCA") and len(items) > int(catalog.limits["nccl-most-hcas"].value):
        yield warning(key, f"{name} names {len(items)} HCAs", "NCCL reads only the first ones.", "List fewer.", row)
    elif (
        name.endswith("_HCA") and "=" not in value[:2] and (short := [i for i in items if re.search(r"_[1-9](:|$)", i)])
    ):
        stem, exact = short[0].partition(":")[0], re.sub(r"^\^?", r"\g<0>=", value)
        yield warning(key, f"{name} lists prefixes", f"{stem} also selects {stem}0.", f"Write {exact}.", row)
