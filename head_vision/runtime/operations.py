"""The suite's services and actions, with the types of their requests, results and feedback."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Self, TypeVar

import numpy as np

from head_vision.runtime.messages import (
    HeadPose,
    MappedObjects,
    Message,
    ObjectHypothesis,
    PointStamped,
    RoomChange,
    Time,
    array,
)


class Empty(Message):
    pass


class Result(Message):
    """Of an action. `error` is empty on success."""

    error: str = ""
    message: str = ""

    @classmethod
    def failure(cls, error: str, message: str) -> Self:
        return cls(error=error, message=message)


class Response(Result):
    """Of one of the suite's own services."""

    success: bool = True

    @classmethod
    def failure(cls, error: str, message: str) -> Self:
        return cls(error=error, message=message, success=False)


class StandardResponse(Message):
    """Of a service of std_srvs. It has no `error`, so its message starts with it."""

    success: bool = True
    message: str = ""

    @classmethod
    def failure(cls, error: str, message: str) -> Self:
        return cls(success=False, message=f"{error}: {message}")


Q = TypeVar("Q", bound=Message)  # a request
R = TypeVar("R", bound=Result | StandardResponse)
F = TypeVar("F", bound=Message)  # feedback


@dataclass(frozen=True)
class Operation(Generic[Q, R, F]):
    """A service or an action."""

    name: str
    ros_type: str
    request: type[Q]
    result: type[R]
    feedback: type[F]

    @property
    def is_action(self) -> bool:
        return self.ros_type.split("/")[1] == "action"


class LocalizeRequest(Message):
    homing: bool = False


class LocalizeResponse(Response):
    pose: HeadPose = HeadPose()


class AddViewRequest(Message):
    not_before: Time = Time()
    sweep: int = 0
    replace: bool = False


class AddViewResponse(Response):
    confirmed: bool = False
    views: int = 0


class SetBoolRequest(Message):
    data: bool = False


class UpdateObjectsResponse(Response):
    map: MappedObjects = MappedObjects()


class ClaimResponse(Response):
    lease: int = 0


class SetOffsetRequest(Message):
    stamp: Time = Time()
    name: Sequence[str] = ()
    position: np.ndarray = array()
    from_vision: bool = False
    lease: int = 0


class TransformPointRequest(Message):
    point: PointStamped = PointStamped()


class TransformPointResponse(Response):
    point: PointStamped = PointStamped()


class MoveRequest(Message):
    name: Sequence[str] = ()
    position: np.ndarray = array()
    relative: bool = False
    speed: float = 0.0
    lease: int = 0


class MoveResult(Result):
    arrived: Time = Time()


class MotionFeedback(Message):
    remaining: float = 0.0


class FixateRequest(Message):
    target: PointStamped = PointStamped()
    lease: int = 0
    max_velocity: float = 0.0
    min_duration: float = 0.0


class FixateResult(Result):
    fixation_id: int = 0


class HomeResult(Result):
    pose: HeadPose = HeadPose()


class TeachRequest(Message):
    lower: np.ndarray = array()
    upper: np.ndarray = array()
    replace: bool = False


class TeachResult(Result):
    views: int = 0


class TeachFeedback(Message):
    done: int = 0
    total: int = 0


class SegmentObjectRequest(Message):
    target: PointStamped = PointStamped()
    use_pixel: bool = False
    pixel: np.ndarray = array(2)
    min_confidence: float = 0.0


class SegmentObjectResult(Result):
    object: ObjectHypothesis = ObjectHypothesis()
    object_in_base: ObjectHypothesis = ObjectHypothesis()


class ExploreRequest(Message):
    limit: int = 0


class ExploreResult(Result):
    objects: Sequence[ObjectHypothesis] = ()
    map: MappedObjects = MappedObjects()
    looked_at: np.ndarray = array(0, np.uint32)


class ExploreFeedback(Message):
    found: int = 0


class WatchRequest(Message):
    duration: float = 0.0


class WatchResult(Result):
    looks: int = 0
    changes: Sequence[RoomChange] = ()
    map: MappedObjects = MappedObjects()


class WatchFeedback(Message):
    looks: int = 0
    changes: Sequence[RoomChange] = ()
    reason: str = ""


_SERVICE, _ACTION = "head_vision_msgs/srv", "head_vision_msgs/action"
LOCALIZE = Operation("localize", f"{_SERVICE}/Localize", LocalizeRequest, LocalizeResponse, Empty)
ADD_VIEW = Operation("add_view", f"{_SERVICE}/AddView", AddViewRequest, AddViewResponse, Empty)
ACCEPT_CHANGE = Operation("accept_change", "std_srvs/srv/Trigger", Empty, StandardResponse, Empty)
UNDO_CHANGE = Operation("undo_change", "std_srvs/srv/Trigger", Empty, StandardResponse, Empty)
FREEZE = Operation("freeze", "std_srvs/srv/SetBool", SetBoolRequest, StandardResponse, Empty)
UPDATE_OBJECTS = Operation("objects/update", f"{_SERVICE}/UpdateObjects", Empty, UpdateObjectsResponse, Empty)
CLEAR_OBJECTS = Operation("objects/clear", "std_srvs/srv/Trigger", Empty, StandardResponse, Empty)
CLAIM = Operation("claim", f"{_SERVICE}/Claim", Empty, ClaimResponse, Empty)
SET_OFFSET = Operation("set_offset", f"{_SERVICE}/SetOffset", SetOffsetRequest, Response, Empty)
TRANSFORM_POINT = Operation(
    "transform_point", f"{_SERVICE}/TransformPoint", TransformPointRequest, TransformPointResponse, Empty
)
MOVE = Operation("move", f"{_ACTION}/Move", MoveRequest, MoveResult, MotionFeedback)
FIXATE = Operation("fixate", f"{_ACTION}/Fixate", FixateRequest, FixateResult, MotionFeedback)
HOME = Operation("home", f"{_ACTION}/Home", Empty, HomeResult, Empty)
TEACH = Operation("teach", f"{_ACTION}/Teach", TeachRequest, TeachResult, TeachFeedback)
SEGMENT_OBJECT = Operation(
    "segment_object", f"{_ACTION}/SegmentObject", SegmentObjectRequest, SegmentObjectResult, Empty
)
EXPLORE = Operation("explore", f"{_ACTION}/Explore", ExploreRequest, ExploreResult, ExploreFeedback)
WATCH = Operation("watch", f"{_ACTION}/Watch", WatchRequest, WatchResult, WatchFeedback)
