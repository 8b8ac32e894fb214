"""What the benchmarks share. Each compares things within one run, and prints ratios."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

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


def commit_all(repo: Path) -> None:
    run(["git", "init", "--quiet"], repo)
    run(["git", "add", "--all"], repo)
    identity = ["-c", "user.name=bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0"]
    run(["git", *identity, "commit", "--quiet", "--allow-empty", "-m", "Start"], repo)
