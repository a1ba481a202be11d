"""What a launch gives ros2_control: its namespace, its description of the head and its controller."""

from dataclasses import dataclass, replace
from posixpath import join
from typing import Any

from lxml import etree

from head_core import Head, InputError
from head_core.settings import read_yaml
from head_vision.runtime.node_spec import NodeSpec

PLUGINS = {
    "mock": "mock_components/GenericSystem",
    "topic": "joint_state_topic_hardware_interface/JointStateTopicSystem",
}
ANY_READING = 1e4  # radians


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

    def connect(self, driver: NodeSpec) -> NodeSpec:
        """The driver, wired to this controller manager."""
        if self.hardware != "mock":
            return driver
        topics = {
            self.head.profile.controller.topic: join(self.namespace, *self._topic_parts[-2:]),
            "joint_states": join(self.namespace, "joint_states"),
        }
        return replace(driver, remappings=driver.remappings | topics)

    def parameters(self) -> dict[str, Any]:
        """The head's controllers.yaml, for its nodes in any namespace."""
        assert self.head.folder
        by_node = read_yaml(self.head.folder / "controllers.yaml")
        return {
            f"/**/{node.rpartition('/')[2]}"
            if "ros__parameters" in values and not node.endswith("*")
            else node: values
            for node, values in by_node.items()
        }

    def description(self) -> str:
        """The URDF as the controller manager needs it."""
        robot = etree.fromstring(self.head.urdf.encode())
        self._choose_plugin(robot)
        self._open_raw_limits(robot)
        return etree.tostring(robot, encoding="unicode")

    @property
    def _topic_parts(self) -> list[str]:
        return self.head.profile.controller.topic.strip("/").split("/")

    def _choose_plugin(self, robot: Any) -> None:
        if not (plugins := robot.findall("ros2_control/hardware/plugin")):
            raise InputError(f"{self.head.profile.urdf} has no <ros2_control> tag with a hardware plugin")
        # The plugin's default topic names differ between its code and its README.
        parameters = {
            "joint_commands_topic": join(self.namespace, "hardware/joint_commands"),
            "joint_states_topic": join(self.namespace, "hardware/joint_states"),
            "trigger_joint_command_threshold": "-1",
        }
        for plugin in plugins:
            plugin.text = PLUGINS.get(self.hardware, self.hardware)
            for name, value in parameters.items() if self.hardware == "topic" else ():
                etree.SubElement(plugin.getparent(), "param", name=name).text = value

    def _open_raw_limits(self, robot: Any) -> None:
        """A manager that enforces limits, as Kilted's does, applies them to raw readings. For a joint with an
        offset they would lie in the wrong place, so there only the driver holds them."""
        profile = self.head.profile
        for name in set(profile.joints) - set(profile.absolute):
            for limit in robot.xpath("joint[@name=$name][@type='revolute']/limit", name=name):
                limit.attrib.update({"lower": str(-ANY_READING), "upper": str(ANY_READING)})
            further_limits = (
                "joint[@name=$name]/safety_controller | ros2_control/joint[@name=$name]"
                "/command_interface[@name='position']/param[@name='min' or @name='max']"
            )
            for element in robot.xpath(further_limits, name=name):
                element.getparent().remove(element)
