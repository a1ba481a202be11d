"""A simulated head: controller commands in; cameras, joint states and the truth out."""

from active_seg.objects.box import Box
from head_core.settings import setting
from head_vision import messages, results
from head_vision.messages import SECOND, Message
from head_vision.sim.mechanics import Mechanics
from head_vision.sim.settings import MechanicsSettings, SceneSettings
from head_vision.stages.base import Port, Stage, StageSettings

JOINT_PERIOD = SECOND // 50
START = SECOND  # a stamp of zero means "now" in ROS


class Settings(StageSettings):
    frame_rate: float = setting(15.0, "Frames a second of simulated time.", 0.5, 200)
    speed: float = setting(1.0, "Simulated seconds for each real one, at the most.", 0.01, 100)
    scene: SceneSettings = SceneSettings()
    mechanics: MechanicsSettings = MechanicsSettings()


class Simulator(Stage[Settings]):
    """It draws only the cameras that somebody reads."""

    settings_type = Settings
    idle_wait = 0.004

    def __init__(self, settings: Settings, port: Port) -> None:
        from head_vision.sim.world import World

        super().__init__(settings, port)
        self.profile = self.require_head().profile
        self.world = World(self.require_head(), settings.scene)
        self.mechanics = Mechanics(self.require_head(), settings.mechanics, settings.scene.seed)
        self._next_joints, self._next_frame = START, START + JOINT_PERIOD // 3
        self._due = port.now()

    def warm(self) -> None:
        self.world.look(self.require_head().rig().left)

    def receive(self, topic: str, message: Message) -> None:
        if self.profile.controller.type == "forward":
            self.mechanics.follow(list(self.profile.joints), [0.0], [list(message.data)])
        else:
            times = [messages.nanoseconds(point.time_from_start) / SECOND for point in message.points]
            stamp = messages.stamp_of(message)
            self.mechanics.follow(
                list(message.joint_names),
                times,
                [list(point.positions) for point in message.points],
                (stamp - START) / SECOND if stamp else None,
            )

    def work(self) -> bool:
        if self.port.now() < self._due - 1e-9:
            return False
        # A computer that falls behind slows the world down; it does not skip.
        self._due = max(self._due + JOINT_PERIOD / SECOND / self.settings.speed, self.port.now() - 0.1)
        drew = False
        while self._next_frame <= self._next_joints:
            drew |= self._film(self._next_frame)
            self._next_frame += round(SECOND / self.settings.frame_rate)
        stamp = self._next_joints
        self._next_joints = self._next_joints + JOINT_PERIOD
        self.mechanics.advance((stamp - START) / SECOND)
        self.port.publish("joint_states", messages.joint_state(stamp, self.mechanics.encoders))
        if self.port.wanted("/clock"):
            self.port.publish("/clock", {"clock": messages.time(stamp)})
        if stamp == START:
            header = messages.header(stamp, self.profile.base)
            boxes = [
                results.box_marker(
                    header, "truth", thing.label, Box(thing.pose, thing.size), (0.1, 0.9, 0.3, 0.2)
                )
                for thing in self.world.things()
            ]
            self.port.publish("truth/objects", {"markers": boxes})
        return drew

    def close(self) -> None:
        self.world.close()

    def _film(self, stamp: int) -> bool:
        port, world, drew = self.port, self.world, False
        self.mechanics.advance((stamp - START) / SECOND)
        world.set(self.mechanics.true, (stamp - START) / SECOND)
        if port.wanted("truth/joint_states"):
            port.publish("truth/joint_states", messages.joint_state(stamp, self.mechanics.true))
        for name, rig in self.profile.rigs.items():
            for side, frame in (("left", rig.left), ("right", rig.right))[: 1 + bool(rig.right)]:
                header = messages.header(stamp, frame)
                needs_depth = side == "left" and port.wanted(f"truth/{name}/depth")
                if port.wanted(f"{name}/{side}/camera_info"):
                    port.publish(
                        f"{name}/{side}/camera_info", messages.camera_info(header, world.cameras[frame])
                    )
                if port.wanted(f"{name}/{side}/image_raw") or needs_depth:
                    (image, depth), drew = world.look(frame), True
                    port.publish(f"{name}/{side}/image_raw", messages.image(header, image))
                    if needs_depth:
                        port.publish(f"truth/{name}/depth", messages.image(header, depth))
            if port.wanted(f"truth/{name}/labels"):
                port.publish(
                    f"truth/{name}/labels",
                    messages.image(messages.header(stamp, rig.left), world.labels(rig.left)),
                )
            if port.wanted(f"truth/{name}/pose"):
                port.publish(
                    f"truth/{name}/pose",
                    {
                        "header": messages.header(stamp, self.profile.base),
                        "pose": messages.pose(world.pose(rig.left)),
                    },
                )
        return drew
