"""What the harness itself costs: brant beside whichever of codex, mini, qwen and opencode are on PATH.

usage: harness.py [peers] [workers] [history] [daemon]

It runs in a network namespace of its own, so no agent reaches anything but the scripted engine. The machine should
be idle otherwise. It exits with 1 if a limit is missed.
"""

import fcntl
import os
import socket
import statistics
import struct
import sys
import tempfile
from dataclasses import astuple
from pathlib import Path

import agents
import load
from agents import Figures

ROUNDS = 5
#: A name, the figure, the limit and the aim.
Verdict = tuple[str, float, float, float]


def isolate() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"] and "ISOLATED" not in os.environ:
        rights = [] if os.geteuid() == 0 else ["--map-root-user"]
        os.execvpe("unshare", ["unshare", *rights, "--net", sys.executable, *sys.argv], os.environ | {"ISOLATED": "1"})
    set_flags, up = 0x8914, 0x1
    if "ISOLATED" in os.environ:
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up))


def peers(top: Path) -> list[Verdict]:
    programs = agents.installed()
    rounds = [
        {name: agents.measure(name, program, top / f"{name}{number}") for name, program in programs.items()}
        for number in range(ROUNDS)
    ]
    print("agent      turn ms  start ms   CPU s  peak MiB  request kB")
    medians = {}
    for name in programs:
        medians[name] = Figures(*map(statistics.median, zip(*(astuple(one[name]) for one in rounds), strict=True)))
        print("{:8} {:9.1f} {:9.0f} {:7.2f} {:9.0f} {:11.1f}".format(name, *astuple(medians[name])), flush=True)
    own = medians.pop("brant")
    size: Verdict = ("first request, kB", own.request_kb, 8, 6)
    if not medians:
        print("No peer is on PATH, so there is nothing to compare with.")
        return [size]
    best = Figures(*map(min, zip(*map(astuple, medians.values()), strict=True)))
    return [
        ("time per shell turn, of the best peer's", own.turn_ms / best.turn_ms, 1 / 4, 1 / 10),
        ("time to the first request, of the best peer's", own.start_ms / best.start_ms, 1 / 3, 1 / 6),
        ("CPU for 30 turns, of the best peer's", own.cpu_s / best.cpu_s, 1 / 10, 1 / 20),
        ("peak memory, of the best peer's", own.peak_mib / best.peak_mib, 1 / 4, 1 / 8),
        size,
    ]


def workers(top: Path) -> list[Verdict]:
    return [("200 workers at once, MiB", load.many_workers(top), 300, 150)]


def history(top: Path) -> list[Verdict]:
    own, bare, back_to_back = load.long_history(top)
    print(f"800 kB of history add {own:.2f} ms; for bare POSTs {bare:.2f} ms, or back to back {back_to_back:.2f} ms")
    return [("extra time per turn at 200K tokens, of a bare POST's", own / bare, 3, 1.5)]


def daemon(top: Path) -> list[Verdict]:
    young, old = load.old_daemon(top)
    return [(f"the daemon's {old:.1f} MiB after 2,000 tasks, of {young:.1f} MiB after 200", old / young, 1.2, 1.05)]


def main() -> int:
    parts = {part.__name__: part for part in (peers, workers, history, daemon)}
    if not set(sys.argv[1:]) <= parts.keys():
        raise SystemExit(__doc__)
    isolate()
    missed = False
    for name in sys.argv[1:] or parts:
        # Codex won't set its sandbox up under /tmp.
        with tempfile.TemporaryDirectory(dir="/var/tmp") as top:
            for what, figure, limit, aim in parts[name](Path(top)):
                verdict = "MISSED" if figure > limit else "holds" if figure > aim else "meets the aim"
                print(f"{what}: {figure:.3g} (limit {limit:.3g}, aim {aim:.3g}): {verdict}", flush=True)
                missed |= figure > limit
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
