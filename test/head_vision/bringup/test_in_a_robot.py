"""What a launch makes of a parent launch, of parameter files and of a whole robot's URDF."""

import pytest
from lxml import etree
from robot_with_arm import robot_with_arm

from head_core import Head, InputError
from head_vision.bringup import environment
from head_vision.bringup.parent_launch import Parent
from head_vision.bringup.ros2_control import Control
from head_vision.bringup.suite import suite_nodes
from head_vision.bringup.user_parameters import UserParameters
from head_vision.runtime.parameters import flatten


@pytest.mark.parametrize(
    ("pushed", "own", "top"),
    [
        (None, "", "/"),
        ("/lab", "", "/lab"),
        ("/lab", "eyes", "/lab/eyes"),
        ("/lab", "lab", "/lab"),
        ("/lab", "/a", "/a"),
    ],
)
def test_the_namespace_lies_in_the_parents(pushed, own, top):
    assert Parent.of({"ros_namespace": pushed}, own).namespace == top


def test_a_parents_remaps_reach_a_rigs_nodes_but_never_join_a_mock_to_a_real_controller():
    rules = [
        ("peripheral/left/image_raw", "/cam/image"),
        ("head_controller/joint_trajectory", "/neck/joint_trajectory"),
        ("/tf", "tf"),
    ]
    parent = Parent.of({"ros_namespace": "/lab", "ros_remaps": rules}, "")
    stereo, driver = suite_nodes("bisight", ["stereo_disparity", "head_driver"], namespace="/lab")
    assert parent.remap(stereo).resolve("left/image_raw") == "/cam/image"
    assert parent.remap(stereo).resolve("/tf") == "/lab/tf"
    assert parent.remap(driver).resolve("/lab/head_controller/joint_trajectory") == "/neck/joint_trajectory"
    mocked = parent.remap(Control(Head.load("bisight"), "mock", "/lab").connect(driver))
    assert next(iter(mocked.remappings.values())) == "/lab/mock/head_controller/joint_trajectory"


FILE = """
/**/foveal/stereo_disparity:
  ros__parameters: {sync_tolerance: 0.03}
/**:
  ros__parameters: {use_sim_time: true, sync_tolerance: 0.01}
/**:
  ros__parameters: {wheel_radius: 0.1}
lab:
  head_driver:
    ros__parameters: {speed: 0.5}
stereo_disparity:
  align_rows: false
"""


def test_each_node_gets_its_own_share_of_the_parameters(tmp_path):
    (path := tmp_path / "robot.yaml").write_text(FILE)
    given = [("slack", "0.04"), ("speed", 0.9), ("head", "other"), ("robot_name", "r2")]
    parameters = UserParameters(Parent.of({"global_params": given}, "").parameters, str(path))
    specs = suite_nodes("armar3", ["stereo_disparity", "head_driver"], namespace="/lab")
    wide, narrow, driver = (flatten(parameters.apply(each).parameters) for each in specs)
    assert (wide["sync_tolerance"], narrow["sync_tolerance"], narrow["align_rows"]) == (0.01, 0.03, False)
    assert driver == {"head": "armar3", "use_sim_time": True, "speed": 0.5, "slack": 0.04}
    assert parameters.unused() == [f"{path}: no node of this launch takes wheel_radius under /**"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("head_driver: {ros__parameters: {sped: 1}}", "did you mean 'speed'"),
        ("/**: {ros__parameters: {speed: 7}}", "less than or equal to 1"),
        ("head_drivr: {speed: 1}", "did you mean 'head_driver'"),
        ("ros__parameters: {speed: 1}", "under a node's name"),
    ],
)
def test_a_wrong_parameter_is_refused_with_its_cause(tmp_path, text, cause):
    (path := tmp_path / "robot.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        UserParameters((), str(path)).apply(*suite_nodes("bisight", ["head_driver"]))


SHARED = '<joint name="pan"><command_interface name="velocity"/></joint><gpio name="gripper"/></ros2_control>'


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize(
    ("hardware", "plugin"), [("mock", "mock_components/GenericSystem"), ("my/Neck", "my/Neck")]
)
def test_the_manager_gets_the_heads_joints_and_no_others(tmp_path, is_shared, hardware, plugin):
    folder = robot_with_arm(tmp_path / "robot")
    if is_shared:
        urdf = tmp_path / "robot/robot.urdf"
        text = urdf.read_text().replace("</ros2_control>", SHARED)
        urdf.write_text(text.replace("</hardware>", '<param name="port">usb</param></hardware>'))
    [block] = etree.fromstring(Control(Head.load(folder), hardware, "/").description()).findall(
        "ros2_control"
    )
    assert [each.get("name") for each in block if each.tag != "hardware"] == ["pan", "tilt"]
    assert block.findtext("hardware/plugin") == plugin
    assert block.findtext("hardware/param") == ("usb" if is_shared and hardware != "mock" else None)
    assert len(block.xpath("joint/*[@name='position']")) == 4


@pytest.mark.parametrize(("distribution", "variable"), [("jazzy", "FASTRTPS"), ("kilted", "FASTDDS")])
def test_each_distribution_gets_its_own_variable_for_the_profile(monkeypatch, distribution, variable):
    monkeypatch.setattr("os.environ", {"ROS_DISTRO": distribution})
    assert list(environment.transport_environment()) == [f"{variable}_DEFAULT_PROFILES_FILE"]
    monkeypatch.setattr("os.environ", {"ROS_DISTRO": distribution, environment.OLD_VARIABLE: "mine.xml"})
    assert not environment.transport_environment()
    assert environment.private_environment()[environment.OLD_VARIABLE] == environment.DDS_PROFILE
