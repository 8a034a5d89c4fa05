"""The launcher as an image holds it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from imagegen.provision import launcher

RANKS = ["run", "--launcher", "ranks", "--procs-per-node", "2", "--hang-timeout", "60", "--", "sh", "-c", "echo $RANK"]


@pytest.fixture
def installed(tmp_path, launch):
    script = tmp_path / "imagegen-launch"
    launcher.lay_out(Path(launcher.__file__).parents[1], tmp_path / "lib", script, Path(sys.executable))

    def run(*arguments, python=(), **env):
        argv = [*python, script, *arguments]
        return subprocess.run(argv, env={**launch.env, **env}, capture_output=True, text=True, check=False)

    return run


def test_a_start_opens_no_modules_own_file(installed):
    done = installed("run", "--", "echo", "up", python=[sys.executable, "-ISuv"])
    assert done.stdout == "up\n"
    assert "import 'imagegen.runtime.start.run'" in done.stderr
    assert not re.findall("code object from .*/imagegen/runtime/.*", done.stderr)
    assert re.findall("code object from .*/imagegen/__pycache__/.*", done.stderr)


def test_ranks_start_with_the_pack_and_under_a_python_that_has_none(installed, tmp_path):
    assert sorted(installed(*RANKS).stdout.split()) == ["0", "1"]
    (pack,) = tmp_path.glob("lib/imagegen/modules.*")
    pack.rename(pack.with_suffix(".cpython-37"))
    assert sorted(installed(*RANKS).stdout.split()) == ["0", "1"]


def test_a_traceback_shows_its_lines(installed, tmp_path):
    errors = installed("run", "--", "absent-program", IMAGEGEN_DEBUG="1").stderr
    assert f'File "{tmp_path}/lib/imagegen/runtime/arguments/command.py"' in errors
    assert "raise LaunchError(" in errors
