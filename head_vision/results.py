"""Between the libraries' results and their messages."""

import numpy as np

from active_seg.objects.box import Box
from active_seg.objects.hypothesis import ObjectHypothesis
from active_seg.scene.plane import Plane
from active_seg.stereo.geometry import StereoGeometry
from head_core.geometry import rigid, transform
from head_vision import messages
from head_vision.messages import Fields, Message
from persistent_bg.memory.results import Foreground, Pose, Region

NO_DISPARITY = -1.0  # finite and under any minimum, as image_pipeline expects
CUBE, DELETE = 1, 2  # Marker's codes


def disparity_image(
    head: Fields, disparity: np.ndarray, geometry: StereoGeometry, bounds: tuple[float, float]
) -> Fields:
    """The values are `f·b/Z`, and lie within the bounds."""
    height, width = disparity.shape
    return {
        "header": head,
        "image": messages.image(head, np.fmax(disparity, np.float32(NO_DISPARITY))),
        "f": geometry.camera.fx,
        "t": geometry.baseline,
        "valid_window": {"width": width, "height": height},
        "min_disparity": bounds[0],
        "max_disparity": bounds[1],
        "delta_d": 1 / 32,
    }


def to_disparity(
    message: Message, info: Message, vergence_error: float = 0.0
) -> tuple[np.ndarray, StereoGeometry]:
    """`f·b/Z` with NaN, and its geometry. `valid_window` is not trusted."""
    camera = messages.to_camera(info, rectified=True)
    values = messages.to_array(message.image)
    valid = (values >= max(message.min_disparity, 1e-6)) & (values < np.inf)
    geometry = StereoGeometry(camera.pinhole, float(message.t), vergence_error=vergence_error)
    return np.where(valid, values, np.float32(np.nan)), geometry


def hypothesis(
    head: Fields, fixation_id: int, found: ObjectHypothesis | None, plane: Plane | None, reason: str
) -> Fields:
    fields: Fields = {"header": head, "fixation_id": fixation_id, "reason": reason}
    if plane:
        fields |= {"has_plane": True, "plane": np.append(plane.normal, plane.distance)}
    if found:
        fields |= {"found": True, "id": found.id, "settled": found.settled, "confidence": found.confidence}
        fields |= _placed(found.centroid, found.covariance, found.box)
    return fields


def hypothesis_in(message: Message, frame: str, pose: np.ndarray) -> Fields:
    """A found object in another frame, in which the message's frame has this pose."""
    turn = pose[:3, :3]
    box = Box(pose @ messages.to_pose(message.box_pose), messages.to_vector(message.box_size))
    kept = {
        name: getattr(message, name)
        for name in ("fixation_id", "found", "id", "settled", "confidence", "has_plane")
    }
    placed = _placed(
        transform(pose, messages.to_vector(message.centroid)),
        turn @ np.reshape(message.covariance, (3, 3)) @ turn.T,
        box,
    )
    return {
        "header": messages.header(messages.stamp_of(message), frame),
        **kept,
        **placed,
        "plane": message.plane @ np.linalg.inv(pose),
    }


def _placed(centroid: np.ndarray, covariance: np.ndarray, box: Box) -> Fields:
    return {
        "centroid": messages.xyz(centroid),
        "covariance": covariance.ravel(),
        "box_pose": messages.pose(box.pose),
        "box_size": messages.xyz(box.size),
    }


def box_marker(head: Fields, name: str, id: int, box: Box | None, colour: tuple[float, ...]) -> Fields:
    if box is None:
        return {"header": head, "ns": name, "id": id, "action": DELETE}
    shape = {"type": CUBE, "pose": messages.pose(box.pose), "scale": messages.xyz(np.maximum(box.size, 1e-3))}
    return {"header": head, "ns": name, "id": id, **shape, "color": dict(zip("rgba", colour, strict=True))}


def markers(head: Fields, found: ObjectHypothesis | None, plane: Plane | None) -> Fields:
    """The box, and a patch of the plane under it."""
    patch = None
    if found and plane:
        centre = found.box.pose[:3, 3]
        patch = Box(
            rigid(found.box.pose[:3, :3], centre - plane.normal * plane.height(centre)),
            np.array([0.5, 0.5, 0.001]),
        )
    box = box_marker(head, "object", 0, found.box if found else None, (1.0, 0.8, 0.1, 0.4))
    return {"markers": [box, box_marker(head, "plane", 0, patch, (0.3, 0.6, 1.0, 0.3))]}


def head_pose(head: Fields, pose: Pose | None, solved: tuple[str, ...], reason: str = "") -> Fields:
    if pose is None:
        return {"header": head, "reason": reason}
    angles = [pose.joints[name] for name in solved]
    camera = messages.pose(rigid(pose.rotation, pose.position))
    return {
        "header": head,
        "found": True,
        "name": list(solved),
        "position": angles,
        "covariance": pose.covariance.ravel(),
        "camera": camera,
    }


def to_head_pose(message: Message, known: dict[str, float]) -> Pose | None:
    if not message.found:
        return None
    camera = messages.to_pose(message.camera)
    return Pose(
        known | messages.to_joints(message),
        camera[:3, :3],
        camera[:3, 3],
        np.reshape(message.covariance, (2, 2)),
    )


def regions(head: Fields, found: Foreground, solved: tuple[str, ...]) -> Fields:
    listed = [
        {
            **dict(zip(("x", "y", "width", "height"), region.box, strict=True)),
            "area": region.area,
            "direction": messages.xyz(region.direction),
        }
        for region in found.regions
    ]
    pose = head_pose(head, found.pose, solved, found.reason)
    return {"header": head, "pose": pose, "reason": found.reason, "regions": listed}


def to_foreground(mask: Message, known: Message, message: Message, joints: dict[str, float]) -> Foreground:
    listed = tuple(
        Region((r.x, r.y, r.width, r.height), r.area, messages.to_vector(r.direction))
        for r in message.regions
    )
    pose = to_head_pose(message.pose, joints)
    return Foreground(messages.to_array(mask) > 0, messages.to_array(known) > 0, listed, pose, message.reason)
