"""The command table. A command is a module with `main(arguments, env) -> int`, imported when it is asked for."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` would import `enum`
import atexit
import os
import sys

from .errors import LaunchError, say, warn

# Commands with no summary are the ones that the launcher calls itself.
COMMANDS = {
    "run": ("start.run", "start a command, alone or under a launcher"),
    "idle": ("start.idle", "stay up for `docker compose exec`"),
    "doctor": ("doctor.command", "check devices, limits, network and peers"),
    "bench": ("bench.command", "measure an all-reduce, or read a log of nccl-tests"),
    "keys": ("ssh.keys", "make ssh keys for hosts that share no folder"),
    "ranktable": ("ascend.command", "write or check an HCCL rank table"),
    "npu-logs": ("ascend.logs", "show the errors in the newest Ascend logs"),
    "dlws": ("dlws.bootstrap", "start a DLWS pod"),
    "rank": ("start.rank", ""),
    "ssh-login": ("ssh.login", ""),
    "ssh-tether": ("ssh.tether", ""),
}


def usage() -> str:
    rows = [f"  {name:<11}{summary}" for name, (_, summary) in COMMANDS.items() if summary]
    return "\n".join(["usage: imagegen-launch COMMAND [--help]", "", *rows])


def main() -> int:
    name, *arguments = sys.argv[1:] or [""]
    if name in ("", "-h", "--help"):
        print(usage(), file=sys.stdout if name else sys.stderr)
        return 0 if name else 2
    # The kernel drops a signal for which PID 1 has no handler.
    for number in (_signal.SIGTERM, _signal.SIGINT, _signal.SIGHUP, _signal.SIGUSR1, _signal.SIGUSR2):
        if _signal.getsignal(number) != _signal.SIG_IGN:
            _signal.signal(number, _interrupt)
    try:
        if name not in COMMANDS:
            known = ", ".join(command for command, (_, summary) in COMMANDS.items() if summary)
            raise LaunchError(f"{name!r} is not a command; choose from {known}")
        module = __import__(COMMANDS[name][0], globals(), fromlist=["main"], level=1)  # importlib takes a millisecond
        code: int = module.main(arguments, _inherited_environment())
        sys.stdout and sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        code = 141
    except (LaunchError, OSError) as error:
        if os.environ.get("IMAGEGEN_DEBUG"):
            raise
        say(f"error: {error}")
        code = error.code if isinstance(error, LaunchError) else 1
    atexit.register(_keep_exit_code)
    return code


def _interrupt(number: int, _frame: object) -> None:
    if number not in (_signal.SIGUSR1, _signal.SIGUSR2):
        raise SystemExit(128 + number)
    warn(f"SIGUSR{1 if number == _signal.SIGUSR1 else 2} came before any rank had started, and is dropped")


def _keep_exit_code() -> None:
    """Python drops its handlers milliseconds before it exits, just when srun signals the nodes of a failed job."""
    for number in _signal.valid_signals():
        if callable(_signal.getsignal(number)):
            _signal.signal(number, _signal.SIG_IGN)


def _inherited_environment() -> dict[str, str]:
    """The environment without the LC_CTYPE that Python adds to its own under the C locale."""
    env = dict(os.environ)
    if "LC_CTYPE" in env and os.path.exists("/proc/self/environ") and os.access("/proc/self/environ", os.R_OK):
        with open("/proc/self/environ", "rb") as file:
            if b"\0LC_CTYPE=" not in b"\0" + file.read():
                del env["LC_CTYPE"]
    return env
