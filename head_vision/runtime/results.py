"""Between the libraries' results and their messages."""

from dataclasses import replace
from typing import Literal

import cv2
import numpy as np

from active_seg.objects.box import Box
from active_seg.objects.hypothesis import ObjectHypothesis
from active_seg.scene.plane import Plane
from active_seg.stereo.geometry import StereoGeometry
from head_core.geometry import rigid, transform
from head_vision.runtime import convert
from head_vision.runtime import messages as msg
from head_vision.runtime.topics import FOREGROUND_KNOWN, FOREGROUND_MASK, FOREGROUND_REGIONS, ByTopic
from persistent_bg.memory.results import Foreground, Pose, Region

NO_DISPARITY = -1.0  # finite and under any minimum, as image_pipeline expects
CUBE, DELETE = 1, 2  # Marker's codes
KINDS: dict[str, Literal["moving", "appeared", "removed"]] = {"appeared": "appeared", "removed": "removed"}


def disparity_image(
    header: msg.Header, disparity: np.ndarray, geometry: StereoGeometry, bounds: tuple[float, float]
) -> msg.DisparityImage:
    """The values are `f·b/Z`, and lie within the bounds."""
    height, width = disparity.shape
    image = convert.image(header, np.fmax(disparity, np.float32(NO_DISPARITY)))
    # Rounded as they are on the wire, so that replay equals the live nodes.
    f, t, lowest, highest = np.array([geometry.camera.fx, geometry.baseline, *bounds], np.float32).tolist()
    window = msg.RegionOfInterest(height=height, width=width)
    return msg.DisparityImage(header, image, f, t, window, lowest, highest, delta_d=1 / 32)


def to_disparity(
    message: msg.DisparityImage, info: msg.CameraInfo, vergence_error: float = 0.0
) -> tuple[np.ndarray, StereoGeometry]:
    """`f·b/Z` with NaN, and its geometry. `valid_window` is not trusted."""
    camera = convert.to_camera(info, rectified=True)
    values = convert.to_array(message.image)
    valid = cv2.inRange(values, max(message.min_disparity, 1e-6), float(np.finfo(np.float32).max))
    disparity = cv2.copyTo(values, valid, np.full_like(values, np.nan))
    geometry = StereoGeometry(camera.pinhole, float(message.t), vergence_error=vergence_error)
    return disparity, geometry.turned(convert.image_rotation(info, True))


def hypothesis(
    header: msg.Header, fixation_id: int, found: ObjectHypothesis | None, plane: Plane | None, reason: str
) -> msg.ObjectHypothesis:
    message = msg.ObjectHypothesis(header, fixation_id, reason=reason)
    if plane:
        message = replace(
            message, has_plane=True, plane=np.append(plane.normal, plane.distance).astype(float)
        )
    if found:
        message = replace(
            message, found=True, id=found.id, settled=found.settled, confidence=found.confidence
        )
        message = _placed(message, found.centroid, found.covariance, found.box)
    return message


def hypothesis_in(message: msg.ObjectHypothesis, frame: str, pose: np.ndarray) -> msg.ObjectHypothesis:
    """A found object in another frame, in which the message's frame has this pose."""
    rotation, header = pose[:3, :3], msg.Header(message.header.stamp, frame)
    return _placed(
        replace(message, header=header, plane=message.plane @ np.linalg.inv(pose)),
        transform(pose, convert.to_vector(message.centroid)),
        rotation @ message.covariance.reshape(3, 3) @ rotation.T,
        Box(pose @ convert.to_pose(message.box_pose), convert.to_vector(message.box_size)),
    )


def _placed(
    message: msg.ObjectHypothesis, centroid: np.ndarray, covariance: np.ndarray, box: Box
) -> msg.ObjectHypothesis:
    return replace(
        message,
        centroid=convert.point(centroid),
        covariance=covariance.astype(float).ravel(),
        box_pose=convert.pose(box.pose),
        box_size=convert.vector(box.size),
    )


def frame(header: msg.Header, name: str, pose: msg.Pose) -> msg.TransformStamped:
    """A TF frame that has this pose in the header's."""
    return msg.TransformStamped(header, name, msg.Transform(pose.position, pose.orientation))


def box_marker(
    header: msg.Header, name: str, id: int, box: Box | None, colour: tuple[float, ...]
) -> msg.Marker:
    if box is None:
        return msg.Marker(header, name, id, action=DELETE)
    pose, size = convert.pose(box.pose), convert.vector(np.maximum(box.size, 1e-3))
    return msg.Marker(header, name, id, CUBE, pose=pose, scale=size, color=msg.ColorRGBA(*colour))


def markers(header: msg.Header, found: ObjectHypothesis | None, plane: Plane | None) -> msg.MarkerArray:
    """The box, and a patch of the plane under it."""
    patch = None
    if found and plane:
        centre = found.box.pose[:3, 3]
        patch = Box(
            rigid(found.box.pose[:3, :3], centre - plane.normal * plane.height(centre)),
            np.array([0.5, 0.5, 0.001]),
        )
    box = box_marker(header, "object", 0, found.box if found else None, (1.0, 0.8, 0.1, 0.4))
    return msg.MarkerArray([box, box_marker(header, "plane", 0, patch, (0.3, 0.6, 1.0, 0.3))])


def head_pose(
    header: msg.Header, pose: Pose | None, solved: tuple[str, ...], reason: str = ""
) -> msg.HeadPose:
    if pose is None:
        return msg.HeadPose(header, reason=reason)
    return msg.HeadPose(
        header,
        found=True,
        name=list(solved),
        position=np.array([pose.joints[name] for name in solved], float),
        covariance=pose.covariance.astype(float).ravel(),
        camera=convert.pose(rigid(pose.rotation, pose.position)),
        zoom=float(pose.zoom),
    )


def to_head_pose(message: msg.HeadPose, known: dict[str, float]) -> Pose | None:
    if not message.found:
        return None
    camera = convert.to_pose(message.camera)
    return Pose(
        known | convert.to_joints(message),
        camera[:3, :3],
        camera[:3, 3],
        np.reshape(message.covariance, (2, 2)),
        message.zoom or 1.0,
    )


def regions(header: msg.Header, found: Foreground, solved: tuple[str, ...]) -> msg.ForegroundRegions:
    listed = [
        msg.ForegroundRegion(
            *each.box, each.area, convert.vector(each.direction), each.id, each.age, each.kind
        )
        for each in found.regions
    ]
    return msg.ForegroundRegions(
        header, head_pose(header, found.pose, solved, found.reason), found.reason, listed
    )


def _to_region(message: msg.ForegroundRegion) -> Region:
    box, direction = (
        (message.x, message.y, message.width, message.height),
        convert.to_vector(message.direction),
    )
    return Region(box, message.area, direction, message.id, message.age, KINDS.get(message.kind, "moving"))


def to_foreground(parts: ByTopic, joints: dict[str, float]) -> Foreground:
    message = parts[FOREGROUND_REGIONS]
    mask, known = (convert.to_array(parts[topic]) > 0 for topic in (FOREGROUND_MASK, FOREGROUND_KNOWN))
    listed = tuple(map(_to_region, message.regions))
    pose = to_head_pose(message.pose, joints)
    return Foreground(mask, known, listed, pose, message.reason)
