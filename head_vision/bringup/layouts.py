"""The shipped layouts of rviz and Foxglove, adapted to a launch or to a result bag."""

import json
from collections.abc import Collection
from pathlib import Path
from posixpath import join
from typing import Any

import yaml

from head_core import Head
from head_core.settings import read_yaml
from head_vision.bringup.ecosystem import OWN_DESCRIPTION
from head_vision.bringup.suite import CONFIG, rviz_layout

RVIZ, FOXGLOVE = "results.rviz", "results.foxglove.json"


def live_layout(head: Head, namespace: str, has_own_description: bool) -> dict[str, Any]:
    layout = rviz_layout(head, namespace)
    for display in layout["Visualization Manager"]["Displays"]:
        if has_own_description and "Description Topic" in display:
            display["Description Topic"]["Value"] = join(namespace, OWN_DESCRIPTION.name)
    return layout


def write_result_layouts(folder: Path, frame: str, topics: Collection[str]) -> None:
    """They show only these topics, in this fixed frame."""
    rviz = read_yaml(CONFIG / RVIZ)
    manager = rviz["Visualization Manager"]
    manager["Global Options"]["Fixed Frame"] = frame
    manager["Displays"] = [
        each for each in manager["Displays"] if "Topic" not in each or each["Topic"]["Value"] in topics
    ]
    (folder / RVIZ).write_text(yaml.safe_dump(rviz, sort_keys=False))

    foxglove = json.loads((CONFIG / FOXGLOVE).read_text())
    panels = foxglove["configById"] = {
        name: panel
        for name, panel in foxglove["configById"].items()
        if "imageMode" not in panel or panel["imageMode"]["imageTopic"] in topics
    }
    scene = panels["3D!scene"]
    scene["followTf"] = frame
    scene["topics"] = {name: look for name, look in scene["topics"].items() if name in topics}
    foxglove["layout"] = _with_only(foxglove["layout"], panels)
    (folder / FOXGLOVE).write_text(json.dumps(foxglove, indent=2) + "\n")


def _with_only(tiles: Any, panels: Collection[str]) -> Any:
    """Foxglove's tree of split tiles, without those of other panels."""
    if isinstance(tiles, str):
        return tiles if tiles in panels else None
    first, second = (_with_only(tiles[side], panels) for side in ("first", "second"))
    return tiles | {"first": first, "second": second} if first and second else first or second
