"""How soon a task's first command runs on a 20,000-file repository, against `git worktree add`."""

import json
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from common import BRANT, commit_all, run, seconds

FILES, ROUNDS, TASKS = 20_000, 5, 6


def main(top: Path) -> None:
    repo = top / "repo"
    for number in range(FILES):
        path = repo / f"d{number // 500}/e{number // 25}/f{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"line of file {number}\n" * 100)
    commit_all(repo)
    # Each task changes a file, so the next one finds a used worktree and another commit.
    task = "[[task]]\nname = 't{0}'\nrun = 'date +%s.%N | tee d0/e0/f{0}.txt'\nafter = {1}\n"
    (top / "plan.toml").write_text("".join(task.format(n, [f"t{n - 1}"] if n else []) for n in range(TASKS)))
    env = {"BRANT_HOME": str(top / "state")}

    added, in_plan, from_launch = [], [], []
    for number in range(ROUNDS + 1):
        add = ["git", "worktree", "add", "--quiet", "--detach", str(top / f"worktree{number}")]
        added.append(seconds(partial(run, add, repo)))
        launched = time.time()
        plan = json.loads(run([BRANT, "plan", "../plan.toml", "--json"], repo, env))
        events = json.loads(run([BRANT, "logs", plan["id"], "--json"], repo, env))["events"]
        ended = {event["name"]: event["at_ms"] / 1e3 for event in events if event["event"] == "finished"}
        began = [float(task["summary"]) for task in plan["tasks"]]
        in_plan += [began[n] - ended[f"t{n - 1}"] for n in range(1, TASKS)]
        from_launch += [began[0] - launched] if number else []
    peer = statistics.median(added)
    print(f"git worktree add: {peer * 1e3:.0f} ms; sandbox: {plan['sandbox']}")
    for name, samples in [("a plan's next task", in_plan), ("a new process's first task", from_launch)]:
        own = statistics.median(samples)
        print(f"{name}: {own * 1e3:.0f} ms, {own / peer:.2f} times")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
