"""What the benchmarks share. Each compares things within one run, and prints ratios."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

BRANT = os.environ.get("BRANT", str(Path(__file__).parent.parent / "target/release/brant"))


def run(command: Sequence[str], cwd: Path, env: Mapping[str, str] | None = None, code: int = 0) -> str:
    done = subprocess.run(command, cwd=cwd, env={**os.environ, **(env or {})}, capture_output=True, check=False)
    if done.returncode != code:
        raise SystemExit(
            f"{command[:3]} exited with {done.returncode}:\n{done.stderr.decode(errors='replace')[-2000:]}"
        )
    return done.stdout.decode(errors="replace")


def seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def medians(actions: Sequence[Callable[[], object]], rounds: int = 5) -> list[float]:
    """The actions take turns, so that a busy moment hits them alike."""
    samples = [[seconds(action) for action in actions] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def commit_all(repo: Path, *add_flags: str) -> None:
    run(["git", "init", "--quiet"], repo)
    run(["git", "add", "--all", *add_flags], repo)
    identity = ["-c", "user.name=bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0"]
    run(["git", *identity, "commit", "--quiet", "--allow-empty", "-m", "Start"], repo)


def project(top: Path, url: str) -> tuple[Path, dict[str, str]]:
    """A small repository, and an environment that has nothing of the user's."""
    repo, home = top / "repo", top / "home"
    for folder in (repo, home):
        folder.mkdir(parents=True)
    (repo / "README").write_text("A project.\n")
    commit_all(repo)
    own = {"BRANT_HOME": str(top / "state"), "BRANT_ENGINE__URL": url, "BRANT_SERVER__PORT": "0"}
    return repo, {"PATH": os.environ["PATH"], "HOME": str(home), "SHELL": "/bin/bash", **own}


def descendants(pid: int) -> list[int]:
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            found += [int(child) for child in listing.read_text().split()]
    return found + [grandchild for child in found for grandchild in descendants(child)]


def mebibytes(pid: int, field: str, file: str = "status") -> float:
    """Such as VmRSS, or its peak VmHWM. A process that has ended has none."""
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/{file}").read_text().splitlines():
            if line.startswith(field):
                return int(line.split()[1]) / 1024
    return 0


class Daemon:
    def __init__(self, repo: Path, env: Mapping[str, str]) -> None:
        command = [BRANT, "serve"]
        self.process = subprocess.Popen(command, cwd=repo, env=env, stderr=subprocess.PIPE, text=True)
        assert self.process.stderr and self.process.stderr.readline().startswith("Listening")
        folder = Path(env["BRANT_HOME"]) / "daemon"
        self.port, self.token = json.loads((folder / "info.json").read_text())["port"], (folder / "token").read_text()

    def ask(self, path: str, body: object = None) -> Any:
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=300)) as connection:
            method, text = ("GET", None) if body is None else ("POST", json.dumps(body))
            connection.request(method, path, text, {"Authorization": f"Bearer {self.token}"})
            return json.load(connection.getresponse())

    def close(self) -> None:
        self.process.terminate()
        self.process.communicate()
