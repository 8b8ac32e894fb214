"""How long 40 tasks take to land, in runs of their check, with four checks at once.

The check sleeps, so that the figure counts checks and not cores. Work that is wrong is mended when it is sent back.
"""

import tempfile
from pathlib import Path

from common import BRANT, project, run, seconds
from scripted import Engine, Reply, Request, bash

TASKS, CHECK_SECS = 40, 3
CHECKS = {
    "every file": "! git grep -n wrong",
    "the first file": "! git grep -n wrong | head -1 | grep .",
    "no file": "! git grep -q wrong",
}


def measure(top: Path, check: str, wrong: range) -> str:
    def script(request: Request) -> Reply:
        if request.body["messages"][-1]["role"] == "tool":
            return "Done."
        task = request.task()
        content = "wrong" if int(task) in wrong and not request.results() else "right"
        return bash(f"echo {content} > f{task}.txt")

    with Engine(script) as engine:
        repo, env = project(top, engine.url)
        tasks = "".join(f"[[task]]\nname = 't{task}'\nprompt = '{task}'\n" for task in range(TASKS))
        (top / "plan.toml").write_text(f"check = 'sleep {CHECK_SECS}; {check}'\n{tasks}")
        elapsed = seconds(
            lambda: run([BRANT, "plan", "../plan.toml"], repo, env | {"BRANT_SANDBOX__MAX_COMMANDS": "4"})
        )
    checks = len(list((top / "state/logs").glob("*/check-*.log"))) - len(wrong)
    return f"{elapsed / CHECK_SECS:.1f} times one check, {checks} checks"


if __name__ == "__main__":
    plans = [(range(0), "no file"), (range(13, 14), "no file")] + [(range(1, TASKS, 2), named) for named in CHECKS]
    for wrong, named in plans:
        with tempfile.TemporaryDirectory() as temporary:
            print(f"{len(wrong)} wrong, and a failure names {named}: {measure(Path(temporary), CHECKS[named], wrong)}")
