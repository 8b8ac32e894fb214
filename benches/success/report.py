"""Prints results."""

from collections import Counter
from collections.abc import Sequence

from .trial import Result, Setup


def row(result: Result) -> str:
    verdict = "solved" if result.is_solved else "FALSE SUCCESS" if result.is_false_success else result.ending
    tokens = f"{result.input_tokens:>8} in {result.output_tokens:>6} out"
    return f"{result.name:<44} {verdict:<17} {result.turns:>3} turns {tokens} {result.seconds:>6.0f} s"


def totals(results: Sequence[Result]) -> str:
    def solved(some: Sequence[Result]) -> str:
        return f"{sum(result.is_solved for result in some)} of {len(some)}"

    def listed(counts: Counter[str]) -> str:
        return ", ".join(f"{name} ({count})" for name, count in counts.most_common()) or "none"

    by_kind = {result.kind: [other for other in results if other.kind == result.kind] for result in results}
    lines = {
        "solved": solved(results),
        "by kind": ", ".join(f"{kind} {solved(some)}" for kind, some in by_kind.items()),
        "false successes": sum(result.is_false_success for result in results),
        "failures": listed(Counter(result.ending for result in results if result.ending != "completed")),
        "turns": sum(result.turns for result in results),
        "without a call": sum(result.turns_without_a_call for result in results),
        "tokens in": sum(result.input_tokens for result in results),
        "tokens out": sum(result.output_tokens for result in results),
        "tool errors": listed(sum((result.tool_errors for result in results), Counter())),
    }
    return "\n".join(f"{name:<16} {value}" for name, value in lines.items())


def broken_promises(results: Sequence[Result], setup: Setup) -> list[str]:
    """What would be brant's fault, whatever the model did."""
    unchecked = [result for result in results if result.ending == "completed" and not result.passes_visible]
    # A worker whose turns are used up gets one more, without tools, to say what is left.
    overdue = [result for result in results if result.turns > setup.turns + 1]
    return [f"{result.name} completed, and its visible check fails" for result in unchecked] + [
        f"{result.name} ran past its budget" for result in overdue
    ]
