"""The map's objects as vision_msgs."""

import numpy as np

from head_vision.ecosystem import messages as foreign
from head_vision.runtime import messages as msg

UNKNOWN_ANGLE = np.pi**2 / 3  # rad², the variance of an angle that could be any


def detection(each: msg.MappedObject, frame: str, name: str) -> foreign.Detection3D:
    """Its class is its shape, and its stamp that of its last sighting."""
    covariance = UNKNOWN_ANGLE * np.eye(6)
    covariance[:3, :3] = each.covariance.reshape(3, 3)
    result = foreign.HypothesisWithPose(
        foreign.ClassScore(each.shape, each.confidence),
        foreign.PoseWithCovariance(each.shape_pose, covariance.ravel()),
    )
    box = foreign.BoundingBox3D(each.box_pose, each.box_size)
    return foreign.Detection3D(msg.Header(each.last_seen, frame), [result], box, name)
