"""Logs are written here with nccl-tests' own column widths. The figures are made up."""

import json
import random

import pytest

from imagegen.runtime.bench import parser, results
from imagegen.runtime.errors import LaunchError

SIZES = (1 << 20, 1 << 25, 1 << 31)
BUSBW = ((12.5, 12.75), (101.25, 99.5), (170.0, 171.5))
AVERAGE = 94.5833
NEW, OLD = "time algbw busbw #wrong", "time algbw busbw error"
# The leading columns' names and values, a group's names, and what stands after busbw.
LAYOUTS = {
    "1 all-reduce": ("bytes N type op", "sum", "time algbw busbw res", "2e-07"),
    "1 reduce": ("bytes N type op root", "sum 0", "time algbw busbw res", "0e+00"),
    "2.0 all-gather": ("size count type", "", OLD, "0e+00"),
    "2.0 all-reduce": ("size count type redop", "sum", OLD, "5e-07"),
    "2.0 broadcast": ("size count type root", "0", OLD, "0e+00"),
    "2.0 reduce": ("size count type redop root", "sum 3", OLD, "1e-06"),
    "2.11 with a blank redop": ("size count type redop", "", OLD, "N/A"),
    "2.13": ("size count type redop root", "sum -1", NEW, "0"),
    "2.13 unchecked": ("size count type redop root", "none -1", NEW, "N/A"),
    "cputime": ("size count type redop root", "sum -1", "cputime algbw busbw #wrong", "0"),
    "iteration statistics": (
        "size count type redop root",
        "sum -1",
        f"{NEW} i_min i_max i_p99 i_cv%",
        "0 1.5 9.5 9 4.2",
    ),
}


def log(layout="2.13", host="gpu01", between="", stamped=False):
    """`between` stands before each group of each row, where nccl-tests waits for the GPUs."""
    names, leading, group, check = LAYOUTS[layout]
    lines = ["# nThread 1 nGpus 1 minBytes 1048576 maxBytes 2147483648 step: 32(factor)", "# Using devices"]
    lines += [f"#  Rank {rank:2} Group  0 Pid  {70 + rank} on {host:>10} device  {rank} [0x07] H800" for rank in (0, 1)]
    lines += ["#", "#" + " " * 50 + "out-of-place" + " " * 20 + "in-place"]
    lines += [f"#  {names}  {group}  {group}{' timestamp' * stamped}".replace(" ", "   "), "#  (B)  (elements)  (us)"]
    for size, pair in zip(SIZES, BUSBW):
        row = f"{size:12}  {size // 4:12}     float" + "".join(f"{word:>8}" for word in leading.split())
        for busbw in pair:
            time_us = size / busbw / 1e3
            shown = f"{time_us / 1000:7.3f}" if layout.startswith("1 ") else f"{time_us:7.1f}"
            row += f"{between}  {shown}  {busbw:6.2f}  {busbw:6.2f}  {check:>5}"
        lines.append(row + "  2025-10-30 12:00:01" * stamped)
    mark = " " if layout.startswith("1 ") else "# "
    return "\n".join(
        [*lines, f"{mark}Out of bounds values : 0 OK", f"{mark}Avg bus bandwidth    : {AVERAGE} ", "#", ""]
    )


def read(text):
    (run,) = parser.parse(text, "x.log")
    return run


def figures(run):
    return run.rows, run.hosts, run.problems, run.logged_average


@pytest.fixture
def parse(launch):
    def run(content, flags=""):
        (launch.folder / "a b.log").write_bytes(content if isinstance(content, bytes) else content.encode())
        return launch(f"bench {flags} --parse", "a b.log")

    return run


