"""The result of a power analysis. Its field names are the keys of the published JSON."""

from dataclasses import dataclass, field
from typing import NamedTuple

import orjson
from pandas import DataFrame


class CurvePoint(NamedTuple):
    annotators: int
    annotators_per_item: int
    trials_per_annotator: int
    hours: float
    power: float  # With several hypotheses, the lowest.
    runs: int
    items: int
    cost: float | None = None  # `hours` times the hourly rate, if there is one.


@dataclass
class PowerAnalysis:
    points: list[CurvePoint]
    needed: CurvePoint | None  # The smallest size, or the cheapest design, that reaches the target.
    planned: CurvePoint | None
    target: float
    summary: str
    assumptions: list[str]
    datasets: list[str] = field(default_factory=list)  # The study's datasets that the points' `items` are about.

    @property
    def curve(self) -> DataFrame:
        return DataFrame(self.points, columns=list(CurvePoint._fields))

    def to_json(self) -> str:
        result = {
            "needed": self.needed._asdict() if self.needed else None,
            "planned": self.planned._asdict() if self.planned else None,
            "target": self.target,
            "summary": self.summary,
            "assumptions": self.assumptions,
            "curve": [point._asdict() for point in self.points],
            "datasets": self.datasets,
        }
        return orjson.dumps(result, option=orjson.OPT_INDENT_2).decode()
