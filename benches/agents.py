"""Runs one agent through 30 shell calls, and measures it from outside."""

import json
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from common import BRANT, descendants, mebibytes, project
from scripted import MODEL, Call, Engine, Json, Reply, Request, bash

TURNS, TASK = 30, "Do the steps."
Launch = tuple[list[str], dict[str, str]]


def native(program: str, pattern: str) -> str:
    """The binary behind an npm launcher, so that Node's start isn't held against it."""
    modules = next((folder for folder in Path(program).resolve().parents if folder.name == "node_modules"), None)
    found = (path for path in modules.glob(pattern) if path.is_file()) if modules else iter(())
    return str(next(found, program))


def codex(program: str, url: str, home: Path) -> Launch:
    settings = [
        f"model='{MODEL}'",
        "model_provider='own'",
        f"model_providers.own={{name='own',base_url='{url}',wire_api='responses'}}",
        "check_for_update_on_startup=false",
        "analytics.enabled=false",
    ]
    flags = [word for setting in settings for word in ("--config", setting)]
    return [native(program, "@openai/**/codex-linux-*/**/codex"), "exec", *flags, "--sandbox=workspace-write", TASK], {}


def mini(program: str, url: str, home: Path) -> Launch:
    quiet = {"MSWEA_CONFIGURED": "1", "MSWEA_COST_TRACKING": "ignore_errors", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    flags = ["--yolo", "--exit-immediately", "--cost-limit=0", f"--model=openai/{MODEL}", f"--task={TASK}"]
    return [program, *flags], {"OPENAI_API_BASE": url, "OPENAI_API_KEY": "none", **quiet}


def qwen(program: str, url: str, home: Path) -> Launch:
    (home / ".qwen").mkdir()
    (home / ".qwen/settings.json").write_text(json.dumps({"privacy": {"usageStatisticsEnabled": False}}))
    engine = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none", "OPENAI_MODEL": MODEL}
    return [program, "--yolo", "--auth-type=openai", TASK], engine


def opencode(program: str, url: str, home: Path) -> Launch:
    provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": url}, "models": {MODEL: {}}}
    settings = {"provider": {"own": provider}, "model": f"own/{MODEL}", "autoupdate": False, "share": "disabled"}
    env = {"OPENCODE_CONFIG_CONTENT": json.dumps(settings), "OPENCODE_DISABLE_MODELS_FETCH": "1"}
    return [native(program, "opencode-linux-x64/bin/opencode"), "run", TASK], env


def brant(program: str, url: str, home: Path) -> Launch:
    return [program, "run", TASK], {}


LAUNCHERS: dict[str, Callable[[str, str, Path], Launch]] = {
    launch.__name__: launch for launch in (brant, codex, mini, qwen, opencode)
}


def installed() -> dict[str, str]:
    found = {name: BRANT if name == "brant" else shutil.which(name) for name in LAUNCHERS}
    return {name: program for name, program in found.items() if program}


def shell_call(name: str, tools: list[str], command: str) -> Call | None:
    forms: dict[str, Json] = {
        "exec_command": {"cmd": command, "login": False},
        "run_shell_command": {"command": command},
        "bash": {"command": command, **({"description": "A step"} if name == "opencode" else {})},
    }
    return next((Call(tool, arguments) for tool, arguments in forms.items() if tool in tools), None)


def machine_cpu() -> float:
    """Of all but this process. A parent's own account misses what ran in a sandbox that was killed."""
    user, nice, system, _, _, irq, soft_irq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + soft_irq) / os.sysconf("SC_CLK_TCK") - time.process_time()


def peak_of_tree(root: int) -> float:
    """The agent's own peak, and each helper's. A helper counts only its share of libraries that others have mapped."""

    def helper(pid: int) -> float:
        return mebibytes(pid, "VmHWM") - mebibytes(pid, "VmRSS") + mebibytes(pid, "Pss:", "smaps_rollup")

    return mebibytes(root, "VmHWM") + sum(map(helper, descendants(root)))


@dataclass
class Figures:
    turn_ms: float
    start_ms: float
    cpu_s: float
    peak_mib: float
    request_kb: float


def measure(name: str, program: str, top: Path) -> Figures:
    turns: list[Request] = []
    peaks: list[float] = []

    def script(request: Request) -> Reply:
        step = len(request.results())
        call = shell_call(name, request.tools(), f"echo $((7000 + {step}))")
        if call is None:
            return "A title"
        turns.append(request)
        if step < TURNS:
            return call
        peaks.append(peak_of_tree(child.pid))
        return bash("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT") if name == "mini" else "Done."

    with Engine(script) as engine:
        repo, env = project(top, engine.url)
        command, more = LAUNCHERS[name](program, engine.url, top / "home")
        with (top / "log").open("w") as log:
            cpu, began = machine_cpu(), time.perf_counter()
            child = subprocess.Popen(
                command, cwd=repo, env=env | more, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
            child.wait()
            cpu = machine_cpu() - cpu
    results = turns[TURNS].results() if len(turns) > TURNS else []
    if sum(str(7000 + step) in result for step, result in enumerate(results)) < TURNS:
        raise SystemExit(f"{name} did not run its commands:\n{(top / 'log').read_text()[-2000:]}")
    answered = dict(engine.times)
    gaps = [later.arrived - answered[earlier.arrived] for earlier, later in pairwise(turns[: TURNS + 1])]
    return Figures(
        statistics.median(gaps) * 1e3, (turns[0].arrived - began) * 1e3, cpu, peaks[0], len(turns[0].raw) / 1e3
    )
