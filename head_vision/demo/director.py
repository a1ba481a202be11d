"""The demo's scripts. The director is a stage like any other, and uses the suite as a user's program
would."""

from collections.abc import Callable
from typing import Any

import numpy as np

from head_core.geometry import wrap
from head_vision import messages
from head_vision.messages import SECOND, Message
from head_vision.report.moments import Collector, Moment
from head_vision.stages import wiring
from head_vision.stages.base import Job, Port, Stage, StageSettings
from head_vision.stages.sync import JointHistory

SWEEP = {"lower": [-0.9, 0.0], "upper": [0.9, 0.3]}
ROUND = ((0.55, 0.1), (-0.55, 0.2), (0.5, 0.18), (-0.5, 0.08), (0.0, 0.15))  # pan and tilt while it watches
WATCH_SPEED = 0.22  # of the speed limit
TABLE_VIEW = {"name": ["head_tilt", "eye_tilt"], "position": [-0.35, 0.17]}

# Each topic with its name in a Moment, and its type.
WATCHED = {
    "{wide}/left/image_raw": ("image", wiring.IMAGE),
    "localization/pose": ("localization/pose", wiring.POSE),
    "foreground/mask": ("foreground/mask", wiring.IMAGE),
    "foreground/known": ("foreground/known", wiring.IMAGE),
    "foreground/regions": ("foreground/regions", wiring.REGIONS),
    "truth/joint_states": ("truth/joint_states", wiring.JOINTS),
    "truth/{wide}/labels": ("truth/figure", wiring.IMAGE),
    "truth/{wide}/pose": ("truth/pose", "geometry_msgs/msg/PoseStamped"),
}
INSPECTED = {
    "{narrow}/left/camera_info": ("raw_info", wiring.INFO),
    "{narrow}/rect/image": ("rect/image", wiring.IMAGE),
    "{narrow}/rect/camera_info": ("rect/camera_info", wiring.INFO),
    "{narrow}/disparity": ("disparity", wiring.DISPARITY),
    "{narrow}/segmentation/labels": ("segmentation/labels", wiring.IMAGE),
    "{narrow}/segmentation/object": ("segmentation/object", wiring.OBJECT),
    "truth/{narrow}/labels": ("truth/objects", wiring.IMAGE),
}
ALWAYS = {
    "head/joint_states": wiring.JOINTS,
    "truth/objects": wiring.MARKERS,
    "/diagnostics": "diagnostic_msgs/msg/DiagnosticArray",
}


def wiring_for(topics: dict[str, tuple[str, str]]) -> wiring.Wiring:
    takes = ALWAYS | {topic: kind for topic, (_, kind) in topics.items()}
    return wiring.Wiring(
        "head_vision.demo.director:Director", takes, calls=("set_offset", "teach", "home", "move", "explore")
    )


class Director(Stage[StageSettings]):
    """Each script is a job whose request is a function that takes the share done."""

    def __init__(self, settings: StageSettings, port: Port) -> None:
        super().__init__(settings, port)
        self.names: dict[str, str] = {}
        self.on_moment: Callable[[Moment], None] = lambda _: None
        self.collector = Collector(2.0, lambda moment: self.on_moment(moment))
        self.work_ms: dict[str, float] = {}
        self.true_boxes: list[Message] = []
        self._joints, self._truth, self._seen = JointHistory(), JointHistory(), dict[str, int]()

    def watch(self, topics: dict[str, tuple[str, str]], on_moment: Callable[[Moment], None]) -> None:
        self.names = wiring.expand({topic: name for topic, (name, _) in topics.items()}, self.head)
        self.on_moment = on_moment

    def receive(self, topic: str, message: Message) -> None:
        if topic == "/diagnostics":
            self.work_ms |= {
                s.name.partition(":")[0]: float(v.value)
                for s in message.status
                for v in s.values
                if v.key == "work_ms"
            }
        elif topic == "truth/objects":
            self.true_boxes = list(message.markers)
        elif topic == "head/joint_states":
            self._joints.add(message)
        else:
            self._seen[self.names[topic]] = messages.stamp_of(message)
            self.collector.add(self.names[topic], message)
            if topic == "truth/joint_states":
                self._truth.add(message)

    async def teach_room(self, job: Job) -> dict[str, Any]:
        await self._wait(0.2)
        await self.ask("set_offset")  # on this first day the encoders are known to be right
        taught = await self.ask(
            "teach", 600, lambda feedback: job.request(feedback.done / feedback.total), **SWEEP
        )
        return {"views": taught.views}

    async def home_and_watch(self, job: Job) -> dict[str, Any]:
        await self.until(
            lambda: {"localization/pose", "foreground/regions", "truth/figure"} <= self._seen.keys(),
            60,
            "first results",
        )
        await self._wait(0.2)
        began = self.port.now()
        pose = (await self.ask("home")).pose
        seconds = self.port.now() - began
        await self._wait(0.3)
        stamp = await self.until(
            lambda: self._truth.newest if self._joints.at(self._truth.newest) else None, 20, "true joints"
        )
        homed, true = self._joints.at(stamp), self._truth.at(stamp)
        error = np.linalg.norm(wrap([homed[name] - true[name] for name in pose.name]))
        for done, stop in enumerate(ROUND):
            job.request(done / len(ROUND))
            await self.ask("move", 120, name=list(pose.name), position=list(stop), speed=WATCH_SPEED)
        await self._wait(0.3)
        start = {name: float(np.degrees(true[name])) for name in pose.name}
        return {
            "homing_error_deg": float(np.degrees(error)),
            "homing_seconds": seconds,
            "power_up_deg": start,
        }

    async def inspect_objects(self, job: Job) -> dict[str, Any]:
        await self.until(
            lambda: self.true_boxes and {"disparity", "truth/objects"} <= self._seen.keys(),
            60,
            "first results",
        )
        await self._wait(0.2)
        await self.ask("move", 60, **TABLE_VIEW)
        found = await self.ask(
            "explore", 600, lambda feedback: job.request(feedback.found / len(self.true_boxes))
        )
        await self._wait(0.3)
        return {"objects": list(found.objects)}

    async def _wait(self, seconds: float) -> None:
        """Of the simulator's time."""
        await self.until(lambda: self._joints.newest > 0, 120, "head/joint_states")
        end = self._joints.newest + seconds * SECOND
        await self.until(lambda: self._joints.newest >= end, 60, "head/joint_states")
