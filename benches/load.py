"""brant under load: many workers, a long history, and a daemon that has seen many tasks."""

import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from common import BRANT, Daemon, mebibytes, project, run
from scripted import Engine, Reply, Request, bash

WORKERS, LONG_BYTES, ROUNDS, TURNS = 200, 800_000, 9, 80
BARE_CLIENT = """
import os, socket, sys
port, file, turns, between = sys.argv[1:]
body = open(file, "rb").read()
request = b"POST /v1/chat/completions HTTP/1.1\\r\\nContent-Length: %d\\r\\n\\r\\n" % len(body) + body
with socket.create_connection(("127.0.0.1", int(port))) as server:
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for _ in range(int(turns)):
        server.sendall(request)
        server.recv(65536)
        if between:
            os.waitpid(os.posix_spawn("/bin/bash", ["bash", "-c", between], {}), 0)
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


def long_history(top: Path) -> list[float]:
    """What 800 kB of history adds to a turn, in ms: for brant, for a bare client that sends the same bodies and runs a
    shell between them, and for one that only sends them."""

    def brant_turn(folder: Path, filler: int) -> float:
        def script(request: Request) -> Reply:
            step = len(request.results())
            if step < filler:
                return bash(f"yes 'let text = \"line {step}\";' | head -c 20000")
            if step == filler:
                (folder / "body").write_bytes(request.raw)
            return bash(f"echo {step}") if step < filler + TURNS else "Done."

        with Engine(script) as engine:
            repo, env = project(folder, engine.url)
            run([BRANT, "run", "Go"], repo, env | {"BRANT_BUDGET__TURNS": "999"})
        return statistics.median(list(engine.gaps())[filler:])

    def bare_turn(folder: Path, between: str) -> float:
        with Engine(lambda request: str(len(request.results()))) as engine:
            run([sys.executable, "-c", BARE_CLIENT, str(engine.server_port), "body", str(TURNS), between], folder)
        return statistics.median(engine.gaps())

    def turns(folder: Path, filler: int) -> list[float]:
        return [brant_turn(folder, filler), bare_turn(folder, ":"), bare_turn(folder, "")]

    rounds = [zip(turns(top / f"long{n}", 35), turns(top / f"short{n}", 0), strict=True) for n in range(ROUNDS)]
    assert (top / "long0/body").stat().st_size >= LONG_BYTES
    extras = [[(long - short) * 1e3 for long, short in pairs] for pairs in rounds]
    return [statistics.median(column) for column in zip(*extras, strict=True)]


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
