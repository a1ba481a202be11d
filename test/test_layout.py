import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from head_core import Head
from head_vision import reference
from head_vision.bringup.environment import PRIVATE_DOMAINS, private_environment
from head_vision.bringup.suite import rviz_layout, suite_nodes
from head_vision.runtime.bus import Bus
from head_vision.runtime.parameters import entries
from head_vision.runtime.topics import (
    CAMERA_POSE,
    CLICKED_POINT,
    EXCLUDE,
    HARDWARE_COMMANDS,
    IGNORE,
    INCLUDE,
    PLACE_OBJECT,
)
from head_vision.runtime.wiring import NODES, expand

ROOT = Path(__file__).parent.parent
ROS = {"rclpy", "rosbags", "launch", "launch_ros", "cv_bridge", "message_filters"}


def imported_names(path):
    """In full, also those that a function imports."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{each.name}" for each in node.names)


def imports(path):
    return {name.split(".")[0] for name in imported_names(path)}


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


# Within a package, each folder or file may import only those before it.
ORDER = {
    "active_seg": (
        "stereo segmentation scene regions objects following proposals "
        "fixation_segmenter scene_segmenter training"
    ),
    "persistent_bg": "memory localization activity foreground maintenance teaching daylight",
    "head_vision": (
        "files runtime motion behaviors sim report stages ecosystem reference bringup bags doctor nodes "
        "demo cli __main__"
    ),
}


@pytest.mark.parametrize("package", ORDER)
def test_imports_run_one_way_between_a_packages_folders(package):
    order = ORDER[package].split()
    for path in set((ROOT / package).rglob("*.py")) - {ROOT / package / "__init__.py"}:
        own = path.relative_to(ROOT / package).with_suffix("").parts[0]
        used = {name.split(".")[1] for name in imported_names(path) if name.startswith(f"{package}.")}
        assert used <= set(order[: order.index(own) + 1]), path


def test_no_files_import_each_other_in_a_circle():
    paths = [path for package in ("head_core", *ORDER) for path in (ROOT / package).rglob("[!_]*.py")]
    modules = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in paths}
    graph = {
        module: {each for name in imported_names(path) for each in (name, name.rpartition(".")[0])}
        & modules.keys()
        for module, path in modules.items()
    }
    assert set(TopologicalSorter(graph).static_order()) == modules.keys()


def test_the_stages_folder_holds_one_file_for_each_node():
    assert {path.stem for path in (ROOT / "head_vision/stages").glob("[!_]*.py")} == NODES.keys()


@pytest.mark.parametrize("head", ["armar3", "bisight"])
@pytest.mark.parametrize("node", sorted(NODES.keys() - {"motor_bridge", "image_splitter"}))
def test_a_stage_subscribes_and_serves_as_the_wiring_table_says(head, node):
    with Bus() as bus:
        host = bus.add(suite_nodes(head, [node])[0])
        assert host.stage.handlers.keys() <= set(host.subscriptions)
        assert host.stage.servers.keys() == set(NODES[node].serves)


def test_only_the_nodes_import_rclpy():
    assert {
        path.parent.name for path in (ROOT / "head_vision").rglob("*.py") if "rclpy" in imports(path)
    } == {"nodes"}


def test_the_reference_page_is_what_the_code_declares():
    assert (ROOT / "docs/reference.md").read_text() == reference.page(), "run: make docs"


def test_every_setting_has_a_description_and_every_number_a_range():
    for wiring in NODES.values():
        for entry in entries(wiring.load().settings_type):
            assert entry.description
            assert type(entry.default) not in (int, float) or entry.low <= entry.default <= entry.high


def published(name, namespace):
    head = Head.load(name)
    specs = suite_nodes(name, NODES, namespace=namespace)
    return specs, {
        each.resolve(topic.name): topic.kind.ros_type
        for each in specs
        for topic in expand(NODES[each.node].publishers, head)
    }


@pytest.mark.parametrize("name", ["armar3", "bisight"])
def test_every_input_of_the_suite_has_a_source_of_its_type(name):
    specs, sources = published(name, "/robot")
    for each in specs:
        for topic in expand(NODES[each.node].subscriptions, Head.load(name)):
            assert (
                topic
                in (CLICKED_POINT, HARDWARE_COMMANDS, INCLUDE, EXCLUDE, IGNORE, CAMERA_POSE, PLACE_OBJECT)
                or sources[each.resolve(topic.name)] == topic.kind.ros_type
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
    manager = rviz_layout(Head.load(name), "/robot")["Visualization Manager"]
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
    for domain in PRIVATE_DOMAINS:
        monkeypatch.setenv("ROS_DOMAIN_ID", str(domain))
        environment = private_environment()
        assert environment["ROS_DOMAIN_ID"] not in ("0", str(domain))
        assert environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
    with pytest.raises(ValueError, match="robot"):
        private_environment(0)
