"""Shows that the checks tell a right answer from none. No model takes part."""

from pathlib import Path

from scripted import Engine, Reply, Request, bash

from .suite import Task
from .trial import Setup, attempt, judge, make_repository


def faults(task: Task, folder: Path) -> list[str]:
    passes_visible, passes_hidden = judge(task, make_repository(task, folder / task.name / "base" / "repo"), "HEAD")
    wrong = {
        "the visible check fails on the base": not passes_visible,
        "the hidden check passes on the base": passes_hidden,
        "the right answer is not counted as one": task.answer is not None and not solves(task, task.answer, folder),
    }
    return [fault for fault, is_so in wrong.items() if is_so]


def solves(task: Task, answer: str, folder: Path) -> bool:
    """It goes through brant, so that the task's scope and the guards are tried too."""

    def worker(request: Request) -> Reply:
        return "Done." if request.results() else bash(answer)

    with Engine(worker) as engine:
        return attempt(task, Setup(engine.url, turns=5, folder=folder)).is_solved
