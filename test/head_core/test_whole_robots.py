"""A whole robot's description, as makers ship it."""

import numpy as np
import pytest
from whole_robot import ARM, CAMERAS, LIFT, LIMIT, NECK, OPTICAL, head_folder, joint, robot, true_pose

from head_core import Head, InputError
from head_core.gaze import look_at
from head_vision.motion.goals import is_own_link
from head_vision.sim.settings import SceneSettings
from head_vision.sim.world import World

ANGLES = {"head_pan": 0.4, "head_tilt": -0.3}
XACRO = '<robot name="r" xmlns:xacro="http://www.ros.org/wiki/xacro">{}</robot>'
FLAWS = {
    "wheel": joint("wheel", "continuous", "chassis", "tyre", more=""),
    "broken arm": joint("elbow", "revolute", "torso", "arm", "0,1 nan", axis="0 0 0", more="<limit/>"),
    "broken bracket": joint("bracket", "fixed", "skull", "lamp", "1 2"),
    "finger": joint("finger", "prismatic", "torso", "tip", more='<mimic joint="gone"/>'),
    "floating": '<link name="world"/><joint name="free" type="floating"><parent link="world"/>'
    '<child link="chassis"/></joint>',
    "mesh and inertia": '<link name="cover"><collision><geometry><mesh filename="package://gone/a.dae"/>'
    '</geometry></collision><inertial><mass value="0"/><inertia ixx="1" iyy="0" izz="9"/></inertial></link>',
    "undeclared prefix": '<gazebo><sensor:camera name="a"/></gazebo>',
    "dashes in a comment": "<!-- ---- arm ---- -->",
    "transmission": '<transmission name="t"><joint name="head_pan"/></transmission>',
}


def assert_is_the_plain_head(head):
    truth = true_pose(robot(), "left_optical", "torso", ANGLES)
    assert np.allclose(head.pose("left_optical", ANGLES), truth, atol=1e-6)
    assert list(head.joints) == list(ANGLES)


@pytest.mark.parametrize("name", ["armar3", "bisight", "pan_tilt"])
def test_shipped_heads_are_read_as_mujoco_reads_them(name):
    head = Head.load(name)
    joints = dict(zip(head.joints, np.random.default_rng(0).uniform(-0.5, 0.5, 7), strict=False))
    for frame in head.profile.cameras:
        assert np.allclose(head.pose(frame, joints), true_pose(head.urdf, frame, "head_base", joints))


@pytest.mark.parametrize("flaw", FLAWS)
def test_the_rest_of_the_robot_does_not_matter(tmp_path, flaw):
    assert_is_the_plain_head(Head.load(head_folder(tmp_path, robot(LIFT, NECK, CAMERAS, FLAWS[flaw]))))


@pytest.mark.parametrize(
    "content",
    [
        robot().replace("<robot", '<robot xmlns="http://www.ros.org"'),
        '\n<?xml version="1.0"?>' + robot(),
        ('<?xml version="1.0" encoding="ISO-8859-1"?><!-- 90° -->' + robot()).encode("latin-1"),
        ('<?xml version="1.0" encoding="utf-16"?>' + robot()).encode("utf-16"),
    ],
    ids=["namespace", "blank line", "latin-1", "utf-16"],
)
def test_the_xml_may_be_written_in_any_usual_way(tmp_path, content):
    assert_is_the_plain_head(Head.load(head_folder(tmp_path, content)))


def test_the_simulator_needs_only_the_chains(tmp_path):
    head = Head.load(head_folder(tmp_path, robot(LIFT, NECK, CAMERAS, *FLAWS.values()), base="world"))
    with World(head, SceneSettings(objects=1)) as world:
        world.set(ANGLES)
        assert np.allclose(world.pose("left_optical"), true_pose(robot(), "left_optical", "torso", ANGLES))
        world.set(look_at(head, world.things()[0].pose[:3, 3], ANGLES))
        assert world.labels("left_optical")[24, 32] == 1


@pytest.mark.parametrize("kind", ["prismatic", "revolute", "planar"])
def test_the_base_moves_past_a_torso(tmp_path, kind):
    head = Head.load(
        head_folder(tmp_path, robot(LIFT.replace("prismatic", kind), NECK, CAMERAS, ARM), base="chassis")
    )
    assert head.profile.base == "torso"
    assert_is_the_plain_head(head)
    assert [link for link in ("chassis", "torso", "skull", "arm", "hand") if is_own_link(head, link)] == [
        "torso",
        "skull",
    ]


def test_the_base_stays_upright_on_a_torso_whose_link_is_not(tmp_path):
    lift = joint("lift", "prismatic", "chassis", "slide", rpy="0.3 1.57079633 0.2")
    lift += joint("plate", "fixed", "slide", "torso", rpy="1 0 0")
    urdf = robot(lift, NECK, CAMERAS)
    head = Head.load(head_folder(tmp_path, urdf, base="chassis"))
    stored = Head.from_urdf(head.profile, head.urdf)
    for each in (head, stored):
        assert np.allclose(
            each.pose("left_optical", ANGLES), true_pose(urdf, "left_optical", "chassis", ANGLES), atol=1e-6
        )


def eyes(multiplier):
    follows = f'<mimic joint="eye" multiplier="{multiplier}" offset="0.01"/>'
    return (
        joint("eye", "revolute", "skull", "left_eye", "0 0.04 0")
        + joint("other_eye", "revolute", "skull", "right_eye", "0 -0.04 0", more=LIMIT + follows)
        + joint("left_mount", "fixed", "left_eye", "left_optical", rpy=OPTICAL)
        + joint("right_mount", "fixed", "right_eye", "right_optical", rpy=OPTICAL)
    )


