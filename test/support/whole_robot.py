"""A mobile manipulator's URDF with the flaws of shipped ones, and MuJoCo's reading of a URDF as truth."""

import numpy as np
import yaml
from lxml import etree

from head_core.geometry import rigid
from head_vision.sim.renderer import mujoco

LIMIT = '<limit lower="-1.2" upper="1.2" velocity="1" effort="1"/>'
OPTICAL = "-1.57079633 0 -1.57079633"
PROFILE = {
    "urdf": "robot.urdf",
    "base": "torso",
    "joints": ["head_pan", "head_tilt"],
    "solved": ["head_pan", "head_tilt"],
    "rigs": {"only": {"left": "left_optical", "right": "right_optical", "width": 64, "height": 48}},
}


def joint(name, kind, parent, child, xyz="0 0 0", rpy="0 0 0", axis="0 0 1", more=LIMIT):
    """With its child link."""
    return (
        f'<link name="{child}"/><joint name="{name}" type="{kind}"><parent link="{parent}"/>'
        f'<child link="{child}"/><origin xyz="{xyz}" rpy="{rpy}"/><axis xyz="{axis}"/>{more}</joint>\n'
    )


LIFT = joint("lift", "prismatic", "chassis", "torso", "0 0 0.8")
NECK = joint("head_pan", "revolute", "torso", "neck", "0.02 0 0.1") + joint(
    "head_tilt", "revolute", "neck", "skull", "0.01 0 0.05", axis="0 1 0"
)
CAMERAS = joint("left_mount", "fixed", "skull", "left_optical", "0.05 0.04 0", OPTICAL) + joint(
    "right_mount", "fixed", "skull", "right_optical", "0.05 -0.04 0", OPTICAL
)
ARM = joint("shoulder", "revolute", "torso", "arm") + joint("wrist", "fixed", "arm", "hand")


def robot(*parts):
    return '<robot name="r"><link name="chassis"/>\n' + "".join(parts or (LIFT, NECK, CAMERAS)) + "</robot>"


def head_folder(folder, description, **profile):
    profile = PROFILE | profile
    (folder / profile["urdf"]).parent.mkdir(parents=True, exist_ok=True)
    (folder / profile["urdf"]).write_bytes(
        description if isinstance(description, bytes) else description.encode()
    )
    (folder / "profile.yaml").write_text(yaml.safe_dump(profile))
    return folder


def true_pose(urdf, link, origin, joints):
    """Of a link in another, by MuJoCo's own URDF reader."""
    root = etree.fromstring(urdf.encode())
    options = {"fusestatic": "false", "boundmass": "1e-3", "boundinertia": "1e-6"}
    etree.SubElement(etree.SubElement(root, "mujoco"), "compiler", options)
    model = mujoco.MjModel.from_xml_string(etree.tostring(root, encoding="unicode"))
    data = mujoco.MjData(model)
    for name, value in joints.items():
        data.joint(name).qpos[0] = value
    mujoco.mj_kinematics(model, data)
    poses = [rigid(data.body(each).xmat.reshape(3, 3), data.body(each).xpos) for each in (origin, link)]
    return np.linalg.solve(*poses)
