"""Records a simulated run with its truth."""

from itertools import cycle
from pathlib import Path
from typing import Any

from head_core import Head
from head_core.errors import InputError
from head_vision import bringup
from head_vision.bags.writer import Recorder
from head_vision.messages import SECOND, Message
from head_vision.stages.base import Job, Port, Stage, StageSettings
from head_vision.stages.local import Bus
from head_vision.stages.simulator import START
from head_vision.stages.wiring import MARKERS, Wiring

WIRING = Wiring(
    "head_vision.bags.simulate:Script", {"truth/objects": MARKERS}, calls=("set_offset", "move", "fixate")
)


class Script(Stage[StageSettings]):
    def __init__(self, settings: StageSettings, port: Port) -> None:
        super().__init__(settings, port)
        self._boxes: list[Message] = []

    def receive(self, topic: str, message: Message) -> None:
        self._boxes = list(message.markers)

    async def play(self, job: Job) -> None:
        """Sweeps through the stops in the request or, with none, looks at an object and around the room in
        turn."""
        profile = self.require_head().profile
        await self._pause(0.12)
        await self.ask("set_offset")
        for stop in job.request:
            await self.ask("move", name=list(profile.solved), position=list(stop))
            await self._pause(0.2)
        if job.request:
            return
        for box, pan in zip(cycle(self._boxes or [None]), cycle((0.45, -0.45))):
            if box:
                await self.ask("fixate", target={"point": box.pose.position})
                await self._pause(0.8)
            names = [*profile.solved, *profile.eyes]
            await self.ask("move", name=names, position=[pan] + [0.0] * (len(names) - 1), speed=0.4)

    async def _pause(self, seconds: float) -> None:
        end = self.port.now() + seconds
        await self.until(lambda: self.port.now() >= end)


def record(
    path: Path, name: str, seconds: float, settings: dict[str, Any], stops: list[tuple[float, float]]
) -> int:
    """Returns how many messages were written. With `stops`, it is a sweep that takes as long as it takes."""
    profile = Head.load(name).profile
    wide, narrow = profile.wide, profile.narrow
    cameras, topics = {f"{wide}/left"}, {"joint_states", "head/joint_states"}
    if not stops:
        cameras |= {f"{narrow}/left", f"{narrow}/right"} if profile.rigs[narrow].right else set()
        topics |= {"fixation", "truth/joint_states", "truth/objects"}
        topics |= {f"truth/{rig}/labels" for rig in (wide, narrow)}
    topics |= {f"{camera}/{part}" for camera in cameras for part in ("image_raw", "camera_info")}
    written, outcome = 0, dict[str, Any]()
    with Bus() as bus:
        script = bus.add(bringup.Placement("script", "/", {"head": name}), WIRING)
        for placement in bringup.simulation(name, ["head_driver"], {"sim_head": settings}):
            bus.add(placement)
        with Recorder(path) as recorder:

            def write(topic: str, message: Message) -> None:
                nonlocal written
                recorder.write(f"/{topic}", START + round(bus.time * SECOND), message)
                written += 1

            for topic in topics:
                bus.listen(f"/{topic}", lambda message, topic=topic: write(topic, message))  # type: ignore[misc]
            script.begin("play", Job(stops, finish=outcome.update))
            bus.run(lambda: outcome, float("inf") if stops else seconds)
            if outcome.get("error"):
                raise InputError(f"the simulated head stopped: {outcome['message']}")
    return written
