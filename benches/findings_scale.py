"""A sweep of 100,000 findings in 5,000 files against one a tenth the size. A command mends each file, so no model is used."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from common import BRANT, commit_all, project

FINDINGS_EACH = 20
PLAN = """[[task]]
name = "mend"
for_each = { command = "grep -rn old src" }
run = "sed -i s/old/new/ {item}"
"""


def measure(top: Path, files: int) -> tuple[float, float]:
    """Seconds, and the peak memory in MiB."""
    repo, env = project(top, "http://127.0.0.1:9/v1")
    for number in range(files):
        path = repo / f"src/{number // 100}/{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("old\n" * FINDINGS_EACH)
    commit_all(repo)
    (top / "plan.toml").write_text(PLAN)
    began, quiet = time.perf_counter(), subprocess.DEVNULL
    process = subprocess.Popen([BRANT, "plan", "../plan.toml"], cwd=repo, env=env, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"The plan of {files} files did not complete.")
    return time.perf_counter() - began, usage.ru_maxrss / 1024


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        (small_time, small_peak), (time_taken, peak) = (measure(Path(temporary) / str(n), n) for n in (500, 5000))
    print(f"{time_taken:.0f} s against {small_time:.0f} s, {time_taken / small_time:.1f} times")
    print(f"{peak:.0f} MiB against {small_peak:.0f} MiB")
