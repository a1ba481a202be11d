import ast
import re
from pathlib import Path

import pytest

from head_core import Head
from head_vision import bringup, reference
from head_vision.stages.wiring import NODES, expand

ROOT = Path(__file__).parent.parent
ROS = {"rclpy", "rosbags", "launch", "launch_ros", "cv_bridge", "message_filters"}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (
                name.split(".")[0]
                for name in (
                    [node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
                )
            )


@pytest.mark.parametrize(
    ("package", "barred"),
    [
        ("head_core", {"active_seg", "persistent_bg", "head_vision"}),
        ("active_seg", {"persistent_bg", "head_vision"}),
        ("persistent_bg", {"active_seg", "head_vision"}),
    ],
)
def test_imports_run_one_way_and_libraries_know_no_ros(package, barred):
    for path in (ROOT / package).rglob("*.py"):
        assert not {name for name in imports(path) if name in barred | ROS or name.endswith("_msgs")}, path
        assert not re.search(r"\bprint\(", path.read_text()), path


def test_only_the_nodes_import_rclpy():
    assert {
        path.parent.name for path in (ROOT / "head_vision").rglob("*.py") if "rclpy" in imports(path)
    } == {"nodes"}


def test_the_reference_page_is_what_the_code_declares():
    assert (ROOT / "docs/reference.md").read_text() == reference.page(), "run: make docs"


def test_every_setting_has_a_description_and_every_number_a_range():
    for wiring in NODES.values():
        for entry in reference.entries(wiring.load().settings_type):
            assert entry.description
            assert type(entry.default) not in (int, float) or entry.low <= entry.default <= entry.high


def published(name, namespace):
    head = Head.load(name)
    placements = bringup.suite(name, NODES, namespace=namespace)
    return placements, {
        each.resolve(topic): kind
        for each in placements
        for topic, kind in expand(NODES[each.node].gives, head).items()
    }


@pytest.mark.parametrize("name", ["armar3", "bisight"])
def test_every_input_of_the_suite_has_a_source_of_its_type(name):
    placements, sources = published(name, "/robot")
    for each in placements:
        for topic, kind in expand(NODES[each.node].takes, Head.load(name)).items():
            assert (
                topic in ("clicked_point", "hardware/joint_commands") or sources[each.resolve(topic)] == kind
            )


@pytest.mark.parametrize("name", ["armar3", "bisight"])
def test_rviz_shows_published_topics_with_displays_that_take_their_types(name):
    # The classes are those of rviz_default_plugins' plugins_description.xml in Jazzy.
    takes = {
        "Image": "Image",
        "PointCloud2": "PointCloud2",
        "MarkerArray": "MarkerArray",
        "Grid": None,
        "RobotModel": None,
    }
    sources = published(name, "/robot")[1] | {
        f"/robot/overlay/{kind}": "sensor_msgs/msg/Image"
        for kind in ("segmentation", "disparity", "foreground")
    }
    manager = bringup.rviz(Head.load(name), "/robot")["Visualization Manager"]
    for display in manager["Displays"]:
        package, kind = display["Class"].split("/")
        assert package == "rviz_default_plugins"
        assert takes[kind] is None or sources[display["Topic"]["Value"]].endswith(f"/{takes[kind]}")
    assert [tool["Class"] for tool in manager["Tools"]] == [
        "rviz_default_plugins/MoveCamera",
        "rviz_default_plugins/PublishPoint",
    ]
    assert manager["Tools"][1]["Topic"]["Value"] == "/robot/clicked_point"


def test_a_private_environment_is_never_the_users(monkeypatch):
    for domain in bringup.PRIVATE_DOMAINS:
        monkeypatch.setenv("ROS_DOMAIN_ID", str(domain))
        environment = bringup.private_environment()
        assert environment["ROS_DOMAIN_ID"] not in ("0", str(domain))
        assert environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
    with pytest.raises(ValueError, match="robot"):
        bringup.private_environment(0)
