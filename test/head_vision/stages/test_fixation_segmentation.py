import numpy as np
import pytest
from solids import BASELINE, CAMERA, POSE, box, film, iou, tin

from head_core.geometry import transform
from head_vision.runtime import convert
from head_vision.runtime import messages as msg
from head_vision.runtime.bus import Bus
from head_vision.runtime.messages import SECOND
from head_vision.runtime.node_spec import NodeSpec

IMAGE, DISPARITY, TRUTH = film(box(0, 0, (0.06, 0.1, 0.12)), tin(0, 0.085, 0.032, 0.09))
CARTON, TIN = (
    convert.point(transform(np.linalg.inv(POSE), each)) for each in ((0, 0, 0.1), (0, 0.085, 0.09))
)


class Node:
    def __init__(self, bus):
        self.bus, self.stamp, self.masks = bus, SECOND, []
        self.host = bus.add(NodeSpec("fixation_segmentation", "/", {"source": "depth"}))
        bus.listen("/segmentation/mask", lambda message: self.masks.append(convert.to_array(message) > 0))
        bus.publish("/rect/camera_info", convert.camera_info(msg.Header(), CAMERA))
        bus.publish("/fixation", msg.Fixation(id=1, point=CARTON))

    def frame(self, seconds=0.1):
        self.stamp += round(seconds * SECOND)
        for topic, pixels in (("rect/image", IMAGE), ("depth", np.float32(CAMERA.fx * BASELINE / DISPARITY))):
            self.bus.publish(f"/{topic}", convert.image(convert.header(self.stamp, "camera"), pixels))
        self.bus.settle()
        return self.masks[-1]


@pytest.fixture
def node():
    with Bus() as bus:
        yield Node(bus)


def test_corrections_hold_until_the_next_fixation(node):
    assert iou(node.frame(), TRUTH == 0) > 0.95
    for topic, expected in (("include", TRUTH >= 0), ("exclude", TRUTH == 0), ("include", TRUTH >= 0)):
        node.bus.publish(f"/segmentation/{topic}", msg.PointStamped(point=TIN))
        assert iou(node.frame(), expected) > 0.95
    node.bus.publish("/segmentation/include", msg.PointStamped(point=TIN))
    node.bus.publish("/fixation", msg.Fixation(id=2, point=CARTON))
    assert iou(node.frame(), TRUTH == 0) > 0.95


def test_an_ignore_mask_holds_until_it_is_stale(node):
    hand = np.zeros_like(TRUTH, bool)
    hand[105:112] = True
    node.bus.publish("/segmentation/ignore", convert.image(convert.header(node.stamp), hand))
    assert iou(node.frame(), (TRUTH == 0) & ~hand) > 0.9 and not node.frame()[hand].any()
    assert iou(node.frame(1), TRUTH == 0) > 0.95


def test_a_mask_of_depths_spares_what_is_in_front_of_the_robot(node):
    depth, hand = np.float32(CAMERA.fx * BASELINE / DISPARITY), np.zeros(TRUTH.shape, np.float32)
    hand[105:112], hand[112:] = depth[105:112] - 0.02, depth[112:] + 0.05
    node.bus.publish("/segmentation/ignore", convert.image(convert.header(node.stamp), hand))
    assert iou(node.frame(), (TRUTH == 0) & ~((hand > 0) & (hand < depth))) > 0.9
    assert not node.frame()[105:112].any()


def test_a_bad_correction_or_mask_is_reported_and_the_node_goes_on(node):
    node.frame()
    for topic, message, cause in (
        ("include", msg.PointStamped(point=msg.Point(9.0, 0.0, 1.0)), "is not an (x, y)"),
        ("ignore", convert.image(msg.Header(), np.zeros((20, 20), bool)), "the image's size"),
    ):
        node.bus.publish(f"/segmentation/{topic}", message)
        node.frame()
        assert cause in node.host.health()[1]
        node.masks.clear()
        assert iou(node.frame(), TRUTH == 0) > 0.95
