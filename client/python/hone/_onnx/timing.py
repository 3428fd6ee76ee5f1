"""Times sessions of ONNX Runtime side by side: whole runs, and the nodes in which two differ."""

import bisect
import json
import statistics
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from onnxruntime import InferenceSession

from hone._onnx.feeds import Feed

_FEWEST_ROUNDS, _MOST_ROUNDS = 7, 200
# A profile grows with every node that it sees run.
_MOST_PROFILED_ROUNDS = 25

# For each operator with the shapes that it met, how long each such node took, in microseconds.
_Profile = dict[str, list[float]]


def _take_turns(
    sessions: Sequence[InferenceSession], feed: Feed, seconds: float, most_rounds: int
) -> list[list[float]]:
    """Each session's times in microseconds. Two runs before those settle its memory."""
    times: list[list[float]] = [[] for _ in sessions]
    while len(times[0]) < 2 + most_rounds:
        for session, own in zip(sessions, times, strict=True):
            start = time.perf_counter()
            session.run(None, feed)
            own.append((time.perf_counter() - start) * 1e6)
        if len(times[0]) >= 2 + _FEWEST_ROUNDS and sum(times[0][2:]) > seconds * 1e6:
            break
    return [own[2:] for own in times]


def whole_runs(
    before: InferenceSession, after: InferenceSession, feed: Feed, seconds: float
) -> tuple[float, float]:
    """In microseconds. The ratio is the median of each round's, which a change of pace spares."""
    first, second = _take_turns((before, after), feed, seconds, _MOST_ROUNDS)
    middle = statistics.median(first)
    return middle, middle * statistics.median(y / x for x, y in zip(first, second, strict=True))


def _profiles(session: InferenceSession) -> list[_Profile]:
    """One for each run."""
    path = Path(session.end_profiling())
    events = json.loads(path.read_text("utf-8", "replace"), strict=False)
    path.unlink()
    starts = [event["ts"] for event in events if event["name"] == "model_run"]
    runs: list[_Profile] = [defaultdict(list) for _ in starts]
    for event in events:
        about = event.get("args", {})
        # The nodes inside these have events of their own.
        if event["name"].endswith("_kernel_time") and about["op_name"] not in (
            "If",
            "Loop",
            "Scan",
        ):
            kind = f"{about['op_name']} {about['input_type_shape']} {about['output_type_shape']}"
            runs[bisect.bisect(starts, event["ts"]) - 1][kind].append(event["dur"])
    return runs


def _surplus(run: _Profile, other: _Profile) -> float:
    """The time of the nodes that the other run lacks."""
    return sum(
        statistics.fmean(times) * max(0, len(times) - len(other.get(kind, ())))
        for kind, times in run.items()
    )


def replaced_nodes(
    plain: InferenceSession, trial: InferenceSession, feeds: Sequence[Feed], seconds: float
) -> list[tuple[float, float]]:
    """For each feed, the time of the nodes that only `plain` runs, and that only `trial` does.

    So a fusion that the trial costs ONNX Runtime counts against it. Both sessions are profiling,
    which slows them, so the times are given as shares of all of `plain`'s nodes.
    """
    turns = [_take_turns((plain, trial), x, seconds, _MOST_PROFILED_ROUNDS)[0] for x in feeds]
    rounds = zip(_profiles(plain), _profiles(trial), strict=True)
    found = []
    for timed in turns:
        pairs = [next(rounds) for _ in range(2 + len(timed))][2:]
        # The profiler counts whole microseconds.
        times = [[max(_surplus(*each), 1) for each in ((x, {}), (x, y), (y, x))] for x, y in pairs]
        share = statistics.median(rival / whole for whole, rival, _ in times)
        found.append((share, share * statistics.median(own / rival for _, rival, own in times)))
    return found
