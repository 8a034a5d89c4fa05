"""Runs a workflow as GitHub would: conditions, matrices, outputs and `run` steps. Three actions are played here."""

import fnmatch
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

import yaml

ROOT = Path(__file__).parent.parent.parent
_EXPRESSION = re.compile(r"\$\{\{((?:'[^']*'|[^'])*?)\}\}")
_TOKEN = re.compile(r"'(?:[^']|'')*'|[A-Za-z_][\w.*-]*\(?|&&|\|\||!=|!")
_OPERATORS = {"&&": " and ", "||": " or ", "!": " not ", "!=": "!="}


def read_workflow(path):
    workflow = yaml.safe_load(Path(path).read_text())
    workflow["on"] = workflow.pop(True)  # YAML 1.1 reads `on` as a boolean
    return workflow


def evaluate(expression, contexts):
    def look_up(path, value=contexts):
        name, _, rest = path.partition(".")
        if name == "*":
            return [look_up(rest, item) for item in value.values()]
        value = value.get(name, "") if value != "" else ""
        return look_up(rest, value) if rest else value

    def as_python(found):
        token = found[0]
        if token[0] == "'":
            return repr(token[1:-1].replace("''", "'"))
        return _OPERATORS.get(token) or (token if token[-1] == "(" else f"look_up({token!r})")

    functions = {"fromJSON": json.loads, "join": lambda items, between: between.join(items), "look_up": look_up}
    return eval(f"({_TOKEN.sub(as_python, expression)})", {"always": lambda: True, "cancelled": bool, **functions})


def expand(value, contexts):
    if not isinstance(value, str):
        return value
    if (found := _EXPRESSION.match(value)) and found[0] == value:
        return evaluate(found[1], contexts)
    return _EXPRESSION.sub(lambda found: str(evaluate(found[1], contexts)), value)


def holds(condition, contexts, *, all_went_well):
    condition = re.sub(r"^\$\{\{|\}\}$", "", condition or "'yes'")
    return (all_went_well or re.search(r"always\(|cancelled\(", condition)) and evaluate(condition, contexts)


def commands(output):
    """The workflow commands that the runner would obey, as (name, properties, message)."""
    found, resume = [], None
    for line in re.split(r"\r\n|\r|\n", output):
        command = re.match(r"\s*::([\w-]+)(?: (.*?))?::(.*)", line) or re.search(r"##\[(\w+)()\](.*)", line)
        if command and resume:
            resume = None if command[1] == resume else resume
        elif command and command[1] == "stop-commands":
            resume = command[3]
        elif command:
            pairs = (pair.split("=", 1) for pair in (command[2] or "").split(",") if pair)
            found.append((command[1], {key: unquote(value) for key, value in pairs}, unquote(command[3])))
    assert resume is None
    return found


@dataclass
class Job:
    key: str
    name: str
    runner: list
    result: str = "success"
    log: str = ""
    outputs: dict = field(default_factory=dict)
    variables: list = field(default_factory=list)  # the values that any of its steps saw


@dataclass
class Run:
    artifacts: Path
    jobs: list = field(default_factory=list)
    summary: str = ""

    def of(self, key):
        return [job for job in self.jobs if job.key == key]

    @property
    def log(self):
        return "".join(job.log for job in self.jobs)

    @property
    def passed(self):
        return all(job.result == "success" for job in self.jobs)


