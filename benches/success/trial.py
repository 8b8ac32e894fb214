"""Gives one task to brant, and judges what it landed in a fresh clone."""

import json
import os
import subprocess
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import BRANT, commit_all, run

from .suite import Task

CHECK_SECONDS = 300


@dataclass(frozen=True)
class Setup:
    url: str
    turns: int
    #: Each task gets a folder here.
    folder: Path


@dataclass(frozen=True)
class Result:
    name: str
    kind: str
    #: `completed`, or the code of the task's error.
    ending: str
    passes_visible: bool
    passes_hidden: bool
    turns: int
    turns_without_a_call: int
    input_tokens: int
    output_tokens: int
    seconds: float
    #: By tool and error code.
    tool_errors: Counter[str]

    @property
    def is_solved(self) -> bool:
        return self.ending == "completed" and self.passes_visible and self.passes_hidden

    @property
    def is_false_success(self) -> bool:
        return self.ending == "completed" and not self.is_solved


def attempt(task: Task, setup: Setup) -> Result:
    top = setup.folder / task.name
    repo = make_repository(task, top / "repo")
    (top / "plan.toml").write_text(plan_for(task, setup.turns))
    env = {**os.environ, "BRANT_HOME": str(top / "state"), "BRANT_ENGINE__URL": setup.url, "BRANT_SERVER__PORT": "0"}

    def brant(*arguments: str) -> Any:
        done = subprocess.run([BRANT, *arguments, "--json"], cwd=repo, env=env, capture_output=True, check=False)
        answer = json.loads(done.stdout or "{}")
        if answer.keys() <= {"error"}:
            raise SystemExit(f"{task.name}: {done.stderr.decode(errors='replace')}")
        return answer

    began = time.perf_counter()
    plan = brant("plan", str(top / "plan.toml"))
    seconds, outcome = time.perf_counter() - began, plan["tasks"][0]
    if outcome["usage"]["turns"] == 0:
        # That would be counted against the model, and is the machine's fault or the server's.
        raise SystemExit(f"{task.name} never reached the model: {json.dumps(outcome['error'] or plan['error'])}")
    events = brant("logs", outcome["id"])["events"]
    passes_visible, passes_hidden = judge(task, repo, plan["commit"]) if plan["commit"] else (False, False)
    return Result(
        name=task.name,
        kind=task.kind,
        ending=(outcome["error"] or plan["error"] or {"code": plan["status"]})["code"],
        passes_visible=passes_visible,
        passes_hidden=passes_hidden,
        turns=outcome["usage"]["turns"],
        turns_without_a_call=sum(event["event"] == "reply" and not event["calls"] for event in events),
        input_tokens=outcome["usage"]["input_tokens"],
        output_tokens=outcome["usage"]["output_tokens"],
        seconds=seconds,
        tool_errors=tool_errors(events),
    )


def make_repository(task: Task, repo: Path) -> Path:
    task.write_project(repo)
    commit_all(repo, "--force")
    return repo


def plan_for(task: Task, turns: int) -> str:
    def line(key: str, value: object) -> str:
        # TOML reads JSON's strings and lists.
        return f"{key} = {json.dumps(value, ensure_ascii=False)}\n" if value else ""

    keys = line("name", task.name) + line("prompt", task.prompt) + line("scope", task.scope)
    return f"{line('check', task.check)}[[task]]\n{keys}budget = {{ turns = {turns} }}\n"


def tool_errors(events: list[Any]) -> Counter[str]:
    errors: Counter[str] = Counter()
    tool = ""
    for event in events:
        if event["event"] == "tool_started":
            tool = event["tool"]
        elif event["event"] == "tool_finished" and not event["ok"]:
            errors[f"{tool}: {event.get('code', 'unknown')}"] += 1
    return errors


def judge(task: Task, repo: Path, commit: str) -> tuple[bool, bool]:
    """Whether the commit passes the visible check, and the hidden one. Both run outside the sandbox."""
    clone = repo.with_name("clone")
    run(["git", "clone", "--quiet", "--no-checkout", str(repo), str(clone)], repo)
    run(["git", "checkout", "--quiet", commit], clone)

    def exit_code(*command: str) -> int:
        try:
            done = subprocess.run(command, cwd=clone, capture_output=True, timeout=CHECK_SECONDS, check=False)
        except subprocess.TimeoutExpired:
            return -1
        return done.returncode

    passes_visible = task.check is None or exit_code("sh", "-c", task.check) == 0
    is_gone = all(exit_code("git", "grep", "--quiet", "-E", "-e", pattern) == 1 for pattern in task.gone)
    (clone / task.hidden_file).parent.mkdir(exist_ok=True)
    (clone / task.hidden_file).write_text(task.hidden)
    return passes_visible, is_gone and exit_code("sh", "-c", task.hidden_command) == 0
