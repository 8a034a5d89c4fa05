"""docs/quick-start.md, typed into a shell."""

import os
import subprocess
from pathlib import Path

import pytest

from support import pages

ROOT = Path(__file__).parents[2]
THREADS_AT_THE_END = """
import glob, os
os.environ.update(RANK="0", WORLD_SIZE="1", MASTER_ADDR="127.0.0.1", MASTER_PORT="29500")
exec(open("train.py").read())
print(*(open(name).read() for name in glob.glob("/proc/self/task/*/comm")))
"""


@pytest.mark.engine
@pytest.mark.rig
def test_from_an_empty_folder_to_a_job_and_a_pushed_image(project, base_image, registry, repository, docker):
    # The tests' engine reaches no public registry, so the folder above names a base, as a closed site would.
    project.write("../pyproject.toml", f'[tool.imagegen]\nbase = "{base_image}"\n')
    blocks = list(pages.blocks((ROOT / "docs/quick-start.md").read_text()))
    for block in blocks:
        if block.file_name:
            project.write(block.file_name, block.text)
    script = "".join(block.text for block in blocks if block.language == "sh")
    env = {**os.environ, "PYTHONPATH": str(ROOT), "REGISTRY": f"{registry}/{repository}"}
    try:
        done = subprocess.run(["bash", "-ec", script], env=env, text=True, capture_output=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        threads = docker("run", "--rm", "--network=none", "hello", "python", "-c", THREADS_AT_THE_END)
    finally:
        project.run("down", code=None)
        docker("image", "rm", "hello", check=False)
    assert "python" in threads and "gloo" not in threads  # One that is left aborts a rank now and then.

    [promised] = [block.text for block in blocks if block.language == "text"]
    for line in (*promised.splitlines(), "2.13.0+cpu\n", "rank 1 of 2: weight 3.00 after 200 steps"):
        assert line in done.stdout
    pushed = project.json("inspect", f"docker://{env['REGISTRY']}/hello:latest")
    assert (pushed["where"], pushed["tested"]) == ("registry", True)