class GitHub:
    """The first job really installs imagegen, if `install`; later ones reuse that, as it takes longer than a build."""

    def __init__(self, repository, folder, *, install=False, secrets=None, before_job=dict):
        self.repository, self.folder, self.secrets, self.before_job = repository, folder, secrets or {}, before_job
        self.installed = None if install else Path(sys.executable).parent

    def run(self, event="push", ref="refs/heads/main", **inputs):
        workflow = read_workflow(self.repository / ".github/workflows/images.yml")
        assert event in workflow["on"]
        run, results = Run(Path(tempfile.mkdtemp(dir=self.folder))), {}
        contexts = {
            "github": {"event_name": event, "ref": ref},
            "secrets": self.secrets,
            "inputs": inputs,
        }
        for key, job in workflow["jobs"].items():
            needs = job.get("needs", [])
            needs = {name: results[name] for name in ([needs] if isinstance(needs, str) else needs)}
            known = {**contexts, "needs": needs}
            results[key] = {"result": "skipped"}
            if not holds(job.get("if"), known, all_went_well=all(n["result"] == "success" for n in needs.values())):
                continue
            entries = expand(job["strategy"]["matrix"]["include"], known) if "strategy" in job else [{}]
            assert 1 <= len(entries) <= 256, "GitHub refuses an empty matrix, and one of over 256 jobs"
            for index, entry in enumerate(entries):
                self._job(run, key, job, workflow, {**known, "matrix": entry, "strategy": {"job-index": index}})
            failed = any(done.result == "failure" for done in run.of(key))
            results[key] = {"result": "failure" if failed else "success", "outputs": run.jobs[-1].outputs}
        return run

    def _job(self, run, key, job, workflow, contexts):
        done = Job(key, expand(job["name"], contexts), expand(job["runs-on"], contexts))
        run.jobs.append(done)
        machine = Path(tempfile.mkdtemp(dir=self.folder))
        for name in ("workspace", "temp"):
            (machine / name).mkdir()
        contexts = {**contexts, "steps": {}, "runner": {"temp": str(machine / "temp"), "environment": "self-hosted"}}
        environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith(("GITHUB_", "RUNNER_"))},
            **self.before_job(),
            "GITHUB_ACTIONS": "true",
            "GITHUB_ACTOR": "someone",
            "GITHUB_EVENT_NAME": contexts["github"]["event_name"],
            "GITHUB_REF": contexts["github"]["ref"],
            "GITHUB_REPOSITORY_OWNER": "Acme",
            "RUNNER_ENVIRONMENT": "self-hosted",
            "RUNNER_TEMP": str(machine / "temp"),
        }
        for step in job["steps"]:
            if not holds(step.get("if"), contexts, all_went_well=done.result == "success"):
                continue
            if "uses" in step:
                given = {name: expand(value, contexts) for name, value in step["with"].items()}
                self._action(step["uses"].partition("@")[0], given, machine / "workspace", run.artifacts)
            elif step["name"] == "Install imagegen" and self.installed:
                environment["PATH"] = f"{self.installed}:{environment['PATH']}"
            else:
                given = {**workflow["env"], **job.get("env", {}), **step.get("env", {})}
                own = {
                    name: json.dumps(v) if (v := expand(value, contexts)) is True else v
                    for name, value in given.items()
                }
                done.variables += own.values()
                files = self._shell(expand(step["run"], contexts), machine, {**environment, **own}, done)
                contexts["steps"][step.get("id")] = {"outputs": _pairs(files["OUTPUT"])}
                environment.update(_pairs(files["ENV"]))
                run.summary += files["STEP_SUMMARY"]
                for folder in files["PATH"].splitlines():
                    self.installed, environment["PATH"] = folder, f"{folder}:{environment['PATH']}"
        done.outputs = {name: expand(value, contexts) for name, value in job.get("outputs", {}).items()}

    def _shell(self, script, machine, environment, job):
        files = {name: machine / name for name in ("OUTPUT", "ENV", "PATH", "STEP_SUMMARY")}
        for path in files.values():
            path.write_text("")
        result = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script],
            cwd=machine / "workspace",
            env={**environment, **{f"GITHUB_{name}": str(path) for name, path in files.items()}},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        job.log += result.stdout
        job.result = "failure" if result.returncode else job.result
        return {name: path.read_text() for name, path in files.items()}

    def _action(self, name, given, workspace, artifacts):
        if name == "actions/checkout":
            ignored = shutil.ignore_patterns(".env", ".imagegen")
            shutil.copytree(self.repository, workspace, dirs_exist_ok=True, ignore=ignored)
        elif name == "actions/download-artifact":
            for found in fnmatch.filter(os.listdir(artifacts), given["pattern"]):
                shutil.copytree(artifacts / found, given["path"], dirs_exist_ok=True)
        else:
            assert name == "actions/upload-artifact"
            path = Path(given["path"])
            for file in path.iterdir() if path.is_dir() else filter(Path.exists, [path]):
                (artifacts / given["name"]).mkdir(exist_ok=True)
                shutil.copy(file, artifacts / given["name"])


def _pairs(text):
    return dict(line.split("=", 1) for line in text.splitlines())
