"""A simulated head: controller commands in; cameras, joint states and the truth out."""

import numpy as np

from active_seg.objects.box import Box
from head_core import InputError
from head_core.settings import setting
from head_vision.runtime import convert, results, topics
from head_vision.runtime import messages as msg
from head_vision.runtime.messages import SECOND
from head_vision.runtime.stage import Port, Stage, StageSettings
from head_vision.runtime.topics import Command, command_topic
from head_vision.sim.mechanics import Mechanics
from head_vision.sim.settings import MechanicsSettings, SceneSettings

JOINT_PERIOD = SECOND // 50
UNDERGROUND = np.array([0.0, 0.0, -9.0])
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
        self.subscribe(command_topic(self.require_head()), self._follow)
        self.subscribe(topics.PLACE_OBJECT, self._place)
        self._taken, self._boxes_due = set[int](), True

    def warm(self) -> None:
        self.world.look(self.require_head().rig().left)

    def _follow(self, message: Command) -> None:
        if isinstance(message, msg.Float64MultiArray):
            self.mechanics.follow(list(self.profile.joints), [0.0], [list(message.data)])
        else:
            times = [convert.nanoseconds(point.time_from_start) / SECOND for point in message.points]
            stamp = convert.stamp_of(message)
            self.mechanics.follow(
                list(message.joint_names),
                times,
                [list(point.positions) for point in message.points],
                (stamp - START) / SECOND if stamp else None,
            )

    def _place(self, box: msg.Marker) -> None:
        """Puts an object's centre where the marker's is, or takes the object away."""
        things = {thing.label: thing for thing in self.world.things()}
        target = convert.to_vector(box.pose.position)
        if box.id not in things or not np.isfinite(target).all():
            raise InputError(f"the id must be one of {list(things)}, and the position finite")
        self._taken = self._taken | {box.id} if box.action == results.DELETE else self._taken - {box.id}
        self.world.push(
            box.id, (UNDERGROUND if box.id in self._taken else target) - things[box.id].pose[:3, 3]
        )
        self._boxes_due = True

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
        self.port.publish(topics.JOINT_STATES, convert.joint_state(stamp, self.mechanics.encoders))
        if self.has_subscribers(topics.CLOCK):
            self.port.publish(topics.CLOCK, msg.Clock(convert.time(stamp)))
        if self._boxes_due:
            self._boxes_due, header = False, convert.header(stamp, self.profile.base)
            boxes = [
                results.box_marker(
                    header,
                    "truth",
                    thing.label,
                    None if thing.label in self._taken else Box(thing.pose, thing.size),
                    (0.1, 0.9, 0.3, 0.2),
                )
                for thing in self.world.things()
            ]
            self.port.publish(topics.TRUE_BOXES, msg.MarkerArray(boxes))
        return drew

    def close(self) -> None:
        self.world.close()

    def _film(self, stamp: int) -> bool:
        port, world, drew = self.port, self.world, False
        self.mechanics.advance((stamp - START) / SECOND)
        world.set(self.mechanics.true, (stamp - START) / SECOND)
        if self.has_subscribers(topics.TRUE_JOINT_STATES):
            port.publish(topics.TRUE_JOINT_STATES, convert.joint_state(stamp, self.mechanics.true))
        for name, rig in self.profile.rigs.items():
            true_depth, true_labels = (
                topics.TRUE_DEPTH.under(f"truth/{name}"),
                topics.TRUE_LABELS.under(f"truth/{name}"),
            )
            for side, frame in (("left", rig.left), ("right", rig.right))[: 1 + bool(rig.right)]:
                header = convert.header(stamp, frame)
                images, infos = (
                    topics.IMAGE_RAW.under(f"{name}/{side}"),
                    topics.CAMERA_INFO.under(f"{name}/{side}"),
                )
                needs_depth = side == "left" and self.has_subscribers(true_depth)
                if self.has_subscribers(infos):
                    port.publish(infos, convert.camera_info(header, world.cameras[frame]))
                measured = topics.DEPTH.under(name)
                is_measured = rig.depth and self.has_subscribers(measured)
                if self.has_subscribers(images) or needs_depth or is_measured:
                    (image, depth), drew = world.look(frame), True
                    port.publish(images, convert.image(header, image))
                    if needs_depth:
                        port.publish(true_depth, convert.image(header, depth))
                    if is_measured:
                        millimetres = (
                            np.nan_to_num(1e3 * world.measure(frame, image, depth)).round().astype(np.uint16)
                        )
                        port.publish(measured, convert.image(header, millimetres))
            if self.has_subscribers(true_labels):
                port.publish(
                    true_labels, convert.image(convert.header(stamp, rig.left), world.labels(rig.left))
                )
            if self.has_subscribers(true_pose := topics.TRUE_POSE.under(f"truth/{name}")):
                header = convert.header(stamp, self.profile.base)
                port.publish(true_pose, msg.PoseStamped(header, convert.pose(world.pose(rig.left))))
        return drew
