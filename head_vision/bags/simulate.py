"""Records a simulated run with its truth."""

from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any, cast

import numpy as np

from head_core import Head
from head_core.errors import InputError
from head_vision.bags.writer import Recorder
from head_vision.bringup.suite import simulation_nodes
from head_vision.runtime import messages as msg
from head_vision.runtime import operations, topics
from head_vision.runtime.bus import Bus
from head_vision.runtime.messages import SECOND, Message
from head_vision.runtime.node_spec import NodeSpec
from head_vision.runtime.operations import Empty, FixateRequest, MoveRequest, Result, SetOffsetRequest
from head_vision.runtime.stage import Goal, Port, Stage, StageSettings
from head_vision.runtime.topics import Topic
from head_vision.runtime.wiring import Wiring
from head_vision.stages.sim_head import START

WIRING = Wiring(
    "head_vision.bags.simulate:Script",
    (topics.TRUE_BOXES,),
    calls=(operations.SET_OFFSET, operations.MOVE, operations.FIXATE),
)


class Script(Stage[StageSettings]):
    def __init__(self, settings: StageSettings, port: Port) -> None:
        super().__init__(settings, port)
        self.stops: list[tuple[float, float]] = []
        self._boxes: list[msg.Marker] = []
        self.subscribe(topics.TRUE_BOXES, lambda message: self._boxes.extend(message.markers))

    async def play(self, _: Goal[Empty, Empty]) -> Result:
        """Sweeps through the stops or, with none, looks at an object and around the room in turn."""
        profile = self.require_head().profile
        await self._pause(0.12)
        await self.ask(operations.SET_OFFSET, SetOffsetRequest())
        for stop in self.stops:
            await self.ask(operations.MOVE, MoveRequest(profile.solved, np.array(stop)))
            await self._pause(0.2)
        for box, pan in () if self.stops else zip(cycle(self._boxes or [None]), cycle((0.45, -0.45))):
            if box:
                await self.ask(operations.FIXATE, FixateRequest(msg.PointStamped(point=box.pose.position)))
                await self._pause(0.8)
            names = [*profile.solved, *profile.eyes]
            await self.ask(
                operations.MOVE, MoveRequest(names, np.array([pan] + [0.0] * (len(names) - 1)), speed=0.4)
            )
        return Result()

    async def _pause(self, seconds: float) -> None:
        end = self.port.now() + seconds
        await self.until(lambda: self.port.now() >= end)


def record(
    path: Path, name: str, seconds: float, settings: dict[str, Any], stops: list[tuple[float, float]]
) -> int:
    """Returns how many messages were written. With `stops`, it is a sweep that takes as long as it takes."""
    profile = Head.load(name).profile
    wide, narrow = profile.wide, profile.narrow
    cameras = {f"{wide}/left"}
    recorded: set[Topic] = {topics.JOINT_STATES, topics.HEAD_JOINT_STATES}
    if not stops:
        cameras |= {f"{narrow}/left", f"{narrow}/right"} if profile.rigs[narrow].right else set()
        recorded |= {topics.DEPTH.under(narrow)} if profile.rigs[narrow].depth else set()
        cameras |= {f"{narrow}/left"} if profile.rigs[narrow].depth else set()
        recorded |= {topics.FIXATION, topics.TRUE_JOINT_STATES, topics.TRUE_BOXES}
        recorded |= {topics.TRUE_LABELS.under(f"truth/{rig}") for rig in (wide, narrow)}
    recorded |= {topics.IMAGE_RAW.under(each) for each in cameras} | {
        topics.CAMERA_INFO.under(each) for each in cameras
    }
    written = 0
    with Bus() as bus:
        script = cast(Script, bus.add(NodeSpec("script", "/", {"head": name}), WIRING).stage)
        script.stops = stops
        for spec in simulation_nodes(name, ["head_driver"], {"sim_head": settings}):
            bus.add(spec)
        with Recorder(path) as recorder:

            def write(topic: Topic, message: Message) -> None:
                nonlocal written
                recorder.write(topic, START + round(bus.time * SECOND), message)
                written += 1

            for topic in recorded:
                bus.listen(f"/{topic}", partial(write, topic))
            call = script.start(script.play, Empty())
            bus.run(lambda: call.result, float("inf") if stops else seconds)
            if call.result and call.result.error:
                raise InputError(f"the simulated head stopped: {call.result.message}")
    return written
