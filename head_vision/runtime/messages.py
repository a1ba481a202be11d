"""The ROS messages that stages exchange, as typed dataclasses that need no ROS.

Each has the fields of its ROS definition; a test compares them. `adopt` makes one from a message of rclpy or
of a bag.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, ClassVar, TypeVar, cast, dataclass_transform, get_args, get_type_hints

import numpy as np

SECOND = 10**9  # stamps are integer nanoseconds
BY_ROS_TYPE: dict[str, type["Message"]] = {}


@dataclass_transform(eq_default=False, frozen_default=True)
class Message:
    ros_type: ClassVar[str] = ""

    def __init_subclass__(cls, package: str = "") -> None:
        dataclass(cls, eq=False, frozen=True)
        if package:
            cls.ros_type = f"{package}/msg/{cls.__name__}"
            BY_ROS_TYPE[cls.ros_type] = cls


M = TypeVar("M", bound=Message)


def adopt(kind: type[M], foreign: object) -> M:
    """Arrays are shared, not copied."""
    converters = _converters(cast(Hashable, kind))
    return kind(
        **{
            # ROS 1 spells the matrices of CameraInfo in capitals.
            name: convert(getattr(foreign, name if hasattr(foreign, name) else name.upper()))
            for name, convert in converters.items()
        }
    )


@cache
def _converters(kind: Any) -> dict[str, Callable[[Any], Any]]:
    def converter(hint: Any) -> Callable[[Any], Any]:
        if elements := get_args(hint):
            convert = converter(elements[0])
            return lambda items: [convert(item) for item in items]
        if hint is np.ndarray:
            return np.asarray
        return partial(adopt, hint) if issubclass(hint, Message) else hint

    return {name: converter(hint) for name, hint in get_type_hints(kind).items() if name != "ros_type"}


def array(length: int = 0, dtype: type = np.float64) -> np.ndarray:
    """Declares a field that holds numbers."""
    return field(default_factory=lambda: np.zeros(length, dtype))


class Time(Message, package="builtin_interfaces"):
    sec: int = 0
    nanosec: int = 0


class Duration(Time, package="builtin_interfaces"):
    pass


class Clock(Message, package="rosgraph_msgs"):
    clock: Time = Time()


class Header(Message, package="std_msgs"):
    stamp: Time = Time()
    frame_id: str = ""


class Stamped(Message):
    header: Header = Header()


class ColorRGBA(Message, package="std_msgs"):
    r: float = 0.0
    g: float = 0.0
    b: float = 0.0
    a: float = 0.0


class String(Message, package="std_msgs"):
    data: str = ""


class Float32(Message, package="std_msgs"):
    data: float = 0.0


class Float64MultiArray(Message, package="std_msgs"):
    data: np.ndarray = array()


class Vector3(Message, package="geometry_msgs"):
    x: float = 0.0
    y: float = 0.0
    z: float = 0.0


class Point(Vector3, package="geometry_msgs"):
    pass


class PointStamped(Stamped, package="geometry_msgs"):
    point: Point = Point()


class Quaternion(Message, package="geometry_msgs"):
    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    w: float = 1.0


class Pose(Message, package="geometry_msgs"):
    position: Point = Point()
    orientation: Quaternion = Quaternion()


class PoseStamped(Stamped, package="geometry_msgs"):
    pose: Pose = Pose()


class Transform(Message, package="geometry_msgs"):
    translation: Vector3 = Vector3()
    rotation: Quaternion = Quaternion()


class TransformStamped(Stamped, package="geometry_msgs"):
    child_frame_id: str = ""
    transform: Transform = Transform()


class TFMessage(Message, package="tf2_msgs"):
    transforms: Sequence[TransformStamped] = ()


class Image(Stamped, package="sensor_msgs"):
    height: int = 0
    width: int = 0
    encoding: str = ""
    is_bigendian: int = 0
    step: int = 0
    data: np.ndarray = array(0, np.uint8)


class CompressedImage(Stamped, package="sensor_msgs"):
    format: str = ""
    data: np.ndarray = array(0, np.uint8)


AnyImage = Image | CompressedImage


class RegionOfInterest(Message, package="sensor_msgs"):
    x_offset: int = 0
    y_offset: int = 0
    height: int = 0
    width: int = 0
    do_rectify: bool = False


class CameraInfo(Stamped, package="sensor_msgs"):
    height: int = 0
    width: int = 0
    distortion_model: str = ""
    d: np.ndarray = array()
    k: np.ndarray = array(9)
    r: np.ndarray = array(9)
    p: np.ndarray = array(12)
    binning_x: int = 0
    binning_y: int = 0
    roi: RegionOfInterest = RegionOfInterest()


class JointState(Stamped, package="sensor_msgs"):
    name: Sequence[str] = ()
    position: np.ndarray = array()
    velocity: np.ndarray = array()
    effort: np.ndarray = array()


class PointField(Message, package="sensor_msgs"):
    name: str = ""
    offset: int = 0
    datatype: int = 0
    count: int = 0


class PointCloud2(Stamped, package="sensor_msgs"):
    height: int = 0
    width: int = 0
    fields: Sequence[PointField] = ()
    is_bigendian: bool = False
    point_step: int = 0
    row_step: int = 0
    data: np.ndarray = array(0, np.uint8)
    is_dense: bool = False


class DisparityImage(Stamped, package="stereo_msgs"):
    image: Image = Image()
    f: float = 0.0
    t: float = 0.0
    valid_window: RegionOfInterest = RegionOfInterest()
    min_disparity: float = 0.0
    max_disparity: float = 0.0
    delta_d: float = 0.0


class JointTrajectoryPoint(Message, package="trajectory_msgs"):
    positions: np.ndarray = array()
    velocities: np.ndarray = array()
    accelerations: np.ndarray = array()
    effort: np.ndarray = array()
    time_from_start: Duration = Duration()


class JointTrajectory(Stamped, package="trajectory_msgs"):
    joint_names: Sequence[str] = ()
    points: Sequence[JointTrajectoryPoint] = ()


class MeshFile(Message, package="visualization_msgs"):
    filename: str = ""
    data: np.ndarray = array(0, np.uint8)


class UVCoordinate(Message, package="visualization_msgs"):
    u: float = 0.0
    v: float = 0.0


class Marker(Stamped, package="visualization_msgs"):
    ns: str = ""
    id: int = 0
    type: int = 0
    action: int = 0
    pose: Pose = Pose()
    scale: Vector3 = Vector3()
    color: ColorRGBA = ColorRGBA()
    lifetime: Duration = Duration()
    frame_locked: bool = False
    points: Sequence[Point] = ()
    colors: Sequence[ColorRGBA] = ()
    texture_resource: str = ""
    texture: CompressedImage = CompressedImage()
    uv_coordinates: Sequence[UVCoordinate] = ()
    text: str = ""
    mesh_resource: str = ""
    mesh_file: MeshFile = MeshFile()
    mesh_use_embedded_materials: bool = False


class MarkerArray(Message, package="visualization_msgs"):
    markers: Sequence[Marker] = ()


class KeyValue(Message, package="diagnostic_msgs"):
    key: str = ""
    value: str = ""


class DiagnosticStatus(Message, package="diagnostic_msgs"):
    name: str = ""
    message: str = ""
    values: Sequence[KeyValue] = ()


class DiagnosticArray(Stamped, package="diagnostic_msgs"):
    status: Sequence[DiagnosticStatus] = ()


class Fixation(Stamped, package="head_vision_msgs"):
    id: int = 0
    released: bool = False
    point: Point = Point()


class Lease(Message, package="head_vision_msgs"):
    id: int = 0
    error: str = ""
    message: str = ""


class ObjectHypothesis(Stamped, package="head_vision_msgs"):
    fixation_id: int = 0
    found: bool = False
    reason: str = ""
    id: int = 0
    settled: bool = False
    pending: bool = False
    confidence: float = 0.0
    centroid: Point = Point()
    covariance: np.ndarray = array(9)
    box_pose: Pose = Pose()
    box_size: Vector3 = Vector3()
    has_plane: bool = False
    plane: np.ndarray = array(4)


class FixatedView(Message, package="head_vision_msgs"):
    object: ObjectHypothesis = ObjectHypothesis()
    width: int = 0
    height: int = 0
    intrinsics: np.ndarray = array(4)
    baseline: float = 0.0
    vergence_error: float = 0.0
    image: np.ndarray = array(0, np.uint8)
    disparity: np.ndarray = array(0, np.float32)
    mask: np.ndarray = array(0, np.uint8)
    points: np.ndarray = array(0, np.float32)
    colours: np.ndarray = array(0, np.uint8)


class GraspAxis(Message, package="head_vision_msgs"):
    centre: Point = Point()
    direction: Vector3 = Vector3()
    width: float = 0.0


class MappedObject(Message, package="head_vision_msgs"):
    id: int = 0
    confidence: float = 0.0
    first_seen: Time = Time()
    last_seen: Time = Time()
    centroid: Point = Point()
    covariance: np.ndarray = array(9)
    gaze_point: Point = Point()
    box_pose: Pose = Pose()
    box_size: Vector3 = Vector3()
    shape: str = ""
    shape_pose: Pose = Pose()
    shape_size: Vector3 = Vector3()
    grasp_axes: Sequence[GraspAxis] = ()
    rests_on: int = 0
    has_plane: bool = False
    plane: np.ndarray = array(4)
    vertices: np.ndarray = array(0, np.float32)
    triangles: np.ndarray = array(0, np.uint32)


class ObjectChange(Message, package="head_vision_msgs"):
    kind: str = ""
    id: int = 0
    stamp: Time = Time()


class Table(Message, package="head_vision_msgs"):
    id: int = 0
    pose: Pose = Pose()
    size: Vector3 = Vector3()


class MappedObjects(Stamped, package="head_vision_msgs"):
    base_pose: Pose = Pose()
    objects: Sequence[MappedObject] = ()
    changes: Sequence[ObjectChange] = ()
    tables: Sequence[Table] = ()


class HeadPose(Stamped, package="head_vision_msgs"):
    found: bool = False
    reason: str = ""
    name: Sequence[str] = ()
    position: np.ndarray = array()
    covariance: np.ndarray = array()
    camera: Pose = Pose()
    zoom: float = 0.0


class ForegroundRegion(Message, package="head_vision_msgs"):
    x: int = 0
    y: int = 0
    width: int = 0
    height: int = 0
    area: int = 0
    direction: Vector3 = Vector3()
    id: int = 0
    age: float = 0.0
    kind: str = ""


class ForegroundRegions(Stamped, package="head_vision_msgs"):
    pose: HeadPose = HeadPose()
    reason: str = ""
    regions: Sequence[ForegroundRegion] = ()


class RoomChange(Message, package="head_vision_msgs"):
    stamp: Time = Time()
    region: ForegroundRegion = ForegroundRegion()
    objects: np.ndarray = array(0, np.uint32)
    reason: str = ""
