"""Tunes a model for hone's provider, and measures which of its pieces the provider should take.

The provider itself says what its problems are, so the two cannot disagree.
"""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import hone
from hone._onnx import configs, timing
from hone._onnx.feeds import Feed
from hone._onnx.rows import one_line, summary
from hone._records import Entry

RUNTIME = f"ONNX Runtime {onnxruntime.__version__}"

# As a share of an output's size. hone rounds A with a scale for each row, and ONNX with one for all
# of it, which alone moves the output of an 8-bit MiniLM by a fifth. Unrelated outputs differ by 1.
_MOST_DIFFERENCE, _MOST_QUANTIZED_DIFFERENCE = 1e-3, 0.5
_PATTERN_SECONDS, _MODEL_SECONDS = 0.3, 1.5
_NOISE = 1.01

Show = Callable[[str, float], None]


class WrongOutput(Exception):
    """hone's outputs are not ONNX Runtime's."""


@dataclass
class Row:
    """One problem in one run. Its times are for all of its calls, as shares of `before_us`."""

    pattern: str
    problem: str
    entry: Entry
    nodes: list[str] = field(default_factory=list)  # one for each call
    config: str = ""
    own: float = 0
    rival: float = 0
    is_taken: bool = False


@dataclass
class Run:
    """The model at one size."""

    dims: dict[str, int]
    feed: Feed
    rows: list[Row] = field(default_factory=list)
    before_us: float = 1
    after_us: float = 1
    difference: float | None = None  # None if no output is the same from one run to the next

    @property
    def sizes(self) -> str:
        return " ".join(f"{name}={size}" for name, size in self.dims.items())


def _difference(expected: Any, found: Any) -> float:
    if not isinstance(expected, np.ndarray) or expected.dtype == object:
        return 0
    if expected.shape != found.shape:
        return np.inf
    is_finite = np.isfinite(expected)
    x, y = (np.where(is_finite, each, 0).astype(float) for each in (expected, found))
    return float(np.nan_to_num(np.linalg.norm(x - y) / (np.linalg.norm(x) or 1), nan=np.inf))


