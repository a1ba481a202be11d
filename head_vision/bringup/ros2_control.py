"""What a launch gives ros2_control: its namespace, its description of the head and its controller."""

from dataclasses import dataclass, replace
from posixpath import basename, join
from typing import Any

from head_core import Head, InputError
from head_vision.bringup.hardware_description import describe_hardware
from head_vision.bringup.parameter_files import MARK, read_parameters, sections, values_for
from head_vision.ecosystem.wiring import BRIDGE, COLLISION_OBJECT, RELAY
from head_vision.runtime.node_spec import NodeSpec
from head_vision.runtime.parameters import nest

PLUGINS = {
    "mock": "mock_components/GenericSystem",
    "topic": "joint_state_topic_hardware_interface/JointStateTopicSystem",
}
# Not the usual names, which a robot's own manager and broadcaster have.
MANAGER, BROADCASTER = "head_controller_manager", "head_state_broadcaster"
BROADCASTER_TYPE = "joint_state_broadcaster/JointStateBroadcaster"


@dataclass(frozen=True)
class Control:
    """`hardware` is "mock", "topic" or a plugin's name, and `suite_namespace` that of our nodes."""

    head: Head
    hardware: str
    suite_namespace: str

    def __post_init__(self) -> None:
        if self.hardware not in PLUGINS and "/" not in self.hardware:
            raise InputError(
                "hardware is mock, topic, existing or a plugin such as my_package/MySystem, "
                f"not {self.hardware!r}"
            )
        if len(self._topic_parts) < 2:
            raise InputError(
                f"the profile's controller.topic must be CONTROLLER/TOPIC, such as "
                f"head_controller/joint_trajectory, not {self.head.profile.controller.topic!r}"
            )

    @property
    def namespace(self) -> str:
        """A mock has its own, so that neither its spawner nor its driver can reach a real controller."""
        return join(self.suite_namespace, "mock") if self.hardware == "mock" else self.suite_namespace

    @property
    def controller(self) -> str:
        return self._topic_parts[-2]

    def connect(self, spec: NodeSpec) -> NodeSpec:
        """A node, wired to this controller manager. What rests on a mock's joints reaches no planner."""
        if self.hardware != "mock":
            return spec
        states = {"joint_states": "joint_states"}
        names = {
            "head_driver": {self.head.profile.controller.topic: join(*self._topic_parts[-2:]), **states},
            RELAY: states,
            BRIDGE: {COLLISION_OBJECT.name: COLLISION_OBJECT.name},
        }.get(spec.node, {})
        mocked = {name: join(self.namespace, target) for name, target in names.items()}
        return replace(spec, remappings=spec.remappings | mocked)

    def parameters(self) -> dict[str, Any]:
        """The head's controllers.yaml, under the full names that its nodes have here."""
        assert self.head.folder
        given = sections(read_parameters(self.head.folder / "controllers.yaml"))
        given = [each if each.is_shared else replace(each, pattern=basename(each.pattern)) for each in given]

        def values(node: str) -> dict[str, Any]:
            return values_for(join(self.namespace, node), None, given)

        by_node = {
            MANAGER: values("controller_manager") | {f"{BROADCASTER}.type": BROADCASTER_TYPE},
            BROADCASTER: values("joint_state_broadcaster") | {"use_local_topics": False},
            self.controller: values(self.controller),
        }
        return {join(self.namespace, node): {MARK: nest(each)} for node, each in by_node.items()}

    def description(self) -> str:
        """The URDF as the controller manager needs it."""
        # The plugin's default topic names differ between its code and its README.
        of_topic = {
            "joint_commands_topic": join(self.namespace, "hardware/joint_commands"),
            "joint_states_topic": join(self.namespace, "hardware/joint_states"),
            "trigger_joint_command_threshold": "-1",
        }
        parameters = {"mock": {}, "topic": of_topic}.get(self.hardware)
        return describe_hardware(self.head, PLUGINS.get(self.hardware, self.hardware), parameters)

    @property
    def _topic_parts(self) -> list[str]:
        return self.head.profile.controller.topic.strip("/").split("/")
