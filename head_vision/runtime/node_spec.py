"""One node as it is to be started: its namespace, parameters and remappings."""

import json
from dataclasses import dataclass, field
from posixpath import join
from typing import Any

from head_vision.runtime.parameters import flatten


@dataclass(frozen=True)
class NodeSpec:
    node: str
    namespace: str = "/"
    parameters: dict[str, Any] = field(default_factory=dict)  # nested like the node's settings
    remappings: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return join(self.namespace, self.node)

    def resolve(self, topic: str) -> str:
        return join(self.namespace, self.remappings.get(topic, topic))

    def ros_arguments(self) -> list[str]:
        remaps = [f"__ns:={self.namespace}", *(f"{topic}:={name}" for topic, name in self.remappings.items())]
        values = [
            f"{name}:={json.dumps(value, ensure_ascii=False)}"
            for name, value in flatten(self.parameters).items()
        ]
        return [
            "--ros-args",
            *(part for remap in remaps for part in ("-r", remap)),
            *(part for value in values for part in ("-p", value)),
        ]
