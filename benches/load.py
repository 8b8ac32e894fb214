"""brant under load: many workers, a long history, and a daemon that has seen many tasks."""

import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from common import BRANT, Daemon, mebibytes, project
from scripted import Engine, Reply, Request, bash

WORKERS, LONG_BYTES, ROUNDS, TURNS = 200, 800_000, 5, 80
BARE_POSTS = """
import socket, sys
body = open(sys.argv[2], "rb").read()
request = b"POST /v1/chat/completions HTTP/1.1\\r\\nContent-Length: %d\\r\\n\\r\\n" % len(body) + body
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as server:
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for _ in range(int(sys.argv[3])):
        server.sendall(request)
        server.recv(65536)
"""


def many_workers(top: Path) -> float:
    """brant's own peak in MiB, for a plan whose workers all have a sandbox and a request at the same moment."""
    together = threading.Barrier(WORKERS, timeout=300)

    def script(request: Request) -> Reply:
        if not request.results():
            return bash(f"seq 2000 | tee {request.task()}")
        together.wait()
        return "Done."

    with Engine(script) as engine:
        repo, env = project(top, engine.url)
        (top / "plan.toml").write_text("".join(f"[[task]]\nname = 't{n}'\nprompt = 't{n}'\n" for n in range(WORKERS)))
        env |= {"BRANT_ENGINE__MAX_CONCURRENT": str(WORKERS), "BRANT_ENGINE__CACHE_AWARE": "false"}
        command, peak = [BRANT, "plan", "../plan.toml"], 0.0
        child = subprocess.Popen(command, cwd=repo, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while child.poll() is None:
            peak = max(peak, mebibytes(child.pid, "VmHWM"))
            time.sleep(0.02)
    if child.returncode != 0:
        raise SystemExit(f"the plan of {WORKERS} workers did not complete")
    return peak


def long_history(top: Path) -> tuple[float, float]:
    """What 800 kB of history adds to a turn, and what a bare POST of it takes to arrive, in ms."""

    def median_turn(folder: Path, filler: int) -> float:
        def script(request: Request) -> Reply:
            step = len(request.results())
            if step < filler:
                return bash(f"yes 'let text = \"line {step}\";' | head -c 20000")
            if step == filler:
                (top / "body").write_bytes(request.raw)
            return bash(f"echo {step}") if step < filler + TURNS else "Done."

        with Engine(script) as engine:
            repo, env = project(folder, engine.url)
            subprocess.run(
                [BRANT, "run", "Go"],
                cwd=repo,
                env=env | {"BRANT_BUDGET__TURNS": "999"},
                capture_output=True,
                check=True,
            )
        return statistics.median(list(engine.gaps())[filler:])

    extra, bare = [], []
    for number in range(ROUNDS):
        short = median_turn(top / f"short{number}", 0)
        extra.append(median_turn(top / f"long{number}", 35) - short)
        assert (top / "body").stat().st_size >= LONG_BYTES
        with Engine(lambda _: "Done.") as engine:
            subprocess.run(
                [sys.executable, "-c", BARE_POSTS, str(engine.server_port), top / "body", str(TURNS)], check=True
            )
        bare.append(statistics.median(engine.gaps()))
    return statistics.median(extra) * 1e3, statistics.median(bare) * 1e3


def old_daemon(top: Path) -> tuple[float, float]:
    """The daemon's memory in MiB after 200 tasks, and after 2,000. Each changes a file, four at a time."""
    with Engine(lambda request: "Done." if request.results() else bash(f"seq 2000 | tee {request.task()}")) as engine:
        repo, env = project(top, engine.url)
        with closing(Daemon(repo, env)) as daemon, ThreadPoolExecutor(4) as pool:

            def complete(number: int) -> None:
                started = daemon.ask("/api/work", {"task": {"prompt": f"t{number}"}})
                assert daemon.ask(f"/api/work/{started['id']}/wait")["status"] == "completed"

            def memory_after(tasks: range) -> float:
                list(pool.map(complete, tasks))
                return mebibytes(daemon.process.pid, "VmRSS")

            return memory_after(range(200)), memory_after(range(200, 2000))
