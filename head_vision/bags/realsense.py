"""Bags from RealSense's own recorder, whose depth is not registered to the colour image."""

from dataclasses import dataclass

import numpy as np

from head_core import Camera
from head_core.registration import register_depth
from head_vision.bags.reader import Recording
from head_vision.runtime import convert
from head_vision.runtime import messages as msg
from head_vision.runtime.camera_topics import Stream
from head_vision.runtime.messages import SECOND

USUAL_TOLERANCE, LARGEST_TOLERANCE = 0.02, 0.25  # seconds between colour and depth
OPENING = 30  # images in which the streams' skew is measured


@dataclass(frozen=True)
class Registration:
    depth_camera: Camera
    colour_camera: Camera
    pose: np.ndarray  # of the depth camera in the colour camera's frame
    scale: float  # metres for each unit; 0 if the bag does not say
    skew: float  # seconds from a colour image to its nearest depth image, as a median

    @property
    def tolerance(self) -> float:
        """The recorder does not synchronize its streams."""
        return min(self.skew + USUAL_TOLERANCE, LARGEST_TOLERANCE)

    def apply(self, depth: msg.AnyImage) -> msg.Image:
        metres = convert.to_depth(depth, self.scale)
        return convert.image(
            depth.header, register_depth(metres, self.depth_camera, self.colour_camera, self.pose)
        )


def find_registration(bag: Recording, colour: Stream, depth: Stream) -> Registration | None:
    """None unless the bag has both cameras' calibrations, and their poses in one device."""
    poses = [each.image.removesuffix("image/data") + "tf/0" for each in (colour, depth)]
    devices = {each.image.rpartition("/sensor_")[0] for each in (colour, depth)}
    has_poses = len(devices) == 1 and set(poses) <= set(bag.topics_of(msg.Transform))
    if not (has_poses and colour.calibration and depth.calibration):
        return None
    unit = depth.image.rsplit("/", 3)[0] + "/option/Depth Units/value"
    first = bag.openings({*poses, unit} & set(bag.topics_of(msg.Transform, msg.Float32)), 1)
    if not set(poses) <= first.keys():
        return None
    # Each takes a point from the device's reference camera to its own.
    to_colour, to_depth = (
        convert.to_pose(msg.Pose(convert.point(convert.to_vector(each.translation)), each.rotation))
        for each in (first[name][0] for name in poses)
    )
    images = bag.openings([colour.image, depth.image], OPENING)
    stamps = [np.array([convert.stamp_of(image) for image in images[each.image]]) for each in (colour, depth)]
    return Registration(
        convert.to_camera(depth.calibration),
        convert.to_camera(colour.calibration),
        to_colour @ np.linalg.inv(to_depth),
        first[unit][0].data if unit in first else 0.0,
        float(np.median(np.abs(np.subtract.outer(*stamps)).min(axis=1))) / SECOND,
    )
