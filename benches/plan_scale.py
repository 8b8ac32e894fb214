"""The time and memory of a plan of 2,000 `run` tasks against one of 200. Linear is 10."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from common import BRANT, commit_all


def measure(top: Path, tasks: int) -> tuple[float, float]:
    """Seconds, and the peak memory in MiB."""
    repo = top / f"repo{tasks}"
    repo.mkdir()
    commit_all(repo)
    task = "[[task]]\nname = 't{0}'\nrun = 'mkdir -p d{1}; echo {0} > d{1}/f{0}'\n"
    (top / "plan.toml").write_text("check = 'true'\n" + "".join(task.format(n, n // 50) for n in range(tasks)))
    began, env = time.perf_counter(), {**os.environ, "BRANT_HOME": str(top / f"state{tasks}")}
    with (top / "outcome").open("w") as outcome:
        command = [BRANT, "plan", "../plan.toml", "--json"]
        child = subprocess.Popen(command, cwd=repo, env=env, stdout=outcome, stderr=subprocess.DEVNULL)
        usage = os.wait4(child.pid, 0)[2]
    elapsed, plan = time.perf_counter() - began, json.loads((top / "outcome").read_text())
    if plan.get("status") != "completed":
        raise SystemExit(f"{tasks} tasks: {plan['error']}")
    print(f"{tasks} tasks: {elapsed:.1f} s, {usage.ru_maxrss / 1024:.0f} MiB", flush=True)
    return elapsed, usage.ru_maxrss / 1024


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        small, large = (measure(Path(temporary), tasks) for tasks in (200, 2000))
        print(f"{large[0] / small[0]:.1f} times the time, {large[1] / small[1]:.1f} times the memory")
