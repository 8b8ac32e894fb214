"""Measures how many small refactoring tasks a model solves in brant, each judged by a check that it can't see.

Your brant settings and BRANT_ variables apply, apart from the engine's URL. The checks run the model's code outside the
sandbox. The tasks need python3, cargo, node and tsc on PATH.
"""

import argparse
import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

from success import proof, report
from success.suite import Task, own_tasks, refactor_bench
from success.trial import Setup, attempt


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("--url", help="the engine, such as http://127.0.0.1:8000/v1")
    mode.add_argument("--prove", action="store_true", help="try the checks on the base and on the right answers")
    parser.add_argument("--refactor-bench", type=Path, metavar="DIR", help="take the tasks from this checkout")
    parser.add_argument("--instructions", choices=["lazy", "base", "descriptive"], default="base", help="its wording")
    parser.add_argument("--only", action="append", metavar="GLOB", help="tasks by name, such as 'rust-*'")
    parser.add_argument("--aside", action="store_true", help="only the six tasks that prompts are not tuned on")
    parser.add_argument("--turns", type=int, default=40, help="each task's budget (default: %(default)s)")
    parser.add_argument("--jobs", type=int, default=4, help="tasks at once (default: %(default)s)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder for the journals and results.json")
    given = parser.parse_args()
    if min(given.turns, given.jobs) < 1 or given.url == "":
        parser.error("--turns and --jobs must be at least 1, and --url can't be empty")
    if given.keep and given.keep.exists():
        parser.error(f"{given.keep} exists already; name a new folder")
    return given


def chosen_tasks(given: argparse.Namespace) -> list[Task]:
    tasks = refactor_bench(given.refactor_bench, given.instructions) if given.refactor_bench else own_tasks()
    named = [task for task in tasks if any(fnmatch(task.name, glob) for glob in given.only or ["*"])]
    chosen = [task for task in named if task.is_aside or not given.aside]
    if not chosen:
        raise SystemExit(f"No task was chosen. The tasks are: {', '.join(task.name for task in tasks)}")
    return chosen


def measure(tasks: list[Task], setup: Setup, pool: ThreadPoolExecutor) -> list[str]:
    results = []
    for result in pool.map(lambda task: attempt(task, setup), tasks):
        print(report.row(result), flush=True)
        results.append(result)
        (setup.folder / "results.json").write_text(json.dumps([vars(result) for result in results], indent=2))
    print(f"\n{report.totals(results)}")
    return report.broken_promises(results, setup)


def prove(tasks: list[Task], folder: Path, pool: ThreadPoolExecutor) -> list[str]:
    found = list(pool.map(lambda task: [f"{task.name}: {fault}" for fault in proof.faults(task, folder)], tasks))
    answers = sum(task.answer is not None for task in tasks)
    print(f"{found.count([])} of {len(tasks)} tasks are sound. {answers} have a right answer to try.")
    return [fault for faults in found for fault in faults]


def main() -> None:
    given = arguments()
    tasks = chosen_tasks(given)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(given.jobs) as pool:
        folder = (given.keep or Path(scratch)).resolve()
        if given.prove:
            faults = prove(tasks, folder, pool)
        else:
            faults = measure(tasks, Setup(given.url, given.turns, folder), pool)
    if faults:
        raise SystemExit("\n".join(faults))


if __name__ == "__main__":
    main()
