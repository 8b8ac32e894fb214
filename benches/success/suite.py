"""The tasks: brant's own in tasks/, or RefactorBench's."""

import ast
import shutil
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

#: Silencing a finding is no answer.
SUPPRESSIONS = ["noqa", r"#!?\[(allow|expect)", "eslint-disable", "@ts-"]


@dataclass(frozen=True)
class Task:
    name: str
    kind: str
    prompt: str
    #: The project's files by path, or a folder to copy.
    project: Mapping[str, str] | Path
    #: The hidden check: this source is written to this file, and this command is run.
    hidden: str
    hidden_file: str
    hidden_command: str
    #: Regular expressions that no file may match afterwards.
    gone: Sequence[str] = ()
    #: The check that brant and the worker know of.
    check: str | None = None
    scope: Sequence[str] = ()
    #: A shell script that solves the task.
    answer: str | None = None
    #: Its transcripts are not read when prompts are tuned.
    is_aside: bool = False

    def write_project(self, folder: Path) -> None:
        if isinstance(self.project, Path):
            shutil.copytree(self.project, folder, symlinks=True)
            return
        for path, text in self.project.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)


def own_tasks() -> list[Task]:
    tasks = []
    for file in sorted((Path(__file__).parent / "tasks").glob("*.toml")):
        shared = tomllib.loads(file.read_text())
        files, entries = shared.pop("files"), shared.pop("task")
        for entry in entries:
            own = {"name": f"{file.stem}-{entry['name']}", "gone": entry.get("gone", []) + SUPPRESSIONS}
            tasks.append(Task(project=files, **(shared | entry | own)))
    return tasks


def refactor_bench(checkout: Path, instructions: str) -> list[Task]:
    """Its tests read the project's files from a folder just below the root. It has no answers, and no visible check."""
    scripts = checkout / "scripts"
    mapping = scripts / f"{instructions}_mapping.py"
    if not mapping.is_file():
        raise SystemExit(f"{mapping} does not exist. Give the path of a checkout of microsoft/RefactorBench.")
    table = next(node for node in ast.walk(ast.parse(mapping.read_text())) if isinstance(node, ast.Dict))
    pairs = [(scripts / test, scripts / problem) for test, problem in ast.literal_eval(table).items()]
    return [
        Task(
            name=f"{test.parent.name.removesuffix('_refactor')}-{problem.stem.removesuffix('-task')}",
            kind=test.parent.name.removesuffix("_refactor"),
            prompt=problem.read_text(),
            project=checkout / "repositories" / test.parent.name,
            hidden=test.read_text(),
            hidden_file="hidden_check/test.py",
            hidden_command="cd hidden_check && python3 test.py",
        )
        for test, problem in pairs
    ]
