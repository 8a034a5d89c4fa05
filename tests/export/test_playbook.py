"""The real ansible-playbook and engine, with a toy image. Each run takes a while, so each test asks much of one."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.cluster_text import PRINT_SELF, TEXTS, escaped

pytestmark = pytest.mark.engine
GIB = 1024**3
FOLDER = "it's {{ 6 * 7 }} $HOME 漢"


@pytest.fixture
def image(project, tiny, playbook):
    project.write("job.yaml", tiny)
    project.run("build", "-m", "job.yaml")
    return {**tiny, "name": playbook.name}


def awkward_texts():
    found = []

    @settings(max_examples=40)
    @given(st.lists(TEXTS, min_size=2, max_size=2))
    def collect(texts):
        found.extend(texts)

    collect()
    return list(dict.fromkeys(found))


def test_each_host_runs_with_its_own_rank_and_memory_and_the_text_as_written(
    project, exported, playbook, image, network, sdk
):
    texts = awkward_texts()
    handed_on = {f"MINE{index}": text for index, text in enumerate(texts)}
    env = {f"TEXT{index}": escaped(text) for index, text in enumerate(texts)}
    env.update({name: f"<${name}>" for name in handed_on}, FALLS_BACK="${NOWHERE:-usual}")
    project.write(f"{FOLDER}/here", "")
    program = f"import os, shutil; os.environ['SHM'] = str(shutil.disk_usage('/dev/shm').total)\n{PRINT_SELF}"
    run = {
        "hosts": ["alpha", "051"],
        "network": network,
        "launcher": "ranks",
        "shm": "50%",
        "command": ["python3", "-c", f"{program}\nassert os.listdir(sys.argv[1]) == ['here']", f"/{FOLDER}", *texts],
        "env": env,
        "volumes": [escaped(f"./{FOLDER}:/{FOLDER}:ro")],
    }
    exported("ansible", run, **image)
    for host, kib in (("alpha", 8_100_000), ("051", 16_300_000)):
        memory = project.write(f"roots/{host}/proc/meminfo", f"MemTotal: {kib} kB\n")
        project.write(f"roots/{host}/proc/self/status", "CapBnd:\t0000000000000000\n")
        project.write(f"roots/{host}/proc/self/limits", "Max locked memory  65536  65536  bytes\n")
        project.write(playbook.folder / f"host_vars/{host}.json", {"imagegen_sysroot": str(memory.parents[1])})

    playbook.run(env=handed_on)

    for rank, shm in enumerate((4 * GIB, 8 * GIB)):
        seen = json.loads(playbook.log(rank).splitlines()[-1])
        wanted = {"RANK": str(rank), "WORLD_SIZE": "2", "SHM": str(shm), "FALLS_BACK": "usual"}
        wanted.update({f"TEXT{index}": text for index, text in enumerate(texts)})
        wanted.update({name: f"<{text}>" for name, text in handed_on.items()})
        assert {name: seen["env"].get(name) for name in wanted} == wanted
        assert seen["arguments"][1:] == texts
    assert not sdk.containers.list(all=True, filters={"network": network})
    assert not list(playbook.state.glob("*/.env"))


@pytest.mark.rig
def test_one_failure_stops_every_host_even_with_one_fork(exported, playbook, image, network, sdk):
    script = '[ "$RANK" = 0 ] || { echo out of luck; exit 7; }; trap "echo saved; exit" TERM; sleep 600 & wait'
    run = {"hosts": ["alpha", "beta"], "network": network, "launcher": "none", "command": ["bash", "-c", script]}
    exported("ansible", run, **image)

    text = playbook.run("--forks=1", code=2)

    assert re.search(r"The job failed.*: beta exited with code 7", text)
    assert "out of luck" in text
    assert playbook.log(0).endswith("saved\n")
    assert not sdk.containers.list(all=True, filters={"network": network})
