"""Who runs each problem, and why."""

from dataclasses import dataclass, replace


@dataclass
class Row:
    """One problem on one device. A time is that of one call, and is None if nothing was timed."""

    problem: str
    device: str
    calls: int = 0
    runner: str = "pytorch"  # or "hone"
    hone_us: float | None = None
    pytorch_us: float | None = None
    config: str = ""
    reason: str = ""  # why PyTorch runs it


def _time(microseconds: float | None) -> str:
    return "-" if microseconds is None else f"{microseconds:.1f}"


class Report(list[Row]):
    """A list that prints as a table."""

    def __repr__(self) -> str:
        lines = [("calls", "runs on", "hone us", "PyTorch us", "device", "problem")]
        for row in self:
            problem = f"{row.problem}  ({row.reason})" if row.reason else row.problem
            times = _time(row.hone_us), _time(row.pytorch_us)
            lines.append((str(row.calls), row.runner, *times, row.device, problem))
        return "\n".join("{:>8}  {:7}  {:>9}  {:>10}  {:6}  {}".format(*line) for line in lines)


_rows: dict[tuple[str, ...], Row] = {}


def enter(row: Row) -> Row:
    """The report's row for the same problem and outcome, brought up to date."""
    kept = _rows.setdefault((row.problem, row.device, row.reason), row)
    kept.hone_us, kept.pytorch_us, kept.config = row.hone_us, row.pytorch_us, row.config
    return kept


def report() -> Report:
    """A row for each problem that this process has met, in that order."""
    return Report(replace(row) for row in list(_rows.values()))