@pytest.mark.parametrize("stamped", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_its_rows_and_its_own_average(layout, stamped):
    run = read(log(layout, stamped=stamped))
    assert [(row.size, row.out_of_place.busbw, row.in_place.busbw) for row in run.rows] == [
        (size, *pair) for size, pair in zip(SIZES, BUSBW)
    ]
    assert run.rows[2].out_of_place.time_us == pytest.approx(12632.3, abs=1)
    assert (round(run.average, 4), run.logged_average, run.peak) == (AVERAGE, AVERAGE, 171.5)
    assert (run.hosts, run.problems, run.wrong) == ({0: "gpu01", 1: "gpu01"}, [], 0)
    assert run.checked == (LAYOUTS[layout][3] != "N/A")


def test_a_row_may_have_one_group_or_skip_one_or_use_an_exponent():
    first = read(
        "# bytes N type root time algbw busbw res\n 4000 1000 int 0 0.5 8.00 8.00 0e+00\n Avg bus bandwidth : 8"
    )
    assert (first.rows, first.problems) == ([(4000, "int", None, (500, 8, 8, None))], [])
    second = read(f"# size count type {NEW} {NEW}\n8 2 half 1.2e+07 3 4 0 N/A N/A N/A N/A\n# Avg bus bandwidth : 4")
    assert (second.rows, second.problems) == ([(8, "half", (1.2e7, 3, 4, 0), None)], [])


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name.startswith("2")])
def test_an_excerpt_needs_no_header(layout):
    run = read("\n".join(log(layout).splitlines()[8:]))
    assert (run.rows, run.problems) == (read(log(layout)).rows, [])


@pytest.mark.parametrize("host", ["gpu01", "051", "10-0-0-7", "e1", "max-3"])
@pytest.mark.parametrize("layout", ["2.0 all-gather", "2.0 all-reduce", "2.13", "2.13 unchecked"])
@pytest.mark.parametrize(
    "message",
    [
        "{}:70:91 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1] 16 4 float\n",
        "\n{}:70:91 [0] misc/ibvwrap.cc:278 NCCL WARN Call to ibv_reg_mr failed\n",
        "[2025-10-30 12:00:01] {}:70:91 [0] NCCL INFO comm 0x5 rank 0\n",
        "NCCL version 2.27.3+cuda12.9\n{0}:70:91 [0] NCCL INFO a\n{0}:71:92 [1] NCCL INFO b\n",
    ],
)
def test_nccl_may_speak_in_mid_row(layout, host, message):
    assert figures(read(log(layout, host, message.format(host)))) == figures(read(log(layout, host)))


def test_so_may_a_host_that_the_log_names_nowhere_else():
    assert figures(read(log(between="other:1:2 [3] NCCL INFO x\n"))) == figures(read(log()))


@pytest.mark.parametrize(
    "label",
    [
        "[1,0]<stdout>:",
        "[job@1,0]<stdout>: ",
        " 0: ",
        "node0-1  | ",
        "\x1b[36mnode-1 |\x1b[0m ",
        "2025-10-30T12:00:01.5Z ",
    ],
)
def test_labels_of_mpirun_srun_and_compose_are_left_out(label):
    text = log(between="gpu01:1:2 [0] NCCL INFO x\n")
    assert figures(read("".join(label + line for line in text.splitlines(True)))) == figures(read(log()))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gbk"])
def test_a_log_as_windows_saves_it_gives_the_same(parse, encoding):
    saved = parse(f"带宽测试\n{log()}".replace("\n", "\r\n").encode(encoding), "--json")
    assert (saved.code, saved.out) == (0, parse(log(), "--json").out)


def test_the_report_has_each_size_and_the_summary(parse):
    lines = parse(log()).out.splitlines()
    assert lines[0] == "nccl-tests, 2 ranks on 1 host"
    assert " ".join(lines[-2].split()) == "2147483648 float 12632.3 170.00 170.00 0 12521.8 171.50 171.50 0"
    assert lines[-1] == "busbw: peak 171.50 GB/s, average 94.58 GB/s (the log says 94.5833); values correct"
    (run,) = json.loads(parse(log("2.13 unchecked"), "--json").out)["runs"]
    assert (run["avg_busbw"], run["peak_busbw"], run["wrong"], run["ranks"]) == (AVERAGE, 171.5, None, 2)
    assert run["rows"][0]["in_place"] == {"time_us": 82.2, "algbw": 12.75, "busbw": 12.75, "wrong": None}


