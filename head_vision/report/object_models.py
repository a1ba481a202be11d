"""A map of objects as files, and as a part of a report."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np

from active_seg import ObjectMap
from active_seg.objects.mapped_object import MappedObject
from head_vision import files
from head_vision.report import page

FOLDER = "objects"
CARD = 320, 240


def write(out: Path, mapped: ObjectMap) -> None:
    """Into out/objects, in place of an earlier map's."""
    remove(out)
    (folder := out / FOLDER).mkdir(exist_ok=True)
    mapped.save(folder / "map.npz")
    for each in mapped.objects:
        each.mesh.export(folder / f"{each.id}_mesh.ply")
        files.write_cloud(folder / f"{each.id}_points.ply", each.points, each.colours)
    files.write_json(
        folder / "objects.json", {"frame": mapped.frame, "objects": list(map(_described, mapped.objects))}
    )


def remove(out: Path) -> None:
    """Whatever else a user keeps in the folder stays."""
    for pattern in ("map.npz", "objects.json", "[0-9]*_mesh.ply", "[0-9]*_points.ply"):
        for path in (out / FOLDER).glob(pattern):
            path.unlink()
    with suppress(OSError):
        (out / FOLDER).rmdir()


def _described(each: MappedObject) -> dict:
    plain = ("id", "confidence", "first_seen", "last_seen", "centroid", "rests_on")
    return {name: getattr(each, name) for name in plain} | {
        "box": asdict(each.box),
        "shape": asdict(each.shape) | {"dimensions": each.shape.dimensions},
        "grasp_axes": list(map(asdict, each.grasp_axes)),
        "plane": each.plane and asdict(each.plane),
    }


def table(objects: Sequence[MappedObject]) -> list[list[str]]:
    rows = [["object", "shape", "box, mm", "rests on", "grasp widths, mm", "confidence"]]
    for each in objects:
        carrier = {None: "unknown", 0: "the plane"}.get(each.rests_on, f"object {each.rests_on}")
        widths = ", ".join(dict.fromkeys(f"{1e3 * axis.width:.0f}" for axis in each.grasp_axes))
        rows.append(
            [
                str(each.id),
                each.shape.kind,
                page.millimetres(each.box.size),
                carrier,
                widths or "none",
                page.number(each.confidence, 2),
            ]
        )
    return rows


def section(title: str, objects: Sequence[MappedObject]) -> page.Section:
    figures = [
        page.picture(
            _card(each.picture), f"Object {each.id}: {each.shape.kind}, {page.millimetres(each.box.size)} mm"
        )
        for each in objects
    ]
    text = f"{FOLDER}/ holds the map, and each object's mesh and points as PLY."
    return (
        page.Section(title, text, figures, table(objects))
        if objects
        else page.Section(title, "None were found.")
    )


def _card(picture: np.ndarray) -> np.ndarray:
    """Centred on white, so that all have one size."""
    size = np.array(picture.shape[1::-1])
    scale = (CARD / size).min()
    x, y = (CARD - scale * size) / 2
    return cv2.warpAffine(picture, np.array([(scale, 0, x), (0, scale, y)]), CARD, borderValue=(255,) * 3)
