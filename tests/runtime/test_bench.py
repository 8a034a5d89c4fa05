import json

import pytest

IN_JOB = "--hosts a,b --node-rank 0 --procs-per-node 4"


@pytest.fixture
def plan(launch):
    def run(flags="", **env):
        done = launch(f"bench --dry-run {flags}", **env)
        assert done.code == 0, done.err
        launch.warnings = done.err
        return json.loads(done.out)["processes"]

    return run


@pytest.fixture
def nccl_tests(launch):
    for name in ("all_reduce_perf", "mpirun"):
        launch.tool(name, "exit 1")


def test_without_nccl_tests_each_rank_is_the_jobs_python(plan):
    ranks = plan(IN_JOB, IMAGEGEN_LAUNCHER="deepspeed", IMAGEGEN_LAUNCHER_ARGS="--x", IMAGEGEN_TENSOR_PARALLEL=3)
    assert [(rank["argv"][0], rank["env"]["RANK"], rank["env"]["WORLD_SIZE"]) for rank in ranks] == [
        ("python", str(rank), "8") for rank in range(4)
    ]


def test_nccl_tests_runs_under_mpirun_with_one_gpu_for_each_rank(plan, launch, nccl_tests):
    launch.tool("all_reduce_perf_mpi", "exit 1")
    (mpirun,) = plan(
        f"{IN_JOB} --launcher mpirun -b 2G --max-bytes=4GiB -n 100", IMAGEGEN_LAUNCHER_ARGS="--mca pml ob1"
    )
    line = " ".join(mpirun["argv"])
    assert line.startswith("mpirun -np 8 -H a:4,b:4") and "--mca pml ob1" in line
    assert line.endswith("/all_reduce_perf_mpi -b 2147483648 -e 4294967296 -f 2 -n 100 -w 5 -g 1 -c 1")


@pytest.mark.parametrize(
    ("flags", "first", "last"),
    [("", 1 << 20, 64 << 20), ("--vendor nvidia", 1 << 20, 1 << 30), ("-b 1.5g", 3 << 29, 3 << 29), ("-e 8", 8, 8)],
)
def test_a_size_that_is_not_given_follows_the_other(plan, nccl_tests, flags, first, last):
    assert f"-b {first} -e {last} " in " ".join(plan(flags)[0]["argv"])


def test_where_mpirun_cannot_reach_the_nodes_torch_is_used_and_says_so(plan, launch, nccl_tests):
    assert plan(IN_JOB)[0]["argv"][0] == "python"
    assert "using torch, not nccl-tests: mpirun has no ssh" in launch.warnings
    assert "run.launcher: mpirun" in launch.refusal(f"bench --tool nccl-tests {IN_JOB}")
    srun = {"SLURM_PROCID": 1, "SLURM_LOCALID": 1, "SLURM_STEP_NUM_TASKS": 2, "SLURM_STEP_NODELIST": "a"}
    assert [rank["argv"][0] for rank in plan(**srun)] == ["python"]


@pytest.mark.parametrize(
    ("flags", "code", "cause"),
    [
        ("--tool nccl-tests", 3, "all_reduce_perf is not installed"),
        ("--tool mpi", 2, "choose from auto, nccl-tests, torch"),
        ("-b 2G -e 1G", 2, "is larger than --max-bytes"),
        ("-b 2X", 2, "must be a size"),
        ("-e 0", 2, "must be a size"),
        ("-e ２G", 2, "full-width digit two"),
        ("-f 1", 2, "--factor"),
        ("--min-busbw nan", 2, "number of GB/s"),
        ("--min-busbw 100Gb/s", 2, "number of GB/s"),
        ("--min-busbw --json", 2, "--min-busbw needs a value"),
        ("--min-bw 3", 2, "did you mean --min-busbw?"),
        ("", 3, "needs nccl-tests under mpirun, or else torch"),
    ],
)
def test_refusals_name_the_cause(launch, flags, code, cause):
    done = launch(f"bench {flags}")
    assert (done.code, done.out) == (code, "") and cause in done.err and "Traceback" not in done.err