@pytest.mark.parametrize("multiplier", [-1, 1])
def test_an_eye_may_mimic_the_other(tmp_path, multiplier):
    urdf = robot(LIFT, NECK, eyes(multiplier))
    head = Head.load(head_folder(tmp_path, urdf, joints=[*ANGLES, "eye"], eyes=["eye"]))
    both = {"eye": 0.2, "other_eye": 0.2 * multiplier + 0.01}
    assert head.verging() == ["eye"]
    assert np.allclose(
        head.relative("right_optical", "left_optical", {"eye": 0.2}),
        true_pose(urdf, "right_optical", "left_optical", both),
    )
    with World(head, SceneSettings(objects=0)) as world:
        world.set(ANGLES | {"eye": 0.2})
        assert np.allclose(
            world.pose("right_optical"), true_pose(urdf, "right_optical", "torso", ANGLES | both)
        )
        world.set(look_at(head, np.array([0.8, 0.2, 0]), dict.fromkeys(head.joints, 0.0)))
        for frame in head.profile.cameras[: 1 + (multiplier < 0)]:
            assert np.allclose(np.linalg.solve(world.pose(frame), [0.8, 0.2, 0, 1])[:2], 0, atol=1e-3)


def test_vision_solves_a_tilt_that_two_joints_share(tmp_path):
    linkage = joint(
        "linkage",
        "revolute",
        "upper",
        "skull",
        axis="0 1 0",
        more='<mimic joint="head_tilt" multiplier="2"/>' + LIMIT,
    )
    urdf = robot(LIFT, NECK.replace('"skull"', '"upper"'), linkage, CAMERAS)
    seen = true_pose(urdf, "left_optical", "torso", ANGLES | {"linkage": -0.6})[:3, :3]
    solved, _ = Head.load(head_folder(tmp_path, urdf)).solve_joints(
        "left_optical", seen, dict.fromkeys(ANGLES, 0.0)
    )
    assert solved == pytest.approx(ANGLES, abs=1e-4)


def test_a_missing_speed_is_slow_until_the_profile_gives_one(tmp_path):
    urdf = robot(LIFT, NECK.replace("revolute", "continuous", 1).replace(LIMIT, "", 1), CAMERAS)
    assert Head.load(head_folder(tmp_path, urdf)).joints["head_pan"].speed == 0.5
    head = Head.load(head_folder(tmp_path, urdf, speeds=dict.fromkeys(ANGLES, 2)))
    assert [each.speed for each in head.joints.values()] == [2, 1]


def test_the_profile_adds_a_camera_that_the_urdf_lacks(tmp_path):
    frames = {"left_optical": {"parent": "skull", "xyz": [0.05, 0.04, 0], "rpy": OPTICAL.split()}}
    rigs = {"only": {"left": "left_optical"}}
    assert_is_the_plain_head(Head.load(head_folder(tmp_path, robot(LIFT, NECK), frames=frames, rigs=rigs)))


@pytest.mark.parametrize("where", ["near", "given", "installed"])
def test_a_xacro_finds_its_packages_and_takes_arguments(tmp_path, monkeypatch, where):
    far = tmp_path / "a/b/c/share"
    package = tmp_path / "src/repository/checkout" if where == "near" else far / "necks"
    package.mkdir(parents=True)
    (package / "package.xml").write_text("<package><name>necks</name></package>")
    neck = NECK.replace("0.02 0 0.1", "0.02 0 ${height / 2}")
    (package / "neck.xacro").write_text(
        XACRO.format(f'<xacro:macro name="neck" params="height">{neck}</xacro:macro>')
    )
    if where == "installed":
        (index := far / "ament_index/resource_index/packages").mkdir(parents=True)
        (index / "necks").touch()
        monkeypatch.setenv("AMENT_PREFIX_PATH", str(far.parent))
    body = (
        f'<link name="chassis"/>{LIFT}<xacro:include filename="$(find necks)/neck.xacro"/>'
        f'<xacro:neck height="$(arg height)"/><xacro:if value="$(arg cameras)">{CAMERAS}</xacro:if>'
        "<gazebo>$(find not_installed)/settings.yaml</gazebo>"
    )
    profile = {"urdf": "src/robot/robot.urdf.xacro", "package_paths": ["a/b/c"] * (where == "given")}
    folder = head_folder(tmp_path, XACRO.format(body), xacro_args={"height": 0.2, "cameras": True}, **profile)
    assert_is_the_plain_head(Head.load(folder))


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        (XACRO.format('<xacro:include filename="$(find gone)/a.xacro"/>'), "package 'gone' is neither"),
        (XACRO.format('<xacro:if value="$(arg arm)"/>'), "arm.*xacro_args"),
        ("<sdf/>", "root is <sdf>"),
        ("<robot>", "not a valid URDF"),
        (robot().replace("0.02 0 0.1", "0,02 0 0,1"), "'head_pan' has <origin xyz.*3 numbers"),
        (robot(LIFT, NECK.replace(LIMIT, ""), CAMERAS), "'head_pan' needs a <limit>"),
        (robot(LIFT, NECK.replace("0 1 0", "0 0 0"), CAMERAS), "axis of joint 'head_tilt' is zero"),
        (robot(LIFT, NECK.replace("revolute", "prismatic"), CAMERAS), "'head_pan' is prismatic"),
        (robot(LIFT, NECK, eyes(1)), "'eye' is not among the profile's joints"),
        (robot().replace('parent link="chassis"', 'parent link="skull"'), "loop"),
    ],
    ids=lambda value: value[:24],
)
def test_a_fault_in_the_chain_is_named(tmp_path, description, cause):
    with pytest.raises(InputError, match=cause):
        Head.load(head_folder(tmp_path, description))
