"""Many agents on one engine: brant's admission against fixed caps and against admitting all.

A real model is told to run each turn's command. For a server with a scripted GPU, the same steps are written to
PLAYS/NAME.json, and the prompt names [play:NAME].
"""

import argparse
import json
import random
import tempfile
import time
import uuid
from pathlib import Path
from typing import Any

from common import BRANT, commit_all, project, run
from workloads import GPUS, STEADY, Turn, Workload, lower_bound, recorded

WORDS = ["the", "code", "file", "test", "line", "value", "name", "type", "call", "list", "map", "key", "data", "item"]
#: What a call takes beside the thinking.
CALL_TOKENS = 42


def words(count: int) -> str:
    return " ".join(random.choices(WORDS, k=max(count, 1)))


def reply(turn: Turn, file: str, is_telling: bool) -> str:
    pause = f"{turn.pause_secs:.1f}" if is_telling else f"$(<{file}.pause)"
    call = {"name": "bash", "arguments": {"command": f"sleep {pause}; cat {file}"}}
    return f"<think>\n{words(turn.written - CALL_TOKENS)}\n</think>\n\n<tool_call>\n{json.dumps(call)}\n</tool_call>"


def prepare(repo: Path, plays: Path, workload: Workload, is_telling: bool) -> None:
    random.seed(0)
    plays.mkdir(parents=True, exist_ok=True)
    tasks = []
    for agent, turns in enumerate(workload):
        for number, turn in enumerate(turns):
            (repo / f"p{agent}-{number}").write_text(words(turn.added))
            (repo / f"p{agent}-{number}.pause").write_text(f"{turn.pause_secs:.2f}")
        replies = [reply(turn, f"p{agent}-{number}", is_telling) for number, turn in enumerate(turns)]
        (plays / f"agent-{agent}.json").write_text(json.dumps([*replies, f"<think>\n{words(20)}\n</think>\n\nDone."]))
        prompt = f"Run `cat p{agent}-N` for N from 0 to below {len(turns)}, one in each reply. [play:agent-{agent}]"
        tasks.append(f"[[task]]\nname = 't{agent}'\nread_only = true\nprompt = '{prompt}'\n")
    (repo.parent / "plan.toml").write_text("".join(tasks))
    commit_all(repo)


def busy_seconds(events: list[dict[str, Any]]) -> float:
    """The time for which some request was in flight."""
    replies = [event for event in events if event["event"] == "reply"]
    flights = [
        (it["at_ms"] - it["timing"]["first_token_ms"] - it["timing"]["decode_ms"], it["at_ms"]) for it in replies
    ]
    busy = covered = 0
    for start, end in sorted(flights):
        busy += max(0, end - max(start, covered))
        covered = max(covered, end)
    return busy / 1000


def measure(repo: Path, env: dict[str, str], policy: str) -> str:
    env = env | {
        # A fresh salt hides earlier runs' cache from this one.
        "BRANT_ENGINE__EXTRA": f"{{ cache_salt = '{uuid.uuid4().hex}' }}",
        # The commands stand for waiting, so they shouldn't queue for cores.
        "BRANT_SANDBOX__MAX_COMMANDS": "64",
        # The workloads fit the window, and a scripted server can't write a summary.
        "BRANT_ENGINE__CONTEXT_TOKENS": "48000",
    }
    if policy != "auto":
        env |= {"BRANT_ENGINE__CACHE_AWARE": "false", "BRANT_BUDGET__WORKERS": "256" if policy == "all" else policy}
    began = time.perf_counter()
    plan = json.loads(run([BRANT, "plan", "../plan.toml", "--json"], repo, env))
    elapsed = time.perf_counter() - began
    read = sum(task["usage"]["input_tokens"] - task["usage"]["cached_tokens"] for task in plan["tasks"])
    busy = busy_seconds(json.loads(run([BRANT, "logs", plan["id"], "--json"], repo, env))["events"])
    return f"{elapsed:5.1f} s, idle {1 - busy / elapsed:.0%}, {read / 1e6:.2f}M tokens read"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("plays", type=Path)
    parser.add_argument("workload", help=f"{', '.join(STEADY)}, or a file of recorded sessions")
    parser.add_argument("policies", nargs="+", help="auto, all, or a number of agents at once")
    parser.add_argument("--gpu", choices=GPUS, help="the server's scripted step times, for a lower bound")
    parser.add_argument("--first", type=int, default=0, help="the first of the 32 recorded sessions to replay")
    parser.add_argument("--thinking", type=float, default=1, help="multiplies the tokens that they wrote")
    parser.add_argument("--telling", action="store_true", help="the same command always takes the same time")
    given = parser.parse_args()
    workload = STEADY.get(given.workload) or recorded(Path(given.workload), given.first, given.thinking)
    if given.gpu:
        print(f"at least {lower_bound(workload, GPUS[given.gpu]):.0f} s", flush=True)
    with tempfile.TemporaryDirectory() as temporary:
        repo, env = project(Path(temporary), given.url)
        prepare(repo, given.plays, workload, given.telling)
        for policy in given.policies:
            print(f"{policy:>4}: {measure(repo, env, policy)}", flush=True)


if __name__ == "__main__":
    main()
