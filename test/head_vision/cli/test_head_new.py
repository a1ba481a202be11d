"""`head new`, from a whole robot's description to a head that loads."""

import numpy as np
import pytest
import yaml
from typer.testing import CliRunner
from whole_robot import ARM, CAMERAS, LIFT, LIMIT, NECK, OPTICAL, joint, robot, true_pose

from head_core import Head, InputError
from head_core.geometry import BODY_FROM_OPTICAL
from head_vision.bringup.ros2_control import Control
from head_vision.cli import app

REST = {"head_pan": 0.0, "head_tilt": 0.0}


@pytest.fixture
def new(tmp_path):
    def run(description, *arguments):
        (tmp_path / "robot.urdf").write_text(description)
        paths = [str(tmp_path / name) for name in ("robot.urdf", "mine")]
        result = CliRunner().invoke(app, ["head", "new", *paths, *arguments], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return Head.load(tmp_path / "mine")

    return run


def optical(*names, on="skull"):
    return "".join(joint(f"{name}_joint", "fixed", on, name, rpy=OPTICAL) for name in names)


def test_it_finds_the_head_and_not_the_wrist(new):
    wrist = joint("elbow", "revolute", "hand", "palm", axis="0 1 0") + optical("palm_optical", on="palm")
    head = new(robot(LIFT, ARM, wrist, NECK, CAMERAS))
    profile = head.profile
    assert (profile.base, profile.joints, profile.solved) == ("torso", tuple(REST), tuple(REST))
    assert profile.cameras == ["left_optical", "right_optical"]
    assert "\nlimits_confirmed: false\n" in (head.folder / "profile.yaml").read_text()
    parameters = Control(head, "mock", "/").parameters()
    assert parameters["/mock/head_controller"]["ros__parameters"]["joints"] == list(REST)


@pytest.mark.parametrize(
    ("links", "cameras", "depth"),
    [
        ("gyro infra1 infra2 depth color", "color", True),
        ("infra1 infra2 depth", "infra1 infra2", False),
        ("narrow_l narrow_r rgb wide_r wide_l", "wide_l wide_r narrow_l narrow_r", False),
        ("imu only", "only", False),
    ],
)
def test_it_pairs_the_cameras(new, links, cameras, depth):
    head = new(robot(LIFT, NECK, optical(*(f"cam_{name}_optical" for name in links.split()))))
    assert head.profile.cameras == [f"cam_{name}_optical" for name in cameras.split()]
    assert head.rig().depth == depth


def test_a_humanoid_with_y_up_gets_an_upright_base(new):
    urdf = robot(
        joint("torso_yaw", "revolute", "chassis", "chest", rpy="1.57079633 0 -1.57079633", axis="0 1 0"),
        joint("neck_pitch", "revolute", "chest", "neck", "0 0.2 0", axis="1 0 0"),
        joint("neck_yaw", "revolute", "neck", "skull", axis="0 1 0", more=LIMIT.replace('"1"', '"50000"')),
        joint("l_pan", "revolute", "skull", "l_eye", "0.03 0.1 0", "0 0 3.14159265", "0 1 0"),
        joint(
            "r_pan",
            "revolute",
            "skull",
            "r_eye",
            "-0.03 0.1 0",
            "0 0 3.14159265",
            "0 1 0",
            LIMIT + '<mimic joint="l_pan" multiplier="-1"/>',
        ),
    )
    head = new(urdf, "--camera", "l_eye,r_eye")
    profile = head.profile
    assert profile.joints == ("neck_pitch", "neck_yaw", "l_pan")
    assert (profile.solved, profile.eyes) == (("neck_yaw", "neck_pitch"), ("l_pan",))
    assert head.joints["neck_yaw"].speed == 1
    rest = head.pose("l_eye", dict.fromkeys(profile.joints, 0.0))
    assert np.allclose(rest[:3, :3], BODY_FROM_OPTICAL, atol=1e-6)
    assert np.allclose(rest[:3, 3], (0, 0.03, 0.1), atol=1e-6)
    angles = {"neck_pitch": 0.2, "neck_yaw": -0.5, "l_pan": 0.1}
    assert np.allclose(head.pose("l_eye", angles), true_pose(head.urdf, "l_eye", profile.base, angles))


@pytest.mark.parametrize(("facing", "forward"), [("+x", 1), ("-x", -1)])
def test_it_mounts_a_camera(new, facing, forward):
    head = new(robot(LIFT, NECK), "--mount", "skull", f"--facing={facing}", "--set", "rigs.main.depth=true")
    pose = true_pose(head.urdf, head.rig().left, "chassis", {})
    assert np.allclose(pose[:3, 1:3].T, [(0, 0, -1), (forward, 0, 0)], atol=1e-6)
    assert head.rig().depth


def test_each_choice_can_be_overridden(new):
    head = new(
        robot(),
        *["--camera", "eye=right_optical,depth", "--joint", "head_tilt", "--joint", "head_pan"],
        *["--set", "absolute=[]", "--set", "speeds.head_pan=0.3", "--set", "controller.type=forward"],
        *["--set", "controller.topic=neck/commands", "--base", "torso"],
    )
    assert head.rig("eye").left == "right_optical" and head.rig().depth
    assert head.profile.absolute == () and head.joints["head_pan"].speed == 0.3
    controllers = yaml.safe_load((head.folder / "controllers.yaml").read_text())
    assert controllers["/**/neck"]["ros__parameters"] == {
        "joints": ["head_tilt", "head_pan"],
        "interface_name": "position",
    }


def test_a_xacro_keeps_its_arguments(new):
    xacro = (
        robot()
        .replace("0.02 0 0.1", "0 0 $(arg neck)")
        .replace("<link", '<xacro:arg name="neck" default="1"/><link', 1)
    )
    head = new(
        xacro.replace("<robot", '<robot xmlns:xacro="http://www.ros.org/wiki/xacro"'), "--arg", "neck:=0.3"
    )
    assert head.pose("neck", REST)[2, 3] == 0.3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "--mount"),
        (["--camera", "skul"], "did you mean 'skull'"),
        (["--camera", "neck"], "turned by head_pan"),
        (["--mount", "skull", "--facing", "+y"], "tilts the camera"),
        (["--mount", "skull", "--joint", "head_pna"], "did you mean 'head_pan'"),
        (["--mount", "skull", "--set", "sovled=a"], "did you mean 'solved'"),
        (["--mount", "skull", "--set", "rigs=3"], "rigs.NAME.KEY"),
    ],
)
def test_a_refusal_names_the_cause_and_writes_nothing(new, tmp_path, arguments, cause):
    with pytest.raises(InputError, match=cause):
        new(robot(LIFT, NECK), *arguments)
    assert not (tmp_path / "mine").exists()


def test_it_overwrites_only_when_told(new):
    new(robot())
    with pytest.raises(InputError, match="--overwrite"):
        new(robot())
    assert new(robot(), "--overwrite", "--set", "fixed_base=true").profile.fixed_base
