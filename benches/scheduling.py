"""Many agents on one engine: brant's admission against fixed caps and against admitting all.

usage: scheduling.py URL PLAYS WORKLOAD POLICY...

WORKLOAD is long, mixed or short. A POLICY is `auto`, `all`, or a number of agents at once.
Each agent reads a new file of 1,400 words in every turn. A real model is told to do so. For a server
with a scripted GPU, the same steps are written to PLAYS/NAME.json, and the prompt names [play:NAME].
"""

import json
import random
import sys
import tempfile
import time
import uuid
from pathlib import Path

from common import BRANT, commit_all, run

TURNS = {"long": [16] * 12, "short": [4] * 32, "mixed": [3, 4, 16, 5, 3, 10, 4, 18, 6, 3, 12, 4, 16, 5, 3, 8]}
WORDS = [
    "the",
    "code",
    "file",
    "test",
    "line",
    "value",
    "name",
    "type",
    "call",
    "list",
    "map",
    "key",
    "data",
    "item",
    "node",
    "path",
]
RESULT_WORDS, THINKING_WORDS = 1400, 70
COMMAND = "sleep 0.15; cat p{}"


def words(seed: int, count: int) -> str:
    return " ".join(random.Random(seed).choices(WORDS, k=count))


def write_play(plays: Path, turns: int) -> None:
    thinking = f"<think>\n{words(0, THINKING_WORDS)}\n</think>\n\n"
    calls = [json.dumps({"name": "bash", "arguments": {"command": COMMAND.format(turn)}}) for turn in range(turns)]
    replies = [f"{thinking}<tool_call>\n{call}\n</tool_call>" for call in calls] + [thinking + "Done."]
    (plays / f"read-{turns}.json").write_text(json.dumps(replies))


def write_plan(path: Path, workload: list[int]) -> None:
    prompt = "Task {0}. Run `{2}` for N from 0 to below {1}, one in each reply. [play:read-{1}]"
    task = "[[task]]\nname = 't{0}'\nread_only = true\nprompt = '" + prompt + "'\n"
    path.write_text("".join(task.format(number, turns, COMMAND.format("N")) for number, turns in enumerate(workload)))


def measure(top: Path, url: str, policy: str) -> str:
    env = {
        "BRANT_HOME": str(top / "state"),
        "BRANT_ENGINE__URL": url,
        # A fresh salt hides earlier runs' cache from this one.
        "BRANT_ENGINE__EXTRA": f"{{ cache_salt = '{uuid.uuid4().hex}' }}",
        # The commands stand for waiting, so they shouldn't queue for cores.
        "BRANT_SANDBOX__MAX_COMMANDS": "64",
        # The workloads fit the window, and a scripted server can't write a summary.
        "BRANT_ENGINE__CONTEXT_TOKENS": "40000",
    }
    if policy != "auto":
        env |= {"BRANT_ENGINE__CACHE_AWARE": "false", "BRANT_BUDGET__WORKERS": "256" if policy == "all" else policy}
    began = time.perf_counter()
    plan = json.loads(run([BRANT, "plan", "../plan.toml", "--json"], top / "repo", env))
    elapsed = time.perf_counter() - began
    calls, read, cached = (
        sum(task["usage"][key] for task in plan["tasks"]) for key in ("turns", "input_tokens", "cached_tokens")
    )
    return f"{elapsed:5.1f} s, {calls} calls, {read - cached:>7} tokens prefilled, {cached / read:.0%} cached"


def main(top: Path, url: str, plays: Path, name: str, policies: list[str]) -> None:
    (top / "repo").mkdir()
    plays.mkdir(parents=True, exist_ok=True)
    for turn in range(max(TURNS[name])):
        (top / f"repo/p{turn}").write_text(words(turn + 1, RESULT_WORDS))
    commit_all(top / "repo")
    for turns in set(TURNS[name]):
        write_play(plays, turns)
    write_plan(top / "plan.toml", TURNS[name])
    for policy in policies:
        print(f"{name} {policy:>4}: {measure(top, url, policy)}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 5 or sys.argv[3] not in TURNS:
        raise SystemExit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), sys.argv[1], Path(sys.argv[2]), sys.argv[3], sys.argv[4:])
