"""The description that a robot's own robot_state_publisher announces."""

from collections.abc import Callable
from functools import partial
from typing import Any

from lxml import etree

from head_core import InputError
from head_vision.ecosystem.wiring import DESCRIPTIONS
from head_vision.runtime import messages as msg
from head_vision.runtime.stage import Stage
from head_vision.runtime.topics import Topic


def parse_urdf(text: str) -> Any:
    try:
        return etree.fromstring(text.encode(), etree.XMLParser(resolve_entities=False))
    except etree.XMLSyntaxError as error:
        raise InputError(f"the robot's description is not XML: {error}") from None


def follow_description(stage: Stage, changed: Callable[[Any], None]) -> None:
    """Hands each new one over, parsed. The one in the node's namespace outranks the root's."""
    heard: dict[Topic, str] = {}

    def chosen() -> str:
        return next((heard[topic] for topic in DESCRIPTIONS if topic in heard), "")

    def add(topic: Topic, message: msg.String) -> None:
        before, robot = chosen(), parse_urdf(message.data)
        heard[topic] = message.data
        if chosen() != before:
            changed(robot)

    for topic in DESCRIPTIONS:
        stage.subscribe(topic, partial(add, topic))