class Tuning:
    def __init__(self, model: Path, runs: list[Run], threads: int | None, show: Show) -> None:
        self.runs, self.nodes_taken = runs, 0
        self._model, self._threads, self._show = model, threads, show

    def run(self, effort: str) -> None:
        with hone.local(threads=self._threads, cuda=False) as self._engine:
            with tempfile.TemporaryDirectory(prefix="hone-onnx-") as folder:
                self._folder = Path(folder)
                self._tune(effort)
                patterns = list(dict.fromkeys(row.pattern for row in self._rows()))
                self._choose_configs(patterns)
                self._check_outputs(self._trial(patterns))
                for done, pattern in enumerate(patterns):
                    self._show("timing nodes", done / len(patterns))
                    self._time(pattern)
                self._settle()

    def _rows(self, pattern: str | None = None) -> Iterator[Row]:
        return (row for run in self.runs for row in run.rows if pattern in (None, row.pattern))

    def _session(self, *, plain: bool = False, profiled: str = "", **settings: Any) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._threads or 0
        options.log_severity_level = 4
        # Or else one session's idle threads would hold up the other's.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.enable_profiling = bool(profiled)
        options.profile_file_prefix = str(self._folder / profiled)
        if plain:
            return onnxruntime.InferenceSession(self._model, options, ["CPUExecutionProvider"])
        return hone.ort.session(self._model, options, **settings)

    def _trial(self, patterns: list[str], profiled: str = "") -> Any:
        """A session that takes these patterns, whatever the cache says of them."""
        rows = (row for row in self._rows() if row.pattern in patterns)
        path = self._folder / "trial"
        path.write_text("".join(f"{x.pattern}\t{x.problem}\t{x.config}\n" for x in rows), "utf-8")
        return self._session(trial=path, profiled=profiled)

    def _traced(self) -> list[list[str]]:
        """The lines of the provider's trace since the last call."""
        path = self._folder / "trace"
        lines = path.read_bytes().decode(errors="replace").split("\n")[:-1]
        path.write_bytes(b"")
        return [line.split("\t") for line in lines]

    def _tune(self, effort: str) -> None:
        survey, calls = self._session(trial="all", trace=self._folder / "trace"), []
        for run in self.runs:
            survey.run(None, run.feed)
            calls.append([line[1:4] for line in self._traced() if line[0] == "call"])
        del survey
        problems = dict.fromkeys(problem for lines in calls for _, _, problem in lines)
        entries: dict[str, Entry] = {}

        def show(fraction: float) -> None:
            self._show("tuning", (len(entries) + fraction) / len(problems))

        for problem in problems:
            entries[problem] = configs.tune(self._engine, problem, effort, show)
        for run, lines in zip(self.runs, calls, strict=True):
            # Problems that differ only in a scale have one entry.
            rows: dict[tuple[str, str], Row] = {}
            for pattern, node, problem in lines:
                entry = entries[problem]
                rows.setdefault((pattern, entry.id), Row(pattern, problem, entry)).nodes.append(
                    node
                )
            run.rows = list(rows.values())

    def _choose_configs(self, patterns: list[str]) -> None:
        earlier = self._engine._native.use("pieces", RUNTIME)
        for pattern in patterns:
            entries = {row.problem: row.entry for row in self._rows(pattern)}
            others = {x: config for of, x, config in earlier if of == pattern and x not in entries}
            chosen = configs.configs_for(self._engine, entries, others)
            for row in self._rows(pattern):
                row.config = chosen[row.problem]

    def _check_outputs(self, own: Any) -> None:
        plain = self._session(plain=True)
        is_quantized = any("--b-bits" in row.problem for row in self._rows())
        for run in self.runs:
            outputs = (session.run(None, run.feed) for session in (plain, plain, own))
            differences = {
                output.name: _difference(expected, found)
                for output, expected, again, found in zip(own.get_outputs(), *outputs, strict=True)
                if _difference(expected, again) == 0
            }
            run.difference = max(differences.values(), default=None)
            for name, difference in differences.items():
                if difference > (_MOST_QUANTIZED_DIFFERENCE if is_quantized else _MOST_DIFFERENCE):
                    raise WrongOutput(
                        f"the output {name} differs from ONNX Runtime's by {difference:.2g} of its "
                        "size, so nothing is recorded. Use it without hone"
                    )

    def _time(self, pattern: str) -> None:
        runs = [run for run in self.runs if any(row.pattern == pattern for row in run.rows)]
        sessions = self._session(plain=True, profiled="plain"), self._trial([pattern], "trial")
        times = timing.replaced_nodes(*sessions, [run.feed for run in runs], _PATTERN_SECONDS)
        for run, shares in zip(runs, times, strict=True):
            rows = [row for row in run.rows if row.pattern == pattern]
            weights = [(row.entry.kernel_us or 1) * len(row.nodes) for row in rows]
            for row, weight in zip(rows, weights, strict=True):
                row.rival, row.own = (share * weight / sum(weights) for share in shares)

    def _record(self) -> None:
        rows = [
            (
                *(row.problem, row.config, row.pattern, one_line(f"{self._model} {run.sizes}")),
                *(summary(dict.fromkeys(row.nodes)), len(row.nodes)),
                *(row.own * run.before_us, row.rival * run.before_us, run.before_us, run.after_us),
            )
            for run in self.runs
            for row in run.rows
        ]
        self._engine._native.use("record_pieces", RUNTIME, rows)

    def _time_model(self) -> None:
        """As the cache now has it."""
        self._session(trace=self._folder / "trace")
        pieces = [line for line in self._traced() if line[0] == "piece"]
        self.nodes_taken = sum(int(line[3]) for line in pieces)
        for row in self._rows():
            row.is_taken = any(line[1] == row.pattern for line in pieces)
        sessions = self._session(plain=True), self._session()
        for done, run in enumerate(self.runs):
            self._show("timing the model", done / len(self.runs))
            run.before_us, run.after_us = timing.whole_runs(*sessions, run.feed, _MODEL_SECONDS)
            if run.after_us > _NOISE * run.before_us:
                longer = 3 * _MODEL_SECONDS
                run.before_us, run.after_us = timing.whole_runs(*sessions, run.feed, longer)

    def _settle(self) -> None:
        """While the whole model is slower, the pattern that gained least is charged with that."""
        while True:
            self._record()
            self._time_model()
            slower = [run for run in self.runs if run.after_us > _NOISE * run.before_us]
            taken = [row for run in slower for row in run.rows if row.is_taken]
            if not taken:
                return self._record()
            weakest = min(taken, key=lambda row: row.rival / row.own)
            loss = max(run.after_us / run.before_us for run in slower)
            # Several runs may have its problem, and the cache counts only one of them.
            for row in self._rows(weakest.pattern):
                if row.entry.id == weakest.entry.id:
                    row.own = max(row.own, row.rival * max(loss, 1.05))
