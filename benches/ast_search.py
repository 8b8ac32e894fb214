"""`brant ast search` beside the ast-grep command, which must be on PATH.

usage: ast_search.py TREE    (a folder of Rust sources)
"""

import json
import sys
from functools import partial
from pathlib import Path

from common import BRANT, medians, run

PATTERNS = ["$X.unwrap()", "if let Some($A) = $B { $$$C }", "Arc::new(Mutex::new($A))"]


def main(tree: Path) -> None:
    print(f"{sum(1 for _ in tree.rglob('*.rs'))} files; {run(['ast-grep', '--version'], tree).strip()}")
    for pattern in PATTERNS:
        ours = partial(run, [BRANT, "ast", "search", "--lang", "rust", "--json", pattern], tree)
        theirs = partial(run, ["ast-grep", "run", "--lang", "rust", "--json=compact", "--pattern", pattern], tree)
        found = sorted((match["path"], match["line"], match["end_line"]) for match in json.loads(ours())["matches"])
        ranges = [(match["file"], match["range"]) for match in json.loads(theirs())]
        wanted = sorted((path, lines["start"]["line"] + 1, lines["end"]["line"] + 1) for path, lines in ranges)
        if found != wanted:
            raise SystemExit(f"{pattern}: the matches differ: {sorted(set(found) ^ set(wanted))[:10]}")
        own, peer = medians([ours, theirs], rounds=3)
        print(f"{pattern}: {len(found)} matches, the same; {own:.2f} s against {peer:.2f} s, {own / peer:.2f} times")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
