"""Whether the cameras' calibrations fit their images, each other and the head."""

from collections.abc import Iterator

import numpy as np

from active_seg import StereoRig
from active_seg.stereo import epipolar_alignment as alignment
from active_seg.stereo.rectification import BEYOND_INFINITY, RectifiedPair
from head_core import Camera, Head
from head_core.head import Joints
from head_core.images import check_image
from head_vision.doctor.findings import Finding, Heard
from head_vision.runtime import convert

ALIGNED_ROWS = 1.0  # pixels
CLEARLY_MORE = 1.5  # times as many corners
SAME_BASELINE = 0.1  # share by which the calibration's may differ from the URDF's
RECALIBRATE = "Calibrate at this resolution, for example with the package camera_calibration."


def camera_of(images: Heard, infos: Heard) -> Camera:
    """Raises what the nodes would, if the calibration or the image cannot be used."""
    camera = convert.to_camera(infos.latest[-1], convert.is_rectified(images.topic))
    check_image(convert.to_rgb(images.latest[-1]), "image", camera.size)
    return camera


def check_pair(
    head: Head, rig: str, cameras: tuple[Camera, Camera], left: Heard, right: Heard, joints: Joints
) -> Iterator[Finding]:
    stereo = StereoRig(cameras[0], cameras[1], head, rig=rig, align_rows=False)
    if unknown := [name for name in stereo.eye_joints if name not in joints]:
        cure = "Run this again once the driver has homed the head."
        yield Finding("note", rig, f"the rows are not checked, since {unknown[0]} is not homed", cure)
        return
    ours = min(
        left.latest,
        key=lambda each: abs(convert.stamp_of(right.nearest(stamp := convert.stamp_of(each))) - stamp),
    )
    images = convert.to_rgb(ours), convert.to_rgb(right.nearest(convert.stamp_of(ours)))
    pair = stereo.rectify(images[0], images[1], joints)

    baseline, frames = pair.geometry.baseline, head.rig(rig)
    described = np.linalg.norm(head.relative(frames.right, frames.left, joints)[:3, 3])
    text = f"the baseline is {1e3 * baseline:.1f} mm, and {1e3 * described:.1f} mm in the URDF"
    if abs(baseline - described) <= SAME_BASELINE * baseline:
        yield Finding("ok", rig, text)
    else:
        cure = (
            "Measure it. Depth follows the calibration, so if that is wrong, check the board's square size."
        )
        yield Finding("note", rig, text, cure)

    down, in_front = _matches(pair)
    _, in_front_if_exchanged = _matches(stereo.rectify(images[1], images[0], joints))
    if in_front_if_exchanged >= max(alignment.ENOUGH, CLEARLY_MORE * in_front):
        text = "the images fit the calibration only when exchanged"
        yield Finding(
            "FAULT", rig, text, "Exchange the left and the right image, but not their calibrations."
        )
        return
    if len(down) >= max(alignment.ENOUGH, 2 * in_front):
        yield Finding("FAULT", rig, "the scene lies beyond infinity", f"Check the topics. {RECALIBRATE}")
        return
    if len(down) < alignment.ENOUGH:
        cure = f"Point the head at a textured scene. If it stays so, the rows are far apart. {RECALIBRATE}"
        yield Finding("note", rig, "the rows are not checked, since too few corners match", cure)
        return
    offset = np.median(np.abs(down))
    text = f"the rows miss each other by {offset:.1f} pixels"
    if offset < ALIGNED_ROWS:
        yield Finding("ok", rig, text)
    else:
        yield Finding(
            "note", rig, text, f"Stereo trims a few pixels, but depth may be off too. {RECALIBRATE}"
        )


def _matches(pair: RectifiedPair) -> tuple[np.ndarray, int]:
    """The row offset of each matched corner, and how many of them lie in front of the cameras."""
    in_left, in_right = alignment.matched_points(pair.left, pair.right)
    across, down = (in_right - in_left).T
    return down, int(np.sum(-across - pair.geometry.offset >= -BEYOND_INFINITY))


def check_depth(camera: Camera, depths: Heard) -> Iterator[Finding]:
    depth = convert.to_depth(depths.latest[-1])
    if depth.shape[::-1] != camera.size:
        text = f"it is {depth.shape[1]}×{depth.shape[0]}, and the colour {camera.width}×{camera.height}"
        yield Finding(
            "FAULT", depths.topic, text, "Name the depth that the driver has aligned to the colour."
        )
    elif not (known := np.isfinite(depth)).any():
        yield Finding(
            "FAULT", depths.topic, "no pixel has depth", "Uncover the camera, or step back from it."
        )
    else:
        text = f"{known.mean():.0%} of the pixels have depth, {np.median(depth[known]):.2f} m in the median"
        yield Finding("ok", depths.topic, text)
