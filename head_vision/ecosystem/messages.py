"""The messages of vision_msgs, moveit_msgs and control_msgs, with the fields that we use.

They are never read from a bag, so they stay out of the suite's table of types.
"""

from collections.abc import Sequence

import numpy as np

from head_vision.runtime import messages as msg
from head_vision.runtime.messages import Message, Stamped, array

ADD, REMOVE, MOVE = b"\x00", b"\x01", b"\x03"  # CollisionObject's codes
BOX, SPHERE, CYLINDER = 1, 2, 3  # SolidPrimitive's


class ClassScore(Message):
    class_id: str = ""
    score: float = 0.0


class PoseWithCovariance(Message):
    pose: msg.Pose = msg.Pose()
    covariance: np.ndarray = array(36)


class HypothesisWithPose(Message):
    ros_type = "vision_msgs/msg/ObjectHypothesisWithPose"
    hypothesis: ClassScore = ClassScore()
    pose: PoseWithCovariance = PoseWithCovariance()


class BoundingBox3D(Message):
    center: msg.Pose = msg.Pose()
    size: msg.Vector3 = msg.Vector3()


class Detection3D(Stamped):
    ros_type = "vision_msgs/msg/Detection3D"
    results: Sequence[HypothesisWithPose] = ()
    bbox: BoundingBox3D = BoundingBox3D()
    id: str = ""


class Detection3DArray(Stamped):
    ros_type = "vision_msgs/msg/Detection3DArray"
    detections: Sequence[Detection3D] = ()


class SolidPrimitive(Message):
    ros_type = "shape_msgs/msg/SolidPrimitive"
    type: int = 0
    dimensions: np.ndarray = array()


class MeshTriangle(Message):
    ros_type = "shape_msgs/msg/MeshTriangle"
    vertex_indices: np.ndarray = array(3, np.uint32)


class Mesh(Message):
    ros_type = "shape_msgs/msg/Mesh"
    triangles: Sequence[MeshTriangle] = ()
    vertices: Sequence[msg.Point] = ()


class CollisionObject(Stamped):
    ros_type = "moveit_msgs/msg/CollisionObject"
    id: str = ""
    operation: bytes = ADD
    pose: msg.Pose = msg.Pose()
    primitives: Sequence[SolidPrimitive] = ()
    primitive_poses: Sequence[msg.Pose] = ()
    meshes: Sequence[Mesh] = ()
    mesh_poses: Sequence[msg.Pose] = ()


class PointHeadRequest(Message):
    target: msg.PointStamped = msg.PointStamped()
    pointing_axis: msg.Vector3 = msg.Vector3()
    pointing_frame: str = ""
    min_duration: msg.Duration = msg.Duration()
    max_velocity: float = 0.0


class PointHeadFeedback(Message):
    pointing_angle_error: float = 0.0
