"""An object map as a file: NumPy's zip of arrays, of which `index` is JSON that ties the others together.

Formats:
1. The first.
"""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from tokenize import TokenError
from typing import Annotated, Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from active_seg.objects import appearance
from active_seg.objects.body import Body
from active_seg.objects.object_track import ObjectTrack, Viewpoint
from active_seg.objects.posed_view import PosedView
from active_seg.objects.settings import MapSettings
from active_seg.objects.sighting import Sighting
from active_seg.scene.plane import Plane
from head_core import InputError
from head_core.geometry import checked_pose
from head_core.settings import Settings

FORMAT = 1
MOST_BYTES = 2 << 30  # unpacked
# What zipfile and NumPy raise, by the place of the damage.
DAMAGE = (
    ValueError,
    LookupError,
    TypeError,
    EOFError,
    OSError,
    RuntimeError,
    BadZipFile,
    TokenError,
    zlib.error,
)
Vector = tuple[float, float, float]


class MapState(NamedTuple):
    settings: MapSettings
    frame: str
    tracks: list[ObjectTrack]
    listed: list[ObjectTrack]
    missing: list[ObjectTrack]
    recent: list[PosedView]
    last_id: int
    views_added: int


class _View(Settings):
    pose: list[tuple[float, float, float, float]]
    intrinsics: tuple[PositiveFloat, PositiveFloat, float, float]
    depth_error: NonNegativeFloat


class _Sighting(Settings):
    number: int  # of its arrays
    view: NonNegativeInt
    label: Annotated[int, Field(ge=1, le=255)]
    middle: Vector
    covariance: tuple[Vector, Vector, Vector]
    support: tuple[Vector, float] | None
    confidence: Annotated[float, Field(ge=0, le=1)]
    depth: PositiveFloat


class _Viewpoint(Settings):
    direction: Vector
    cell: PositiveFloat
    precision: PositiveFloat
    frames: Annotated[int, Field(ge=1)]
    confidence: NonNegativeFloat
    sighting: _Sighting | None
    merit: NonNegativeFloat


class _Track(Settings):
    id: NonNegativeInt
    is_listed: bool
    first_seen: float
    last_seen: float
    absences: NonNegativeInt
    viewpoints: list[_Viewpoint]


class _Index(Settings):
    format: int
    settings: MapSettings
    frame: str
    views: list[_View]
    tracks: list[_Track]
    missing: list[_Track]
    recent: list[NonNegativeInt]
    last_id: NonNegativeInt
    views_added: NonNegativeInt


def write_map(path: Path, state: MapState) -> None:
    sightings = [each for track in (*state.tracks, *state.missing) for each in track.body.sightings]
    views = list(dict.fromkeys([*(each.view for each in sightings), *state.recent]))
    arrays: dict[str, Any] = {}
    for owners, names in (
        (views, ("depth", "labels", "histogram")),
        (sightings, ("points", "colours", "picture")),
    ):
        arrays |= {
            f"{name}_{number}": getattr(each, name) for number, each in enumerate(owners) for name in names
        }

    def described(each: object) -> Any:
        if isinstance(each, ObjectTrack):
            return _fields(_Track, each, is_listed=each in state.listed)
        if isinstance(each, Sighting):
            return _fields(_Sighting, each, number=sightings.index(each), view=views.index(each.view))
        if isinstance(each, Viewpoint | PosedView):
            return _fields(_Viewpoint if isinstance(each, Viewpoint) else _View, each)
        return (each.normal, each.distance) if isinstance(each, Plane) else np.asarray(each).tolist()

    recent = [views.index(each) for each in state.recent]
    index = _fields(
        _Index, state, format=FORMAT, settings=state.settings.model_dump(), views=views, recent=recent
    )
    arrays["index"] = np.frombuffer(json.dumps(index, default=described).encode(), np.uint8)
    with TemporaryDirectory(dir=path.parent) as folder:
        np.savez_compressed(draft := Path(folder, "map.npz"), **arrays)
        draft.replace(path)


def _fields(schema: type[Settings], source: object, **given: Any) -> dict[str, Any]:
    return {name: given[name] if name in given else getattr(source, name) for name in schema.model_fields}


def read_map(path: Path) -> MapState:
    with path.open("rb") as file:
        try:
            if sum(each.file_size for each in ZipFile(file).infolist()) > MOST_BYTES:
                raise ValueError(f"it unpacks to more than {MOST_BYTES >> 30} GiB")
            arrays = np.lib.npyio.NpzFile(file)
            index = json.loads(_array(arrays, "index", np.uint8, -1).tobytes())
            if index["format"] != FORMAT:
                raise ValueError(f"its format is {index['format']}, and this version reads {FORMAT}")
            return _state(_Index.parse(index, "index"), arrays)
        except DAMAGE as error:
            raise InputError(f"{path} cannot be read as an object map: {error}") from None


def _state(index: _Index, arrays: Mapping[str, np.ndarray]) -> MapState:
    views = []
    for number, view in enumerate(index.views):
        depth = _array(arrays, f"depth_{number}", np.float32, -1, -1)
        labels = _array(arrays, f"labels_{number}", np.uint8, *depth.shape)
        histogram = _array(arrays, f"histogram_{number}", np.float32, appearance.BINS)
        pose = checked_pose(view.pose, "a view's pose")
        views.append(PosedView(depth, labels, pose, np.array(view.intrinsics), view.depth_error, histogram))

    def sighting(stored: _Sighting) -> Sighting:
        points = _array(arrays, f"points_{stored.number}", np.float32, -1, 3)
        if not np.isfinite(points).all():
            raise ValueError("a point is not finite")
        return Sighting(
            views[stored.view],
            stored.label,
            points,
            _array(arrays, f"colours_{stored.number}", np.uint8, *points.shape),
            np.array(stored.middle),
            np.array(stored.covariance),
            stored.support and Plane(np.array(stored.support[0]), stored.support[1]),
            _array(arrays, f"picture_{stored.number}", np.uint8, -1, -1, 3),
            stored.confidence,
            stored.depth,
        )

    def track(stored: _Track) -> ObjectTrack:
        viewpoints = [
            Viewpoint(
                np.array(each.direction), each.cell, each.precision, each.frames, each.confidence,
                sighting(each.sighting) if each.sighting else None, each.merit,
            )
            for each in stored.viewpoints
        ]  # fmt: skip
        if not (sightings := [each.sighting for each in viewpoints if each.sighting]):
            raise ValueError("an object has no sighting")
        body = Body.of(sightings, index.settings.pose_error)
        return ObjectTrack(body, stored.first_seen, stored.last_seen, viewpoints, stored.id, stored.absences)

    tracks, missing = ([track(each) for each in stored] for stored in (index.tracks, index.missing))
    listed = [each for each, stored in zip(tracks, index.tracks, strict=True) if stored.is_listed]
    recent = [views[number] for number in index.recent]
    return MapState(
        index.settings, index.frame, tracks, listed, missing, recent, index.last_id, index.views_added
    )


def _array(arrays: Mapping[str, np.ndarray], name: str, kind: type, *shape: int) -> np.ndarray:
    """The kernels check no bounds, so every shape is checked here. A side of -1 may have any length."""
    array = np.asarray(arrays[name])
    fits = array.ndim == len(shape) and all(
        want in (-1, side) for want, side in zip(shape, array.shape, strict=True)
    )
    if not (fits and array.size and array.dtype == kind):
        raise ValueError(f"{name} is {array.dtype} of the shape {array.shape}")
    return np.ascontiguousarray(array)
