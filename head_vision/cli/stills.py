"""Stereo and segmentation on image files."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from active_seg import FixationSegmenter, ObjectMap, SceneSegmenter, StereoMatcher, StereoRig
from active_seg.objects.settings import MapSettings
from active_seg.segmentation.settings import SegmentationSettings
from active_seg.stereo.fixation_alignment import align_on_target
from active_seg.stereo.geometry import StereoGeometry, from_depth_camera
from active_seg.stereo.matcher import StereoSettings
from active_seg.stereo.rectification import RectifiedPair
from head_core import Camera, Head, settings
from head_core.errors import InputError
from head_core.images import BitDepth, halves
from head_vision import files
from head_vision.report import drawing, object_models, page

MOST_UPDATES = 9
UNCALIBRATED_CORRELATION = 0.85  # of a match. Rows that are only estimated give more false ones


class Settings(settings.Settings):
    matcher: StereoSettings = StereoSettings()
    segmenter: SegmentationSettings = SegmentationSettings()
    map: MapSettings = MapSettings()


@dataclass(frozen=True)
class Pair:
    left: Path
    right: Path | None  # None: `left` holds both, side by side
    calibration: tuple[Path, Path] | None
    head: str
    rig: str
    joints: dict[str, float]

    def images(self) -> tuple[np.ndarray, np.ndarray]:
        depth = BitDepth()
        first = files.read_image(self.left, depth)
        return (first, files.read_image(self.right, depth)) if self.right else halves(first)

    def rectify(self) -> tuple[StereoRig, RectifiedPair]:
        if not self.calibration:
            raise InputError("--head needs the cameras' --calibration")
        images = self.images()
        height, width = images[0].shape[:2]
        is_grey = not np.ptp(images[0], axis=2).any()
        left, right = Camera.load_pair(*self.calibration, (width, height), is_grey)
        rig = StereoRig(left, right, Head.load(self.head) if self.head else None, rig=self.rig)
        return rig, rig.rectify(*images, self.joints)


@dataclass(frozen=True)
class View:
    image: np.ndarray
    disparity: np.ndarray
    geometry: StereoGeometry
    raw: Camera  # of the image in the file

    def rectified(self, at: tuple[int, int]) -> np.ndarray:
        return _rectified(at, self.raw, self.geometry)

    def read_mask(self, path: Path) -> np.ndarray:
        mask = files.read_image(path).any(axis=2)
        if mask.shape[::-1] != self.raw.size:
            raise InputError(
                f"{path} is {mask.shape[1]}×{mask.shape[0]}, but the image {self.raw.width}×{self.raw.height}"
            )
        return (
            self.raw.warp(255 * np.array(mask, np.uint8), self.geometry.camera, self.geometry.rotation)[0]
            > 64
        )


@dataclass(frozen=True)
class Hints:
    """What the user knows beyond the images."""

    include: list[tuple[int, int]]
    exclude: list[tuple[int, int]]
    ignore: Path | None
    up: tuple[float, float, float] | None


def from_pair(
    pair: Pair,
    chosen: Settings,
    focal: float = 0,
    baseline: float = 0,
    target: tuple[tuple[int, int], float] | None = None,
) -> View:
    """`target` is a pixel with its distance, on which the right image is aligned to the left."""
    if pair.calibration or pair.head:
        rig, rectified = pair.rectify()
        raw = rig.cameras[0]
    elif focal and baseline:
        left, right = pair.images()
        raw = _centred(left, focal)
        everything = np.tile(np.array([0, raw.width], np.float32), (raw.height, 1))
        rectified = RectifiedPair(left, right, StereoGeometry(raw, baseline), (everything, everything))
    else:
        raise InputError(
            "metres need a calibration: give --calibration, or --focal and --baseline for a rectified pair"
        )
    if target:
        rectified = align_on_target(rectified, _rectified(target[0], raw, rectified.geometry), target[1])
        stricter = {"least_correlation": UNCALIBRATED_CORRELATION} | chosen.matcher.model_dump(
            exclude_unset=True
        )
        chosen = chosen.model_copy(update={"matcher": StereoSettings.parse(stricter)})
    return _matched(rectified, raw, chosen)


def from_depth(colour: Path, depth: Path, calibration: Path | None, focal: float, depth_scale: float) -> View:
    image, metres = files.read_image(colour), files.read_depth(depth, depth_scale)
    if not (calibration or focal):
        raise InputError("--depth needs --camera or --focal")
    camera = (
        Camera.load(calibration, (image.shape[1], image.shape[0])) if calibration else _centred(image, focal)
    )
    return View(*from_depth_camera(image, metres, camera), camera)


def stereo(pair: Pair, chosen: Settings, out: Path) -> str:
    kind = out.suffix.lower()
    if pair.calibration or pair.head or kind == ".ply":
        view = from_pair(pair, chosen)
        disparity = view.disparity
    else:
        disparity = StereoMatcher(**chosen.matcher.model_dump()).match(*pair.images())
    known = np.isfinite(disparity)
    if kind == ".ply":
        files.write_cloud(out, view.geometry.cloud(disparity)[known], view.image[known])
    elif kind == ".npy":
        files.write_array(out, disparity)
    else:
        files.write_image(
            out,
            np.where(known, disparity, np.float32(np.inf))
            if kind == ".pfm"
            else drawing.disparity(disparity),
        )
    if not known.any():
        return "no pixel could be matched: the images are blank, or not a pair"
    return (
        f"{known.mean():.0%} of the pixels matched, with disparities from {np.nanmin(disparity):.1f} to "
        f"{np.nanmax(disparity):.1f}"
    )


def segment(view: View, at: tuple[int, int], hints: Hints, chosen: Settings, out: Path) -> str:
    geometry = view.geometry
    segmenter = FixationSegmenter(
        geometry.camera, geometry.baseline, **chosen.segmenter.model_dump() | {"wait_for_mask_model": True}
    )
    segmenter.fixate(view.rectified(at))
    for correct, pixels in (
        (segmenter.include, hints.include),
        (segmenter.exclude, hints.exclude),
    ):
        for pixel in pixels:
            correct(view.rectified(pixel))
    ignore = view.read_mask(hints.ignore) if hints.ignore else None
    for _ in range(MOST_UPDATES):
        result = segmenter.update(view.image, view.disparity, geometry=geometry, up=hints.up, ignore=ignore)
        if result.object is None or result.object.settled:
            break
    found, camera = result.object, geometry.camera
    pictures = {
        "image": view.image,
        "mask": result.mask,
        "labels": result.labels,
        "disparity": drawing.disparity(view.disparity),
    }
    pictures["overlay"] = drawing.segmentation(
        view.image, result.labels, found.box if found else None, geometry.project
    )
    for name, picture in pictures.items():
        files.write_image(out / f"{name}.png", picture)
    files.write_cloud(
        out / "object.ply",
        *((found.points, found.colours) if found else (np.empty((0, 3)), np.empty((0, 3), np.uint8))),
    )
    described = found and {
        key: value for key, value in asdict(found).items() if key not in ("points", "colours")
    }
    rectified = {"camera_matrix": camera.matrix, "rotation": geometry.rotation}
    files.write_json(
        out / "object.json",
        {
            "object": described,
            "reason": result.reason,
            "plane": result.plane and asdict(result.plane),
            "rectified_image": rectified,
        },
    )
    if found is None:
        return f"no object: {result.reason}"
    return (
        f"an object of {page.millimetres(found.box.size)} mm at "
        f"{np.linalg.norm(found.centroid):.3f} m, with a confidence of {found.confidence:.2f}"
    )


def segment_all(view: View, hints: Hints, chosen: Settings, out: Path) -> str:
    geometry, mapped = view.geometry, ObjectMap(**chosen.map.model_dump())
    segmenter = SceneSegmenter(
        geometry.camera, geometry.baseline, **chosen.segmenter.model_dump(exclude_unset=True)
    )
    ignore = view.read_mask(hints.ignore) if hints.ignore else None
    scene = segmenter.segment(view.image, view.disparity, geometry=geometry, up=hints.up, ignore=ignore)
    if np.isfinite(view.disparity).any():  # the map refuses a frame that shows nothing
        mapped.add(scene, np.eye(4))
    objects, ids = mapped.objects, np.zeros(256, np.uint8)
    for each in objects:
        ids[each.instance] = each.id
    instances = ids[scene.instances]
    overlay = drawing.scene(view.image, instances, {each.id: each.box for each in objects}, geometry.project)
    pictures = {
        "image": view.image,
        "instances": instances,
        "disparity": drawing.disparity(view.disparity),
        "overlay": overlay,
    }
    for name, picture in pictures.items():
        files.write_image(out / f"{name}.png", picture)
    object_models.write(out, mapped)
    if not objects:
        return f"no objects: {scene.reason or 'all that stands out is too unsure, or beyond map.farthest'}"
    rows = object_models.table(objects)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def calibrate_eyes(pair: Pair, at: tuple[int, int], distance: float) -> np.ndarray:
    rig, rectified = pair.rectify()
    view = _matched(rectified, rig.cameras[0], Settings())
    x, y = np.rint(view.rectified(at)).astype(int)
    return rig.calibrate(rectified, view.disparity, (x, y), distance)


def _rectified(at: tuple[int, int], raw: Camera, geometry: StereoGeometry) -> np.ndarray:
    if not raw.holds(at):
        raise InputError(f"the pixel {at[0]} {at[1]} is outside the {raw.width}×{raw.height} image")
    return geometry.project(raw.rays(at)).round(6)


def _matched(pair: RectifiedPair, raw: Camera, chosen: Settings) -> View:
    disparity = StereoMatcher(**chosen.matcher.model_dump()).match(pair.left, pair.right)
    return View(pair.left, pair.metric(disparity), pair.geometry, raw)


def _centred(image: np.ndarray, focal: float) -> Camera:
    height, width = image.shape[:2]
    return Camera(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2)
