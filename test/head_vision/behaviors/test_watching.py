"""`watch` through the stages, on small simulated heads."""

from types import SimpleNamespace

import numpy as np
import pytest
from head_bench import variant
from requests_by_name import send

from head_core import Head
from head_vision.bringup.suite import MOTION, STEREO, simulation_nodes
from head_vision.runtime import convert
from head_vision.runtime.bus import Bus
from head_vision.sim.settings import SceneSettings
from head_vision.sim.world import World
from persistent_bg import BackgroundStore

SCENE = SceneSettings(seed=3, objects=2)
PANS, TILT = (-0.3, 0.3), 0.5
BEYOND_LIMITS = {"pan": 2.7, "tilt": TILT}
AWAY = np.array([0, 0, -9.0])


def taught_head(folder, width, depth):
    """Its store shows the first object, and not the second."""
    rig = {"left": "camera_optical", "depth": depth, "width": width, "height": width * 3 // 4}
    name = variant(folder, "pan_tilt", rigs={"peripheral": rig}, base_height=1.25)
    with (
        World(head := Head.load(name), SCENE) as world,
        BackgroundStore.create(folder / "room.db", world.cameras["camera_optical"], head) as store,
    ):
        world.push(2, AWAY)
        for joints in (*({"pan": pan, "tilt": TILT} for pan in PANS), BEYOND_LIMITS):
            world.set(joints)
            store.add(world.look("camera_optical")[0], joints)
    return SimpleNamespace(name=name, store=folder / "room.db")


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return taught_head(tmp_path_factory.mktemp("plain"), 160, depth=False)


@pytest.fixture(scope="module")
def rgbd(tmp_path_factory):
    return taught_head(tmp_path_factory.mktemp("rgbd"), 320, depth=True)


@pytest.fixture
def bus():
    with Bus() as bus:
        yield bus


def start(bus, head, homed=True, store=None):
    settings = {
        "sim_head": {"scene": SCENE.model_dump(), "frame_rate": 5.0, "mechanics": {"unknown_start": False}},
        "head_driver": {"silence": 0.5},
        "head_behavior": {"patience": 2.0, "longest_dwell": 1.0},
        "object_map": {"rate": 0.0},
    }
    nodes = (*STEREO, "foreground_detection", *MOTION)
    for spec in simulation_nodes(head.name, nodes, settings, store=str(store or head.store)):
        bus.add(spec)
    bus.run(lambda: None, 0.3)
    assert not homed or ask(bus, "set_offset").success
    return bus.hosts["/sim_head"].stage


def finish(bus, call):
    bus.run(lambda: call.result, 60)
    return call.result


def ask(bus, name, /, **fields):
    return finish(bus, send(bus, name, fields))


def comes_to_rest(bus, sim):
    bus.run(lambda: None, 0.7)
    before = sim.mechanics.true
    bus.run(lambda: None, 1)
    return sim.mechanics.true == pytest.approx(before, abs=1e-3)


def test_what_is_put_down_enters_the_map_and_what_is_taken_leaves_it(bus, rgbd):
    sim = start(bus, rgbd)
    taken, put = sim.world.things()
    sim.world.push(2, AWAY)
    ask(bus, "move", name=["tilt"], position=[TILT])
    (known,) = ask(bus, "objects/update").map.objects
    call = send(bus, "watch", {})
    bus.run(lambda: call.feedback, 10)
    assert call.feedback.looks == 1 and not call.feedback.changes
    sim.world.push(1, AWAY)
    sim.world.push(2, (0, 0.08 * np.sign(put.pose[1, 3]), 0) - AWAY)
    fixations = []
    bus.listen("/fixation", fixations.append)
    bus.run(lambda: call.feedback.looks == 4, 30)
    call.cancel()
    result = finish(bus, call)
    changes = {each.region.kind: each for each in result.changes}
    assert result.error == "cancelled" and changes.keys() == {"appeared", "removed"}
    assert sum(len(each.objects) for each in result.changes) == 1
    # A thing that the first view cuts off is news again in the view that shows it whole.
    assert (
        sum(not each.released for each in fixations)
        == sum(each.region.kind == "appeared" for each in result.changes)
        <= 2
    )
    mapped = {each.id: each for each in result.map.objects}
    new = mapped[changes["appeared"].objects[0]]
    assert known.id not in mapped
    assert convert.to_vector(new.box_pose.position) == pytest.approx(
        sim.world.things()[1].pose[:3, 3], abs=0.02
    )
    assert ("removed", known.id) in [(each.kind, each.id) for each in result.map.changes]
    towards = taken.pose[:3, 3] - sim.world.pose("camera_optical")[:3, 3]
    assert convert.to_vector(changes["removed"].region.direction) @ towards > 0.99 * np.linalg.norm(towards)


def test_a_look_of_explore_that_is_cancelled_is_made_again(bus, rgbd):
    sim = start(bus, rgbd)
    sim.world.push(2, AWAY)
    ask(bus, "move", name=["pan", "tilt"], position=[0.3, TILT])
    for _ in range(2):  # an unsure object would get two
        pan, call = sim.mechanics.true["pan"], send(bus, "explore", {})
        bus.run(lambda pan=pan: abs(sim.mechanics.true["pan"] - pan) > 0.01, 10)
        call.cancel()
        assert finish(bus, call).error == "cancelled" and comes_to_rest(bus, sim)
    assert len(ask(bus, "explore", limit=1).looked_at) == 1


def test_without_depth_it_reports_and_looks_only_at_taught_views_within_the_limits(bus, plain):
    sim, states = start(bus, plain), []
    bus.listen("/head/joint_states", lambda message: states.append(convert.to_joints(message)))
    began, result = bus.time, ask(bus, "watch", duration=5.0)
    assert result.error == "" and result.looks >= 3 and 5 <= bus.time - began < 8
    (change,) = result.changes
    assert (change.region.kind, change.reason) == ("appeared", "the head has no stereo or depth")
    towards = sim.world.things()[1].pose[:3, 3] - sim.world.pose("camera_optical")[:3, 3]
    assert convert.to_vector(change.region.direction) @ towards > 0.99 * np.linalg.norm(towards)
    pans = [each["pan"] for each in states]
    assert (min(pans), max(pans)) == pytest.approx(PANS, abs=0.005)


@pytest.mark.parametrize(
    ("trouble", "error"),
    [
        ("unhomed", "not_homed"),
        ("no store", "unavailable"),
        ("no file", "unavailable"),
        ("NaN", "bad_request"),
    ],
)
def test_a_watch_that_cannot_begin_moves_nothing(bus, plain, tmp_path, trouble, error):
    (tmp_path / "notes.db").write_text("not a store")
    store = {"no store": tmp_path / "notes.db", "no file": tmp_path / "room.db"}.get(trouble)
    sim = start(bus, plain, homed=trouble != "unhomed", store=store)
    before = sim.mechanics.true
    assert ask(bus, "watch", duration=np.nan if trouble == "NaN" else 1.0).error == error
    assert comes_to_rest(bus, sim) and sim.mechanics.true == pytest.approx(before, abs=1e-3)


@pytest.mark.parametrize("error", ["cancelled", "preempted", "dropout", "timeout"])
def test_a_watch_that_is_cut_short_leaves_the_head_at_rest_and_tells_what_it_found(bus, plain, error):
    sim, call = start(bus, plain), send(bus, "watch", {})
    bus.run(lambda: call.feedback and abs(sim.mechanics.true["pan"]) < 0.2, 10)
    if error == "cancelled":
        call.cancel()
    elif error == "preempted":
        assert ask(bus, "move", name=["pan"], position=[0.05]).error == ""
    elif error == "dropout":
        publish = bus.publish
        bus.publish = lambda name, *rest: name == "/joint_states" or publish(name, *rest)
    else:
        bus.remove("/foreground_detection")
    result = finish(bus, call)
    assert (result.error, result.looks, len(result.changes)) == (error, 1, 1)
    assert comes_to_rest(bus, sim)
    low, high = {"preempted": (0.045, 0.055), "timeout": (0.295, 0.305)}.get(error, (0, 0.25))
    assert low < abs(sim.mechanics.true["pan"]) < high
    assert not bus.has_subscribers("/foreground/regions")
