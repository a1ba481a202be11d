"""Nodes spread over two computers, played by two network namespaces that reach only each other."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from head_core import Head
from head_vision.bringup.suite import simulation_nodes
from head_vision.sim.settings import SceneSettings
from head_vision.sim.world import World

LISTENER = """
import rclpy
from stereo_msgs.msg import DisparityImage
from head_vision.runtime import convert
from head_vision.runtime.messages import Image, adopt

rclpy.init()
node, heard = rclpy.create_node("listener"), []
node.create_subscription(DisparityImage, "/peripheral/disparity", heard.append, 5)
while len(heard) < 5:
    rclpy.spin_once(node)
print(heard[-1].f * heard[-1].t / convert.to_array(adopt(Image, heard[-1].image))[240, 320])
"""


@pytest.fixture
def hosts():
    names = [f"head_vision_{os.getpid()}_{side}" for side in "ab"]
    if (
        not shutil.which("ip")
        or subprocess.run(["ip", "netns", "add", names[0]], capture_output=True).returncode
    ):
        pytest.skip("network namespaces need iproute2 and root")
    try:
        steps = [
            f"netns add {names[1]}",
            f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}",
        ]
        for index, name in enumerate(names, 1):
            steps += [
                f"-n {name} {step}"
                for step in (
                    f"address add 192.0.2.{index}/24 dev wire",
                    "link set wire up",
                    "link set lo up",
                    "route add 224.0.0.0/4 dev wire",
                )
            ]
        for step in steps:
            subprocess.run(["ip", *step.split()], check=True)
        yield names
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name])


def test_images_go_to_another_host_and_depth_comes_back(ros, hosts, tmp_path):
    # Plain DDS over UDP. An empty profile file keeps ours, with its shared memory, out of it.
    (tmp_path / "plain.xml").write_text(
        '<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles"/>'
    )
    plain = {
        "FASTRTPS_DEFAULT_PROFILES_FILE": str(tmp_path / "plain.xml"),
        "FASTDDS_BUILTIN_TRANSPORTS": "UDPv4",
        "ROS_LOG_DIR": str(tmp_path),
    }
    environment = os.environ | plain | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET"}
    simulator = {"sim_head": {"frame_rate": 3.0, "mechanics.unknown_start": False}}
    specs = simulation_nodes("bisight", ["stereo_disparity", "head_driver"], simulator)

    def start(spec):
        host = hosts[spec.node == "stereo_disparity"]
        return subprocess.Popen(
            [
                "ip",
                "netns",
                "exec",
                host,
                sys.executable,
                "-m",
                "head_vision",
                "node",
                spec.node,
                *spec.ros_arguments(),
            ],
            env=environment,
        )

    children = [start(spec) for spec in specs]
    try:
        heard = subprocess.run(
            ["ip", "netns", "exec", hosts[0], sys.executable, "-c", LISTENER],
            env=environment,
            stdout=subprocess.PIPE,
            timeout=90,
            check=True,
        )
    finally:
        for child in children:
            child.terminate()
            child.wait()
    with World(Head.load("bisight"), SceneSettings()) as world:
        assert json.loads(heard.stdout.splitlines()[-1]) == pytest.approx(
            world.look("left_optical")[1][240, 320], rel=0.02
        )
