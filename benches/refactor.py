"""Runs a refactor of a real project with scripted workers, who see only their request. One in five slips at first.

Usage: refactor.py DIR --mend COMMAND --verify COMMAND [--kill N] -- ARGUMENTS...

ARGUMENTS are brant's, such as `plan FILE` or `fix COMMAND`. A worker runs the `--mend` command for each finding that
it was last told of, with {path} and {line} replaced. One that slips leaves out its last command. `--kill` kills brant
at that model call, and resumes. `--verify` runs in a fresh clone of the result.
"""

import argparse
import itertools
import json
import os
import re
import shlex
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from common import BRANT, run
from scripted import Engine, Reply, Request, bash

FINDING = re.compile(r"^([\w./@-]+):(\d+): ", re.MULTILINE)
NEW_FILES = re.compile(r"These files are new: (.*)\. Delete")


class Workers:
    def __init__(self, mend: str, kill_at: int | None) -> None:
        self.mend, self.kill_at = mend, kill_at
        self.calls, self.openings = itertools.count(1), itertools.count(1)
        self.slips = 0
        self.is_time_to_kill = threading.Event()

    def reply(self, request: Request) -> Reply:
        if next(self.calls) == self.kill_at:
            self.is_time_to_kill.set()
        messages = request.body["messages"]
        result = "".join(request.results()[-1:])
        if messages[-1]["role"] == "tool" and not result.startswith("This call was"):
            return "Done."
        told = [message["content"] for message in messages if message["role"] == "user"]
        findings = next((found for text in reversed(told) if (found := FINDING.findall(text))), [])
        filled = (self.mend.replace("{path}", shlex.quote(path)).replace("{line}", line) for path, line in findings)
        commands = list(dict.fromkeys(filled))
        if len(messages) == 2 and commands and next(self.openings) % 5 == 2:
            self.slips += 1
            commands.pop()
        # These workers make no files, so a new one is the litter of a killed command.
        commands += [shlex.join(["rm", *paths.split(", ")]) for paths in NEW_FILES.findall(result)]
        return bash("\n".join(commands)) if commands else "Done."


def main(top: Path, given: argparse.Namespace) -> None:
    workers = Workers(given.mend, given.kill)
    engine = Engine(workers.reply)
    env = {**os.environ, "BRANT_HOME": str(top / "state"), "BRANT_ENGINE__URL": engine.url, "BRANT_SERVER__PORT": "0"}

    def start(arguments: list[str]) -> subprocess.Popen[bytes]:
        return subprocess.Popen([BRANT, *arguments, "--json"], cwd=given.dir, env=env, stdout=subprocess.PIPE)

    began, process = time.perf_counter(), start(given.arguments)
    while given.kill and process.poll() is None:
        if workers.is_time_to_kill.wait(0.1):
            process.kill()
            process.wait()
            listing = json.loads(run([BRANT, "list", "--json"], given.dir, env))
            print("killed, and resuming")
            process = start(["resume", listing["plans"][0]["id"]])
            break
    outcome = json.loads(process.communicate()[0])
    engine.server_close()
    if outcome.get("status") != "completed":
        raise SystemExit(json.dumps(outcome["error"], indent=1))
    items = [task for task in outcome["tasks"] if task["usage"]["turns"]]
    idle = [task["name"] for task in items if not task["files_changed"]]
    summaries = " ".join(task["summary"] for task in outcome["tasks"] if task["summary"].startswith("Nothing is left"))
    print(f"{len(items)} workers, of whom {workers.slips} slipped and {len(idle)} changed nothing {idle}. {summaries}")
    print(f"{sum(task['usage']['turns'] for task in items)} model calls, {time.perf_counter() - began:.0f} s")
    run(["git", "clone", "--quiet", "--branch", outcome["branch"], str(given.dir), "clone"], top)
    run(["git", "branch", "--quiet", "-D", outcome["branch"]], given.dir)
    run(["bash", "-c", given.verify], top / "clone")
    print("It passes in a fresh clone.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("dir", type=lambda path: Path(path).resolve())
    parser.add_argument("--mend", required=True)
    parser.add_argument("--verify", required=True)
    parser.add_argument("--kill", type=int)
    parser.add_argument("arguments", nargs="+")
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), parser.parse_args())
