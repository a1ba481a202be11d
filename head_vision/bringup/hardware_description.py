"""The URDF that the head's own controller manager gets: it names no hardware but the head's."""

from collections.abc import Collection, Mapping
from typing import Any

from lxml import etree

from head_core import Head

ANY_READING = 1e4  # radians


def describe_hardware(head: Head, plugin: str, parameters: Mapping[str, str] | None) -> str:
    """`parameters` replace those of the URDF's hardware; None keeps them."""
    robot, joints = etree.fromstring(head.urdf.encode()), head.profile.joints
    for block in robot.findall("ros2_control"):
        _keep_only(block, joints)
    if not robot.findall("ros2_control") or parameters is not None:
        _gather(robot)
    for name in joints:
        joint = next(iter(robot.xpath("ros2_control/joint[@name=$name]", name=name)), None)
        if joint is None:
            joint = etree.SubElement(robot.find("ros2_control"), "joint", name=name)
        for interface in ("command_interface", "state_interface"):
            _child(joint, interface, name="position")
    for block in robot.findall("ros2_control"):
        hardware = _child(block, "hardware")
        _child(hardware, "plugin").text = plugin
        for name, value in (parameters or {}).items():
            _child(hardware, "param", name=name).text = value
    _open_raw_limits(robot, set(joints) - set(head.profile.absolute))
    return etree.tostring(robot, encoding="unicode")


def _keep_only(block: Any, joints: Collection[str]) -> None:
    """The rest belongs to the robot's own manager, and must not be opened twice."""
    others = [each for each in block.findall("joint") if each.get("name") not in joints]
    if len(others) == len(block.findall("joint")):
        block.getparent().remove(block)
    elif others:
        for each in others + block.xpath("sensor | gpio"):
            block.remove(each)
        for each in block.findall("transmission"):
            if not set(each.xpath("joint/@name")) <= set(joints):
                block.remove(each)


def _gather(robot: Any) -> None:
    """Puts the joints into one new block, without what only their real hardware has."""
    joints = robot.findall("ros2_control/joint")
    etree.strip_elements(robot, "ros2_control")
    etree.SubElement(robot, "ros2_control", name="head", type="system").extend(joints)


def _child(parent: Any, tag: str, **attributes: str) -> Any:
    """It is added if it is missing."""
    found = [each for each in parent.findall(tag) if attributes.items() <= dict(each.attrib).items()]
    return found[0] if found else etree.SubElement(parent, tag, attributes)


def _open_raw_limits(robot: Any, joints: Collection[str]) -> None:
    """A manager that enforces limits, as Kilted's does, applies them to raw readings. For a joint with an
    offset they would lie in the wrong place, so there only the driver holds them."""
    for name in joints:
        for limit in robot.xpath("joint[@name=$name][@type='revolute']/limit", name=name):
            limit.attrib.update({"lower": str(-ANY_READING), "upper": str(ANY_READING)})
        further_limits = (
            "joint[@name=$name]/safety_controller | ros2_control/joint[@name=$name]"
            "/command_interface[@name='position']/param[@name='min' or @name='max']"
        )
        for element in robot.xpath(further_limits, name=name):
            element.getparent().remove(element)
