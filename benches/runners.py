"""One plan on one runner and on three, each with a scripted engine that writes one reply at a time.

It needs nats-server, and also prints what crossed NATS for each model call.
"""

import json
import os
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from common import BRANT, project
from scripted import Engine, Reply, Request, bash

TASKS, CALLS, REPLY_SECS = 36, 4, 0.5


@contextmanager
def server(command: list[str], env: dict[str, str], cwd: Path, ready: str) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, env=env, cwd=cwd, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr and any(ready in line for line in process.stderr), f"{command[0]} did not start"
        threading.Thread(target=process.stderr.read, daemon=True).start()
        try:
            yield process
        finally:
            process.terminate()
            process.wait()


def slow_engine() -> Engine:
    gpu = threading.Lock()

    def script(request: Request) -> Reply:
        with gpu:
            time.sleep(REPLY_SECS)
        step = len(request.results())
        return bash(f"seq {step} 500 | tee -a {request.task()}") if step < CALLS - 1 else "Done."

    return Engine(script)


def free_port() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


def cpu_seconds(pid: int) -> float:
    """With that of the children that it has waited for."""
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:15])) / 100


def measure(top: Path, runners: int) -> float:
    with ExitStack() as stack:
        engines, port, monitor = [stack.enter_context(slow_engine()) for _ in range(runners)], free_port(), free_port()
        repo, env = project(top, engines[0].url)
        env |= {"BRANT_NATS__URL": f"nats://127.0.0.1:{port}", "PATH": env["PATH"] + ":/usr/sbin"}
        flags = ["-js", "-a", "127.0.0.1", "-p", port, "-m", monitor, "-sd", str(top / "nats")]
        nats = stack.enter_context(server(["nats-server", *flags], env, top, "Server is ready"))
        for number, engine in enumerate(engines):
            own = {
                "BRANT_HOME": str(top / str(number)),
                "BRANT_ENGINE__URL": engine.url,
                "BRANT_ENGINE__MAX_CONCURRENT": "1",
            }
            stack.enter_context(server([BRANT, "runner"], env | own, top / "home", "joined"))
        tasks = "".join(f"[[task]]\nname = 't{n}'\nprompt = 't{n}'\n" for n in range(TASKS))
        (top / "plan.toml").write_text(f"check = 'true'\n{tasks}")
        began, spent = time.perf_counter(), os.times()
        subprocess.run([BRANT, "plan", "../plan.toml"], cwd=repo, env=env, capture_output=True, check=True)
        elapsed, calls, now = time.perf_counter() - began, TASKS * CALLS, os.times()
        coordinator = now.children_user + now.children_system - spent.children_user - spent.children_system
        traffic = json.load(build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{monitor}/varz"))
        print(
            f"{runners} runners: {elapsed:.1f} s. For each model call: {traffic['in_msgs'] / calls:.0f} messages and "
            f"{traffic['in_bytes'] / calls / 1e3:.1f} kB into NATS, {cpu_seconds(nats.pid) / calls * 1e3:.1f} ms of its CPU, "
            f"and {coordinator / calls * 1e3:.1f} ms of the coordinator's.",
            flush=True,
        )
        return elapsed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        one, three = (measure(Path(temporary) / str(runners), runners) for runners in (1, 3))
        print(f"Three are {one / three:.2f} times as fast as one.")
