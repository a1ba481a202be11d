import platform
import sys
import time
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import settings
from requests_by_name import OPERATIONS, request

from head_core import Camera, Head
from head_vision.nodes import processes
from head_vision.nodes.rclpy_messages import fill, interface, to_rclpy
from head_vision.runtime import messages as msg
from head_vision.runtime.messages import adopt
from head_vision.runtime.topics import Topic
from head_vision.sim import graphics, textures
from head_vision.sim.settings import SceneSettings

settings.register_profile("quick", max_examples=15, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
cv2.setNumThreads(1)
graphics.require()


@pytest.fixture(scope="session")
def ros():
    """On Linux x86-64 the wheels exist, so there a missing ROS is a failure."""
    if reason := processes.missing():
        (pytest.fail if (sys.platform, platform.machine()) == ("linux", "x86_64") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def texture():
    def make(width, height, seed=0):
        rng = np.random.default_rng(seed)
        grey = textures.grain(rng, max(width, height, 128))[:height, :width] + 0.5 * rng.standard_normal(
            (height, width)
        )
        return np.repeat(np.clip(128 + 35 * grey, 0, 255).astype(np.uint8)[..., None], 3, axis=2)

    return make


@pytest.fixture(scope="session")
def tripod():
    """A camera that turns about its own centre inside a painted sphere, by geometry that shares no code
    with the product."""
    from scipy.spatial.transform import Rotation

    camera = Camera.from_field_of_view(320, 240, 1.0)

    def paint(seed):
        rng = np.random.default_rng(seed)
        return np.vstack([np.hstack([textures.label(rng, 256) for _ in range(8)]) for _ in range(4)])

    rooms = {seed: paint(seed) for seed in (0, 1)}

    def look(pan, tilt, room=0, mount=(0, 0, 0), lens=camera):
        turn = Rotation.from_euler("YX", [-pan, -tilt]) * Rotation.from_rotvec(mount)
        pixels = np.dstack(np.meshgrid(np.arange(lens.width), np.arange(lens.height)))
        x, y, z = np.moveaxis(lens.rays(pixels) @ turn.as_matrix().T, 2, 0)
        maps = (
            (np.arctan2(x, z) / (2 * np.pi) + 0.5) * 2048,
            (np.arctan2(y, np.hypot(x, z)) / np.pi + 0.5) * 1024,
        )
        return cv2.remap(rooms[room], *np.float32(maps), cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)

    def teach(path, pans=np.arange(-0.9, 1, 0.3), tilts=(0, 0.3), **options):  # noqa: B008
        from persistent_bg import BackgroundStore

        store = BackgroundStore.create(path, options.get("lens", camera))
        for pan in pans:
            for tilt in tilts:
                store.add(look(pan, tilt, **options), {"pan": pan, "tilt": tilt})
        return store

    return SimpleNamespace(camera=camera, look=look, teach=teach)


@pytest.fixture(scope="session")
def bisight_room(tmp_path_factory):
    """A simulated room, and its store."""
    from head_vision.sim import taught_rooms

    head, scene = Head.load("bisight"), SceneSettings(seed=11)
    with taught_rooms.teach(head, scene, tmp_path_factory.mktemp("room") / "room.db") as store:
        yield SimpleNamespace(head=head, scene=scene, store=store, frame="left_optical")


@pytest.fixture(scope="session")
def run():
    """The command line, in this process. Returns the error's text, or None."""
    from head_core.errors import explain
    from head_vision.cli import app

    def call(*arguments):
        try:
            app([str(each) for each in arguments], standalone_mode=False)
        except Exception as error:
            if cause := explain(error):
                return cause
            raise
        return None

    return call


@pytest.fixture(scope="session")
def recording(tmp_path_factory, run):
    """Three seconds of the BiSight with its truth, and a store of its room."""
    folder = tmp_path_factory.mktemp("recording")
    assert (
        run(
            "simulate",
            folder / "bag",
            "--seconds",
            3,
            "--seed",
            5,
            "--store",
            folder / "room.db",
            "--set",
            "frame_rate=10",
        )
        is None
    )
    return SimpleNamespace(bag=folder / "bag", store=folder / "room.db")


class Probe:
    """A plain rclpy node through which a test talks to the suite."""

    def __init__(self, context, check):
        import rclpy
        from rclpy.executors import SingleThreadedExecutor

        self.node = rclpy.create_node("probe", context=context)
        self.executor = SingleThreadedExecutor(context=context)
        self.check = check
        self.executor.add_node(self.node)
        self.namespace = ""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.executor.shutdown()
        self.node.destroy_node()

    def until(self, condition, patience=60):
        """The patience only keeps a failing test from hanging."""
        deadline = time.monotonic() + patience
        while not (value := condition()):
            self.check()
            assert time.monotonic() < deadline, "it never happened"
            self.executor.spin_once(timeout_sec=0.002)
        return value

    def pause(self, seconds):
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > end)

    def listen(self, topic, kind):
        heard = []
        self.node.create_subscription(
            interface(kind.ros_type), topic, lambda message: heard.append(adopt(kind, message)), 100
        )
        return heard

    def publisher(self, topic, kind, reliable=True):
        from rclpy.qos import qos_profile_sensor_data

        from head_vision.nodes.qos import qos_for

        qos = (
            qos_for(Topic(topic, kind, latched=kind is msg.Fixation)) if reliable else qos_profile_sensor_data
        )
        return self.node.create_publisher(interface(kind.ros_type), topic, qos)

    def send(self, publisher, message):
        publisher.publish(to_rclpy(message))

    def call(self, kind, name, /, **fields):
        client = self.node.create_client(kind, name)
        self.until(client.service_is_ready)
        answer = client.call_async(kind.Request(**fields))
        return self.until(answer.result)

    def start(self, name, /, **goal):
        """The handle of an action's goal."""
        from rclpy.action import ActionClient

        kind = interface(OPERATIONS[name].ros_type)
        self.client = client = ActionClient(self.node, kind, f"{self.namespace}/{name}")
        self.until(client.server_is_ready)
        self.pause(0.3)
        for _ in range(10):  # a killed server stays in the graph for a while, and swallows the goal
            sent = client.send_goal_async(fill(kind.Goal(), request(name, goal)))
            end = time.monotonic() + 3
            if self.until(lambda sent=sent, end=end: sent.done() or time.monotonic() > end) and sent.done():
                break
        return sent.result()

    def act(self, name, /, cancel_after=None, **goal):
        handle = self.start(name, **goal)
        if cancel_after:
            self.pause(cancel_after)
            handle.cancel_goal_async()
        result = self.until(handle.get_result_async().result).result
        self.client.destroy()
        return result


@pytest.fixture(scope="session")
def make_probe():
    return Probe
