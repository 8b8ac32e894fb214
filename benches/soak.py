"""Keeps a daemon busy under engine faults, cancels and killed clients, and then looks for what was lost or left.

usage: soak.py [MINUTES]

Everything runs under a hard limit of 1,024 open files. It exits with 1 if anything is wrong.
"""

import fcntl
import json
import random
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from common import BRANT, Daemon, descendants, mebibytes, project, run
from scripted import Engine, Fault, Reply, Request, bash

CLIENTS, PLAN_TASKS, SLOTS = 6, 8, 8
#: On the command line of a process that every task leaves in the background.
MARK = f"soak-{random.getrandbits(40):x}"


class Weather:
    """The engine's faults. Now and then it stands still for long enough to count as hung."""

    def __init__(self) -> None:
        self.faults: Counter[str] = Counter()
        self.frozen_until, self.dice = 0.0, random.Random(1)

    def reply(self, request: Request) -> Reply:
        roll = self.dice.random()
        if roll < 0.001:
            self.faults["hang"] += 1
            self.frozen_until = time.monotonic() + 6
        time.sleep(max(self.frozen_until - time.monotonic(), self.dice.random() / 20))
        if roll < 0.05:
            status = self.dice.choice([429, 500, 503, None])
            self.faults[str(status or "cut stream")] += 1
            return Fault(status)
        done = sum("[ok]" in result for result in request.results())
        steps = [f"(setsid sh -c 'sleep 999; :' {MARK} &)", f"echo work > {request.task()[:40]}", "sleep 0.1"]
        return bash(f"{steps[done]}; echo [ok]") if request.tools() and done < len(steps) else "Done."


class Soak:
    def __init__(self, repo: Path, env: dict[str, str], daemon: Daemon) -> None:
        self.repo, self.env, self.daemon = repo, env, daemon
        self.acts: Counter[str] = Counter()
        self.accepted: set[str] = set()

    def client(self, number: int, until: float) -> None:
        dice, count = random.Random(number), 0
        while time.monotonic() < until:
            count += 1
            name = f"c{number}-{count}"
            tasks = "".join(f"[[task]]\nname = 't{n}'\nprompt = '{name}-{n}'\n" for n in range(PLAN_TASKS))
            act = dice.choice(["task", "task", "plan", "cancel", "cancel a plan", "kill a client", "kill a waiter"])
            self.acts[act] += 1
            if act == "kill a client":
                self.kill(["run", name], dice.random() / 2)
                continue
            work = (
                {"plan": f"check = 'true'\n{tasks}"} if "plan" in act else {"task": {"prompt": name, "check": "true"}}
            )
            started = self.daemon.ask("/api/work", work)["id"]
            self.accepted.add(started)
            if "cancel" in act:
                time.sleep(dice.random())
                self.daemon.ask(f"/api/work/{started}/cancel", {})
            if act == "kill a waiter":
                self.kill(["logs", "--follow", started], dice.random() / 2)
            self.daemon.ask(f"/api/work/{started}/wait")

    def kill(self, arguments: list[str], after: float) -> None:
        quiet = subprocess.DEVNULL
        with subprocess.Popen([BRANT, *arguments], cwd=self.repo, env=self.env, stdout=quiet, stderr=quiet) as client:
            time.sleep(after)
            client.kill()

    def settle(self) -> int:
        """Waits for all work, and returns how many descriptors the daemon then has."""
        for task in self.tasks():
            if task["status"] in ("queued", "running"):
                self.daemon.ask(f"/api/work/{task['plan_id'] or task['id']}/wait")
        time.sleep(8)
        return len(list(Path(f"/proc/{self.daemon.process.pid}/fd").iterdir()))

    def tasks(self) -> list[dict[str, str]]:
        return list(json.loads(run([BRANT, "list", "--json"], self.repo, self.env))["tasks"])

    def faults(self) -> list[str]:
        tasks, state = self.tasks(), Path(self.env["BRANT_HOME"])
        print(f"tasks: {dict(Counter(task['status'] for task in tasks))}")
        refs = run(["git", "for-each-ref", "--format=%(refname)"], self.repo).split()
        run(["git", "fsck", "--no-dangling"], self.repo)
        kept, known = set(refs), {task["plan_id"] or task["id"] for task in tasks}
        worktrees = list(state.glob("repos/*/worktrees/*"))
        print(f"worktrees in the pool: {len(worktrees)}")
        found = {
            "lost": self.accepted - known,
            "neither completed nor cancelled": [t for t in tasks if t["status"] not in ("completed", "cancelled")],
            "completed without their file": [
                t for t in tasks if t["status"] == "completed" and len(t["files_changed"]) != 1
            ],
            "with work on no ref": [t for t in tasks if t["commit"] and f"refs/brant/tasks/{t['id']}" not in kept],
            "processes": descendants(self.daemon.process.pid) + marked_processes(),
            "worktrees still held": [w for w in worktrees if is_locked(w / "lock") or (w / "owner").exists()],
        }
        return [f"{what}: {list(which)[:5]}" for what, which in found.items() if which]


def marked_processes() -> list[int]:
    listed = subprocess.run(["pgrep", "--full", MARK], capture_output=True, text=True, check=False)
    return [int(pid) for pid in listed.stdout.split()]


def is_locked(path: Path) -> bool:
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def main(top: Path, minutes: float) -> int:
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    weather = Weather()
    with Engine(weather.reply) as engine:
        repo, env = project(top, engine.url)
        settings = {"MAX_CONCURRENT": SLOTS, "FIRST_TOKEN_SECS": 3, "STALL_SECS": 3, "RETRIES": 10}
        env |= {f"BRANT_ENGINE__{key}": str(value) for key, value in settings.items()}
        with closing(Daemon(repo, env)) as daemon, ThreadPoolExecutor(CLIENTS) as pool:
            soak = Soak(repo, env, daemon)

            def storm(first_client: int, seconds: float) -> int:
                until = time.monotonic() + seconds
                list(pool.map(lambda number: soak.client(number, until), range(first_client, first_client + CLIENTS)))
                return soak.settle()

            before, early = storm(0, 10), mebibytes(daemon.process.pid, "VmRSS")
            after, late = storm(CLIENTS, minutes * 60), mebibytes(daemon.process.pid, "VmRSS")
            print(f"clients: {dict(soak.acts)}\nengine: {dict(weather.faults)}")
            print(f"after the warm-up and at the end: {before} and {after} descriptors, {early:.0f} and {late:.0f} MiB")
            faults = soak.faults() + ([f"{after - before} more descriptors"] if after > before else [])

            # A lease that leaked would leave fewer than all of the engine's slots.
            engine.script = all_at_once(SLOTS)
            ids = [daemon.ask("/api/work", {"task": {"prompt": "last"}})["id"] for _ in range(SLOTS)]
            if any(daemon.ask(f"/api/work/{one}/wait")["status"] != "completed" for one in ids):
                faults.append("an engine lease")
    print("\n".join(faults) or "Nothing was lost or left.")
    return int(bool(faults))


def all_at_once(requests: int) -> Callable[[Request], Reply]:
    together = threading.Barrier(requests, timeout=2.5)

    def script(request: Request) -> Reply:
        try:
            together.wait()
        except threading.BrokenBarrierError:
            return Fault(400)
        return "Done."

    return script


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(temporary), float(sys.argv[1]) if sys.argv[1:] else 20))
