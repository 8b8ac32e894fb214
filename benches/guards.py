"""Shows which of a repository's latest commits the guards fire on, each replayed as a task on its parent.

Usage: guards.py DIR CHECK [COUNT]

CHECK is the project's test command. It is not run: the guards only read which script it names. Merges are left out.
"""

import json
import sys
import tempfile
from pathlib import Path

from common import BRANT, run

GUARDS = {"tests_removed", "suppression_added", "check_changed", "file_gutted"}


def main(top: Path, repo: Path, check: str, count: int) -> None:
    env = {"BRANT_HOME": str(top / "state"), "BRANT_PROJECT__SHARED": "[]", "BRANT_SERVER__PORT": "0"}
    run(["git", "clone", "--quiet", str(repo), "repo"], top)
    log = run(["git", "log", "--no-merges", "--min-parents=1", f"-{count}", "--format=%H %s"], top / "repo")
    commits, fired = [line.split(" ", 1) for line in log.splitlines()], 0
    for commit, subject in commits:
        replay = f"git read-tree --reset -u {commit}"
        plan = f"check = {json.dumps(f'true || {check}')}\ntask = [{{name = 'replay', run = '{replay}'}}]"
        (top / "plan.toml").write_text(plan)
        outcome = json.loads(run([BRANT, "plan", "../plan.toml", "--base", f"{commit}^", "--json"], top / "repo", env))
        warnings = [notice["message"] for notice in outcome["tasks"][0]["notices"] if notice["code"] in GUARDS]
        if warnings:
            fired += 1
            print(f"{commit[:9]} {subject[:70]}\n    {'; '.join(warnings)}")
    print(f"The guards fired on {fired} of {len(commits)} commits.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), Path(sys.argv[1]).resolve(), sys.argv[2], int(sys.argv[3]) if sys.argv[3:] else 200)
