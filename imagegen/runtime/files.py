"""Atomic writes, private folders and deadlines."""

from __future__ import annotations

import os
import stat
import time

from .errors import FAILED, LaunchError, say


def write(path: str, text: str, mode: int = 0o644, replace: bool = True) -> None:
    """A reader sees the old file or the new one, never a part. Without `replace`, the first writer wins."""
    folder, name = os.path.split(path)
    temporary = os.path.join(folder, f".{name}.{os.urandom(6).hex()}")
    try:
        os.makedirs(folder or ".", exist_ok=True)
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(text.encode(errors="surrogateescape"))
            os.fchmod(file.fileno(), mode)
        if replace:
            os.replace(temporary, path)
        else:
            os.link(temporary, path)
    except OSError as error:
        if replace or not os.path.exists(path):
            raise LaunchError(f"cannot write {path}: {error.strerror}", FAILED) from None
    finally:
        remove(temporary)


def read(path: str) -> str:
    """One of our own files; "" while it is not there."""
    try:
        with open(path, "rb") as file:
            return file.read().decode(errors="surrogateescape")
    except OSError:
        return ""


def remove(path: str) -> None:
    try:
        os.unlink(path)
    except OSError:
        return


def private_folder(path: str) -> str:
    """A folder of ours alone. It may hold keys, so one that somebody else could have prepared is refused."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    os.makedirs(path, 0o700, exist_ok=True)
    facts = os.lstat(path)
    if not stat.S_ISDIR(facts.st_mode) or facts.st_uid != os.geteuid() or facts.st_mode & 0o022:
        raise LaunchError(f"{path} must be a folder of user {os.geteuid()} that nobody else can write to", FAILED)
    return path


def local_folder(env: dict[str, str]) -> str:
    """This user's folder on this node. The path is fixed, so that `docker exec` finds what `idle` started."""
    choices = (env.get("IMAGEGEN_TMPDIR", ""), "/tmp", "/dev/shm", env.get("TMPDIR", ""))
    base = next((folder for folder in choices if os.access(folder, os.W_OK)), "/tmp")
    return private_folder(os.path.join(base, f"imagegen-{os.geteuid()}"))


def shared_folder(env: dict[str, str], topic: str, private: bool = False) -> str:
    """This job's part of the shared folder."""
    job = env.get("IMAGEGEN_JOB_ID") or env.get("SLURM_JOB_ID") or "job"
    name = "".join(character if character.isalnum() or character in "-_" else "_" for character in job)[:100]
    user_folder = os.path.join(os.path.abspath(env["IMAGEGEN_SHARED_DIR"]), f"imagegen-{os.geteuid()}")
    folder = os.path.join(user_folder, name, topic)
    os.makedirs(user_folder, 0o700, exist_ok=True)
    if private:
        private_folder(user_folder)
        return private_folder(folder)
    return folder


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.start = time.monotonic()
        self._announced = False

    @property
    def left(self) -> float:
        return self.start + self.seconds - time.monotonic()

    def check(self, missing: str) -> None:
        """Says once whom we are waiting for, and gives up when the time is over."""
        if self.left <= 0:
            raise LaunchError(f"gave up after {self.seconds:g} s waiting for {missing}", FAILED)
        if not self._announced and self.seconds - self.left > 5:
            self._announced = True
            say(f"waiting up to {self.seconds:g} s for {missing}")

    def pause(self, missing: str) -> None:
        """Checks, then sleeps: briefly at first, and longer once the wait is long anyway."""
        self.check(missing)
        time.sleep(max(0, min(0.03 + (self.seconds - self.left) / 20, 1, self.left)))
