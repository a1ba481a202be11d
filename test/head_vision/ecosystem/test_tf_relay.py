import pytest

from head_vision.ecosystem.wiring import ALL_NODES, RELAY
from head_vision.runtime import convert
from head_vision.runtime import messages as msg
from head_vision.runtime.bus import Bus
from head_vision.runtime.messages import SECOND
from head_vision.runtime.node_spec import NodeSpec

FRAMES = msg.TFMessage([msg.TransformStamped(child_frame_id=name) for name in ("hand", "plate")])


@pytest.fixture
def bus():
    with Bus() as bus:
        bus.add(NodeSpec(RELAY, "/lab"), ALL_NODES[RELAY])
        yield bus


def test_every_joint_is_passed_on_and_the_homed_angle_replaces_the_reading(bus):
    joints = {}
    bus.listen("/lab/head/robot_joint_states", lambda state: joints.update(convert.to_joints(state)))
    for second, homed, pan in ((1, {}, 0.1), (2, {"pan": 0.7}, 0.7), (3, None, 0.7), (9, None, 0.1)):
        if homed is not None:
            bus.publish("/lab/head/joint_states", convert.joint_state(second * SECOND, homed))
        bus.publish("/lab/joint_states", convert.joint_state(second * SECOND, {"pan": 0.1, "elbow": second}))
        bus.settle()
        assert joints == {"pan": pan, "elbow": second}


@pytest.mark.parametrize("description", ["/lab/robot_description", "/robot_description"])
def test_no_frame_of_the_robots_own_description_is_published(bus, description):
    passed = []
    for topic in ("/tf", "/tf_static"):
        bus.listen(topic, lambda frames: passed.append([each.child_frame_id for each in frames.transforms]))

    def after(seconds):
        passed.clear()
        bus.run(lambda: False, seconds)
        bus.publish("/lab/head/tf", FRAMES)
        bus.settle()
        return passed

    bus.publish("/lab/head/tf_static", FRAMES)
    assert after(1) == []
    assert after(4) == [["hand", "plate"]] * 2
    bus.publish(description, msg.String('<robot name="mine"><link name="hand"/></robot>'))
    assert after(0) == [["plate"]] * 2
