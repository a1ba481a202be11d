"""A report as one HTML file with everything inside."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from jinja2 import Environment

Series = Sequence[tuple[float, float | None]]  # None leaves a gap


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
    from matplotlib.figure import Figure as Canvas

    canvas = Canvas(figsize=(5.6, 3.4), dpi=130, layout="constrained")
    axes = canvas.subplots()
    drawn = [
        axes.plot(*np.array(series, float).reshape(-1, 2).T, ".-", linewidth=0.8, markersize=3)[0]
        for series in lines.values()
    ]
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    for text in axes.legend(drawn, list(lines), frameon=False).get_texts() if len(lines) > 1 else ():
        text.set_parse_math(False)  # a dollar sign in a user's name is no formula
    data = io.BytesIO()
    canvas.savefig(data, format="png")
    return Figure(f"data:image/png;base64,{base64.b64encode(data.getvalue()).decode()}", caption)


def number(value: float | None, digits: int = 3) -> str:
    return "–" if value is None or not np.isfinite(value) else f"{value:.{digits}f}"


def millimetres(size: np.ndarray) -> str:
    return " × ".join(f"{1e3 * side:.0f}" for side in size)


def write(path: Path, title: str, lead: str, cards: Mapping[str, str], sections: Sequence[Section]) -> None:
    template = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(
        (Path(__file__).parent / "page.html.j2").read_text("utf-8")
    )
    path.write_text(
        template.render(title=title, lead=lead, cards=cards, sections=sections),
        "utf-8",
        errors="backslashreplace",
    )
