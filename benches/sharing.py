"""A plan of 30 workers on a project with a node_modules of 100,000 files, under Landlock and under namespaces.

Each worker loads a package and writes a file, and the check loads a package. The model is scripted.
"""

import json
import tempfile
from functools import partial
from pathlib import Path

from common import BRANT, commit_all, project, run, seconds
from scripted import Engine, Reply, Request, bash

WORKERS, PACKAGES, FILES_EACH = 30, 1000, 100
LOAD = "node -e 'require(\"p7\")'"


def worker(request: Request) -> Reply:
    return "Done." if request.results() else bash(f"{LOAD} && touch {request.task()}")


def main(top: Path, url: str) -> None:
    repo, env = project(top, url)
    (repo / ".gitignore").write_text("node_modules\n")
    commit_all(repo)
    for package in range(PACKAGES):
        folder = repo / f"node_modules/p{package}"
        folder.mkdir(parents=True)
        for name in ["index", *range(FILES_EACH - 1)]:
            (folder / f"{name}.js").write_text(f"exports.name = '{name}';\n" * 50)
    tasks = "".join(f"[[task]]\nname = 't{number}'\nprompt = 't{number}'\n" for number in range(WORKERS))
    (top / "plan.toml").write_text(f"check = {json.dumps(LOAD)}\n{tasks}")

    for state in ["the first time, with the snapshot", "again"]:
        times = {}
        for level in ["namespaces", "landlock"]:
            own = {**env, "BRANT_HOME": str(top / level), "BRANT_SANDBOX__MODE": level}
            times[level] = seconds(partial(run, [BRANT, "plan", "../plan.toml"], repo, own))
        shown = ", ".join(f"{level} {time:.1f} s" for level, time in times.items())
        print(f"{state}: {shown}, {times['landlock'] / times['namespaces']:.2f} times")


if __name__ == "__main__":
    engine = Engine(worker)
    with tempfile.TemporaryDirectory() as temporary:
        try:
            main(Path(temporary), engine.url)
        finally:
            engine.server_close()
