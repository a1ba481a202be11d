"""A report as one HTML file with everything inside."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
from jinja2 import Environment, FileSystemLoader

Series = Sequence[tuple[float, float | None]]  # None leaves a gap
TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
ACROSS, UP = (72, 545), (290, 15)  # the ends of a plot's axes, in the pixels of plot.svg.j2
LINE_COLOURS = "#1f6fc4", "#e8790c", "#2a9d4a", "#d03434", "#8a5bc2", "#7a5548"


@dataclass(frozen=True)
class Figure:
    source: str  # a data URI
    caption: str
    wide: bool = False


@dataclass
class Section:
    title: str
    text: str = ""
    figures: list[Figure] = field(default_factory=list)
    table: list[list[str]] = field(default_factory=list)  # the first row is the heading


def picture(image: np.ndarray, caption: str, wide: bool = False) -> Figure:
    data = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), (cv2.IMWRITE_JPEG_QUALITY, 88))[1]
    return Figure(f"data:image/jpeg;base64,{base64.b64encode(data).decode()}", caption, wide)


def plot(lines: Mapping[str, Series], x_label: str, y_label: str, caption: str) -> Figure:
    """As SVG. Importing a plotting library would take a third of a short replay's time."""
    series = [np.array(each, float).reshape(-1, 2) for each in lines.values()]
    x_ticks, y_ticks = map(_ticks, np.concatenate(series).T)

    def placed(values: np.ndarray, ticks: np.ndarray, ends: tuple[int, int]) -> list[float]:
        return np.interp(values, ticks[[0, -1]], ends).round(1).tolist()

    paths = []
    for each in series:
        known = np.isfinite(each).all(axis=1)
        joined = np.append(False, known[:-1])[known]
        xs, ys = placed(each[known, 0], x_ticks, ACROSS), placed(each[known, 1], y_ticks, UP)
        paths.append(" ".join(f"{'ML'[bool(j)]}{x},{y}h0" for j, x, y in zip(joined, xs, ys, strict=True)))
    drawing = _render(
        "plot.svg.j2",
        lines=list(zip(lines, paths, cycle(LINE_COLOURS), strict=False)),
        x_ticks=zip(x_ticks, placed(x_ticks, x_ticks, ACROSS), strict=True),
        y_ticks=zip(y_ticks, placed(y_ticks, y_ticks, UP), strict=True),
        labels=(x_label, y_label),
        across=ACROSS,
        up=UP,
    )
    data = base64.b64encode(drawing.encode(errors="backslashreplace")).decode()
    return Figure(f"data:image/svg+xml;base64,{data}", caption)


def _ticks(values: np.ndarray) -> np.ndarray:
    """Round numbers, from below the least finite value to above the largest."""
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    span = max(high - low, 1e-3 * abs(high)) or 1
    steps = 10 ** np.floor(np.log10(span / 6)) * np.array([1, 2, 5, 10])
    step = steps[np.argmax(steps >= span / 6)]
    first = np.floor(low / step)
    return step * np.arange(first, max(np.ceil(high / step), first + 1) + 1)


def number(value: float | None, digits: int = 3) -> str:
    return "–" if value is None or not np.isfinite(value) else f"{value:.{digits}f}"


def millimetres(size: np.ndarray) -> str:
    return " × ".join(f"{1e3 * side:.0f}" for side in size)


def write(path: Path, title: str, lead: str, cards: Mapping[str, str], sections: Sequence[Section]) -> None:
    page = _render("page.html.j2", title=title, lead=lead, cards=cards, sections=sections)
    path.write_text(page, "utf-8", errors="backslashreplace")


def _render(name: str, **values: object) -> str:
    return TEMPLATES.get_template(name).render(**values)
