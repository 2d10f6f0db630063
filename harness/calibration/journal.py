"""A calibration's progress in SQLite. A batch's rows and the pooled sums are committed in one transaction."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import fields, replace
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..judging.fit_statistics import FitStatistics, GroupName, pool_statistics
from ..judging.groups import Group, ScoreSummary
from ..judging.probes import Kind, Probe
from ..judging.series import Sums
from ..results.results import ModelAudit
from .results import CalibrationPlan, DatasetResult

JOURNAL_FILE = "journal.sqlite"
_SCHEMA = """
pragma journal_mode = wal; pragma synchronous = normal;
create table if not exists dataset (number integer primary key, row text not null);
create table if not exists state (name text primary key, value not null);
"""


class Journal:
    """A row for each completed data set, their `pooled` statistics, and a key-value store."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.pooled = _deserialise_statistics(serialised) if (serialised := self.get_value("pooled")) else None

    def get_value(self, name: str) -> Any:
        record = self._database.execute("select value from state where name = ?", [name]).fetchone()
        return record and record[0]

    def set_value(self, name: str, value: str | bytes) -> None:
        with self._database:
            self._database.execute("replace into state values (?, ?)", [name, value])

    @property
    def plan(self) -> CalibrationPlan | None:
        return CalibrationPlan.model_validate_json(text) if (text := self.get_value("plan")) else None

    @property
    def audit(self) -> ModelAudit:
        return ModelAudit.model_validate_json(self.get_value("audit") or "{}")

    def iter_rows(self) -> Iterator[DatasetResult]:
        records = self._database.execute("select row from dataset order by number")
        return (DatasetResult.model_validate_json(text) for (text,) in records)

    def add_batch(self, rows: Sequence[DatasetResult], statistics: FitStatistics | None) -> None:
        """Insert `rows` and pool their `statistics`. The primary key rejects a data set that is already counted."""
        pooled = pool_statistics(self.pooled, statistics) if self.pooled and statistics else self.pooled or statistics
        with self._database:
            self._database.executemany(
                "insert into dataset values (?, ?)", [(row.index, row.model_dump_json()) for row in rows]
            )
            if pooled:
                self._database.execute("replace into state values ('pooled', ?)", [_serialise_statistics(pooled)])
        self.pooled = pooled


@contextmanager
def open_journal(directory: Path | None) -> Iterator[Journal]:
    """Open or create the journal in `directory`, or in memory if that is None."""
    if directory:
        directory.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(directory / JOURNAL_FILE if directory else ":memory:")) as database:
            database.executescript(_SCHEMA)
            yield Journal(database)
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"the journal in {directory} is damaged, or another calibration is using it: {error}"
        ) from None


def _serialise_statistics(statistics: FitStatistics) -> bytes:
    groups, buffer = statistics.groups, BytesIO()
    labels = {name: [group.probes, group.scores] for name, group in groups.items()}
    metadata = json.dumps({"dependence": statistics.dependence, "fits": statistics.fits, "groups": labels})
    arrays: dict[str, Any] = {
        f"{name} {key}": value
        for name in groups
        for key, value in (*vars(groups[name].sums).items(), ("errors", groups[name].errors))
    }
    np.savez(buffer, about=metadata, **arrays)
    return buffer.getvalue()


def _deserialise_statistics(serialised: bytes) -> FitStatistics:
    arrays = {name: array[()] for name, array in np.load(BytesIO(serialised)).items()}
    metadata = json.loads(arrays.pop("about"))
    if isinstance(metadata, list):
        return _convert_format_1(Sums(**arrays), *metadata)
    groups = {
        name: Group(
            tuple(Probe(Kind(kind), *subjects) for kind, *subjects in probes),
            Sums(*(arrays[f"{name} {field.name}"] for field in fields(Sums))),
            arrays[f"{name} errors"],
            {score: ScoreSummary(*values) for score, values in scores.items()},
        )
        for name, (probes, scores) in metadata["groups"].items()
    }
    return FitStatistics(metadata["dependence"], groups, fits=metadata["fits"])


def _convert_format_1(
    sums: Sums, dependence: Any, fits: int, labels: list[list[str]], ranges: dict[str, Any]
) -> FitStatistics:
    """Split the single group of format 1, where a kind had the prefix "marginal " and a pair was "A and B"."""

    def build_group(marginal: bool) -> Group:
        rows = [index for index, (kind, _) in enumerate(labels) if kind.startswith("marginal ") == marginal]
        probes = []
        for kind, subject in (labels[index] for index in rows):
            subjects = subject.rsplit(" and ", 1) if kind in ("correlation", "coupling") else [subject]
            probes.append(Probe(Kind(kind.removeprefix("marginal ")), *subjects))
        group_sums = replace(
            sums, mean=sums.mean[rows], mean_square=sums.mean_square[rows], covariance=sums.covariance[rows]
        )
        scores = {} if marginal else {name: ScoreSummary(*bounds) for name, bounds in ranges.items()}
        return Group(tuple(probes), group_sums, np.zeros(len(rows)), scores)

    groups: dict[GroupName, Group] = {"joint": build_group(marginal=False), "marginal": build_group(marginal=True)}
    return FitStatistics(dependence, {name: group for name, group in groups.items() if group.probes}, fits=fits)
