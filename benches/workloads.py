"""What the scheduling benchmark's agents do, and the least time that any schedule needs for it."""

import json
from dataclasses import dataclass
from pathlib import Path

#: Recorded sessions are replayed at a quarter of their tokens. A step of 5 ms then stands for four of 13.8 ms.
TOKEN_SCALE, TIME_SCALE = 4, 11
STEP_SECS, CACHE_TOKENS, MOST_RUNNING, HEAD_TOKENS = 0.005, 65_536, 32, 1500


@dataclass(frozen=True)
class Turn:
    """A reply, the pause for its tools, and their results."""

    written: int
    pause_secs: float
    added: int


@dataclass(frozen=True)
class Gpu:
    """What each adds to a step, in steps. A pair is a prompt's token and one before it."""

    sequence: float
    context_token: float
    prompt_token: float
    prompt_pair: float


Workload = list[list[Turn]]

GPUS = {"consumer": Gpu(0.13, 0, 0.014, 0), "h200": Gpu(0.0061, 1.107e-6 * TOKEN_SCALE, 0.0058, 9.8e-8 * TOKEN_SCALE)}
LENGTHS = {"long": [16] * 12, "short": [4] * 32, "mixed": [3, 4, 16, 5, 3, 10, 4, 18, 6, 3, 12, 4, 16, 5, 3, 8]}
STEADY = {name: [[Turn(112, 0.15, 1400)] * turns for turns in lengths] for name, lengths in LENGTHS.items()}


def recorded(file: Path, first: int, thinking: float) -> Workload:
    """The file is `{"sessions": [[[tokens written, seconds of pause, tokens added], …], …]}`."""

    def turn(written: int, seconds: float, added: int) -> Turn:
        # The recorded count has the call in it, which takes twelve tokens more here.
        return Turn(max(int(written * thinking / TOKEN_SCALE), 31) + 12, seconds / TIME_SCALE, added // TOKEN_SCALE)

    sessions = json.loads(file.read_text())["sessions"][first : first + 32]
    return [[turn(*shape) for shape in session] for session in sessions]


def lower_bound(workload: Workload, gpu: Gpu) -> float:
    """With no miss and no overhead: the longest session alone, or the GPU's work in the fullest batches that fit."""
    longest = own_steps = batches = 0.0
    for turns in workload:
        context, alone = 0, 0.0
        for turn in turns:
            steps = turn.written * gpu.context_token * (HEAD_TOKENS + context)
            steps += turn.added * (gpu.prompt_token + gpu.prompt_pair * (HEAD_TOKENS + context))
            alone += (turn.written + steps) * STEP_SECS + turn.pause_secs
            own_steps += steps + turn.written * gpu.sequence
            batches += turn.written * max(1 / MOST_RUNNING, context / CACHE_TOKENS)
            context += turn.written + turn.added
        longest = max(longest, alone)
    return max(longest, (own_steps + batches * (1 - gpu.sequence)) * STEP_SECS)
