"""The time of `brant patch` at 10 MB against that at 1 MB. Linear is 10."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from common import BRANT, medians, run

MB = 1_000_000


def block(search: str, replace: str) -> str:
    return f"*** Update File: f\n<<<<<<< SEARCH\n{search}\n=======\n{replace}\n>>>>>>> REPLACE\n"


def numbered(size: int) -> list[str]:
    return [f"    value_{line:012} = {line % 7}\n" for line in range(size // 27)]


def hunks(size: int, shift: int) -> str:
    lines = numbered(size)
    hunk = "@@ -{0},2 +{0},2 @@\n {1}-{2}+changed\n"
    return "--- a/f\n+++ b/f\n" + "".join(
        hunk.format(at + 1 + shift * (at % 7), lines[at], lines[at + 1]) for at in range(0, len(lines) - 1, 100)
    )


# The file, the patch and the exit code, for a size.
CASES: dict[str, Callable[[int], tuple[str, str, int]]] = {
    "a hunk every 100 lines": lambda size: ("".join(numbered(size)), hunks(size, 0), 0),
    "the same with wrong line numbers": lambda size: ("".join(numbered(size)), hunks(size, 5), 0),
    "one tolerant match": lambda size: ("".join(numbered(size)), block("\tvalue_000000000007 = 0", "\tx"), 0),
    "one long line": lambda size: ("ab" * (size // 2) + "end", block("bend", "x"), 0),
    "one long line, a miss": lambda size: ("a" * size, block("a" * (size // 10) + "b", "x"), 1),
    "identical lines": lambda size: ("same\n" * (size // 5) + "end\n", block("same\n" * (size // 50) + "end", "x"), 0),
    "identical lines, ambiguous": lambda size: (
        "same\n" * (size // 5),
        block("  same\n" * (size // 70) + "same", "x"),
        1,
    ),
    "identical lines, a miss": lambda size: ("same\n" * (size // 5), block("same\n" * (size // 50) + "other", "x"), 1),
}


def main(top: Path) -> None:
    for name, case in CASES.items():
        actions = []
        for size in (MB, 10 * MB):
            text, patch, code = case(size)
            folder = Path(tempfile.mkdtemp(dir=top))
            (folder / "f").write_text(text)
            (folder / "p").write_text(patch)
            actions.append(partial(run, [BRANT, "patch", "p", "--dry-run"], folder, code=code))
        small, large = medians(actions, rounds=3)
        print(f"{name}: {small * 1e3:.0f} ms, {large * 1e3:.0f} ms, {large / small:.1f} times")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
