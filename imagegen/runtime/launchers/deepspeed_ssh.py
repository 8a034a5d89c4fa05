"""DeepSpeed's launcher on node 0, which reaches the others with pdsh."""

from __future__ import annotations

import os
import shlex

from .. import rank, tools
from ..process import Process
from . import deepspeed
from .request import Request


def build(request: Request) -> Process:
    job = request.job
    if job.nodes == 1:
        return deepspeed.build(request)
    if not job.dry_run:
        tools.require("pdsh", job.env, "deepspeed-ssh needs it, and the launcher `deepspeed` does not")
    # pdsh pastes the command into a shell line, so the user's must not be part of it.
    process = deepspeed.with_hosts(request, request.remote_hosts, ["--no_ssh_check"], verbatim=False)
    if shlex.quote(os.getcwd()) != os.getcwd() or "%" in os.getcwd():
        process.cwd, process.env[rank.WORKDIR] = "/", os.getcwd()
    if request.ssh_config:
        process.env["PDSH_SSH_ARGS_APPEND"] = f"-F {request.ssh_config}"
    else:
        exports = {name: process.env[name] for name in request.forwarded(process.env) if name.startswith("IMAGEGEN_")}
        lines = "".join(f"{name}={shlex.quote(value)}\n" for name, value in exports.items() if "\n" not in value)
        process.env["DS_ENV_FILE"] = request.write("deepspeed_env", _own_exports(job.env) + lines)
    return process


def _own_exports(env: dict[str, str]) -> str:
    """The user's .deepspeed_env, which ours stands in for."""
    from ..text import read_text

    paths = (os.path.join(folder, env.get("DS_ENV_FILE", ".deepspeed_env")) for folder in (env.get("HOME", "/"), "."))
    lines = [line for path in paths if os.path.isfile(path) for line in read_text(path).splitlines()]
    return "".join(f"{line}\n" for line in lines if "=" in line and not line.startswith("#"))
