"""Whether real projects' own checks work in the sandbox, with no setting written by hand.

Usage: projects.py LIST.toml [NAME...]

Run it in the shell in which the projects' tests pass. The list has a table for each project, which is built already:

    [[project]]
    name = "owner/repository"
    version = "1.0"
    toolchain = "uv"
    dir = "/path/to/checkout"
    check = "uv run pytest"      # as its README has it
    source = "src/a/core.py"     # a line of garbage at its end must fail the check
    env = {}                     # what activating its environment adds

At each sandbox level, `brant init` runs first, with that check. Then a plan whose task
adds a text file must complete, and a task that breaks the source must fail its check. No model is used.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path
from typing import Any

from common import BRANT

LEVELS = ["namespaces", "landlock"]
# Nothing listens here, and no request is sent: `run` tasks need no model.
ENGINE = "http://127.0.0.1:9/v1"


class Trial:
    def __init__(self, project: dict[str, Any], level: str, top: Path) -> None:
        self.project, self.top = project, top
        self.env = {
            **os.environ,
            **project.get("env", {}),
            "BRANT_HOME": str(top / "state"),
            "BRANT_SANDBOX__MODE": level,
            "BRANT_SERVER__PORT": "0",
            "BRANT_ENGINE__URL": ENGINE,
            "BRANT_ENGINE__SEARCH_PORTS": "[]",
            "BRANT_PROJECT__CHECK": project["check"],
        }

    def brant(self, *arguments: str) -> dict[str, Any]:
        command = [BRANT, *arguments, "--json"]
        done = subprocess.run(command, cwd=self.project["dir"], env=self.env, capture_output=True, check=False)
        result: dict[str, Any] = json.loads(done.stdout)
        return result

    def task(self, command: str) -> dict[str, Any]:
        plan = self.top / "plan.toml"
        plan.write_text(f"[[task]]\nname = 'change'\nrun = {json.dumps(command)}\n")
        outcome = self.brant("plan", str(plan))
        if outcome.get("branch"):
            subprocess.run(["git", "branch", "--quiet", "-D", outcome["branch"]], cwd=self.project["dir"], check=True)
        return outcome

    def verdict(self) -> str:
        trial = self.brant("init")["trial"]
        trivial = self.task("echo A note. > NOTE.txt")
        if trivial["status"] != "completed":
            print(json.dumps([trial, trivial["error"], trivial["check"]], indent=1), file=sys.stderr)
            lacks = ", ".join(trial["missing"]) if trial and trial["missing"] else "it names no cause"
            return f"no; `doctor`: {lacks}"
        broken = self.task(f"echo ')( not code' >> {shlex.quote(self.project['source'])}")
        if (broken["tasks"][0]["error"] or {}).get("code") != "check_failed":
            return "**passes a broken source**"
        return "yes"


def try_project(project: dict[str, Any], level: str) -> str:
    settings = Path(project["dir"]) / ".brant.toml"
    if settings.exists():
        raise SystemExit(f"{settings} exists, and the benchmark must start without settings.")
    began = time.perf_counter()
    with tempfile.TemporaryDirectory(dir=Path.home()) as top:
        try:
            verdict = Trial(project, level, Path(top)).verdict()
        finally:
            settings.unlink(missing_ok=True)
            subprocess.run(["chmod", "-R", "u+rwx", top], check=True)
    print(f"{project['name']}, {level}: {verdict} ({time.perf_counter() - began:.0f} s)", file=sys.stderr)
    return verdict


def main() -> None:
    projects = tomllib.loads(Path(sys.argv[1]).read_text())["project"]
    chosen = [
        project for project in projects if not sys.argv[2:] or any(name in project["name"] for name in sys.argv[2:])
    ]
    print("| toolchain | project | check | `namespaces` | `landlock` |\n| --- | --- | --- | --- | --- |")
    for project in chosen:
        cells = [project["toolchain"], f"{project['name']} {project['version']}", f"`{project['check']}`"]
        print(f"| {' | '.join(cells + [try_project(project, level) for level in LEVELS])} |", flush=True)


if __name__ == "__main__":
    main()