def test_the_threshold_is_for_the_peak_of_every_run(parse):
    assert parse(log(), "--min-busbw 171.5").code == 0
    slow = log().replace("171.50", "141.50").replace(str(AVERAGE), "89.5833")
    done = parse(log() + slow, "--json --min-busbw 171")
    assert done.code == 1
    assert json.loads(done.out)["problems"] == ["run 2: the peak bus bandwidth, 170 GB/s, is below --min-busbw 171"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (log().replace("171.50      0", "171.50  3e+06"), "wrong values came back (3000000)"),
        (log("2.0 all-reduce").replace(": 0 OK", ": 4 FAILED"), "wrong values came back (4)"),
        (log().replace(f"{AVERAGE} ", f"{AVERAGE} FAILED"), "NCCL_TESTS_MIN_BW"),
        (log().partition("# Out")[0], "the run did not finish"),
        (
            log().partition("  12521.8")[0],
            "the row '2147483648 536870912 float -1 12632.3 170.00 170.00 0' is incomplete",
        ),
        (log().replace(str(AVERAGE), "94,58"), "summary is not a number"),
        (log().replace("101.25", "101,25"), "is incomplete"),
        (log().replace("    33554432 ", "# "), "rows are missing or damaged"),
        ("gpu01: Test NCCL failure common.cu:958 'unhandled system error'\n", "unhandled system error"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_run_fails_with_the_cause(parse, text, problem):
    done = parse(text)
    assert done.code == 1 and problem in done.err and len(done.err.splitlines()) == 1


def test_what_is_no_log_is_refused(parse, launch):
    for content in ("", "hello\n", random.Random(1).getrandbits(8000).to_bytes(1000, "big")):
        done = parse(content)
        assert (done.code, done.out) == (2, "") and "a b.log holds no results" in done.err
    assert "cannot read absent.log" in launch.refusal("bench --parse absent.log")
    assert "--parse needs a value" in launch.refusal("bench --parse", "")


def test_the_limits_are_refused(launch, monkeypatch):
    with open(launch.folder / "huge.log", "wb") as file:
        file.truncate(parser.MAX_LOG_BYTES + 1)
    assert "larger than the limit of 64 MiB" in launch.refusal("bench --parse huge.log")
    monkeypatch.setattr(parser, "MAX_ROWS", 50)
    for line in ("8 2 float\n", "Test NCCL failure\nAvg bus bandwidth : 1\n"):
        with pytest.raises(LaunchError, match="more rows than the limit of 50"):
            parser.parse(line * 51, "x.log")


def test_fuzz_never_crashes_and_never_passes_a_changed_average(capsys):
    rng = random.Random(8)
    pieces = [*"\n\t #-.:e0９²\0", "N/A", "nan", "inf", "1e999", "9" * 5000, "float", "time", "h:1:2 [0] NCCL INFO "]
    for _ in range(1500):
        text = log(rng.choice(list(LAYOUTS)), between=rng.choice(["", "gpu01:1:2 [0] NCCL INFO x\n"]))
        for _ in range(rng.randint(1, 4)):
            at, other = rng.randrange(len(text)), rng.randrange(len(text))
            text = text[:at] + rng.choice([*pieces, "", text[other : other + 60]]) + text[at + rng.choice([0, 1, 9]) :]
        runs = parser.parse(text, "x.log")
        results.report(runs, 1, as_json=False)
        capsys.readouterr()
        code = results.report(runs, None, as_json=True)
        json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
        for run in runs if code == 0 else ():
            assert run.average == pytest.approx(run.logged_average, abs=0.01, rel=1e-4), text


def one_row_log(ranks, busbw):
    lines = [f"#  Rank {rank} Group 0 Pid 7{rank} on gpu01 device {rank} [0x07] H800" for rank in range(ranks)]
    lines += [f"# size count type {NEW}", f"8 2 float 1.5 9 {busbw} 0", f"# Avg bus bandwidth : {busbw}"]
    return "\n".join(lines)


@pytest.mark.parametrize("flags", ["", "--json"])
@pytest.mark.parametrize(("ranks", "busbw", "warns"), [(1, 0, True), (2, 0, False), (1, 9, False)])
def test_the_figures_of_a_lone_rank_come_with_a_warning(parse, flags, ranks, busbw, warns):
    done = parse(one_row_log(ranks, busbw), flags)
    assert (done.code, "one rank exchanges no data" in done.err) == (0, warns)


def test_a_lone_rank_that_misses_the_bandwidth_is_told_so_once(parse):
    done = parse(one_row_log(1, 0), "--min-busbw 1")
    assert (done.code, done.err.count("one rank")) == (1, 1)


def test_ranks_that_did_not_find_each_other_are_not_told_to_add_ranks(capsys):
    (run,) = parser.parse(one_row_log(1, 0), "x.log")
    run.problems.append("counted 1 of the 4 ranks")
    assert results.report([run], None, as_json=False) == 1
    assert "two or more ranks" not in capsys.readouterr().err
