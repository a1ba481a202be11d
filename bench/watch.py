"""`watch`, through the stages, against the simulator's truth."""

from collections import Counter, defaultdict

import numpy as np

from bench.common import SEED, scratch, table
from bench.explore import owner
from head_core import Head
from head_core.geometry import unit
from head_vision.bringup.suite import MOTION, STEREO, simulation_nodes
from head_vision.runtime import convert, results
from head_vision.runtime import messages as msg
from head_vision.runtime.bus import Bus
from head_vision.runtime.operations import SetOffsetRequest, WatchRequest
from head_vision.sim import taught_rooms
from head_vision.sim.sensors import DEPTH_SENSORS
from head_vision.sim.settings import SceneSettings
from head_vision.stages.sim_head import START

SCENES, HEADS = 12, ("rgbd", "bisight", "armar3")
STANDING, PUT_DOWN = 2, 3  # objects
BETWEEN, AFTER = 5.0, 30.0  # seconds between two events, and after the last
TABLE = (0.55, -0.42), (1.1, 0.42)  # where things are put
CLEAR = 0.15  # metres between their centres
NEAR = 0.15  # radians, which allow for the camera's travel about its axes


def free_place(rng, taken):
    while True:
        place = rng.uniform(*TABLE)
        if all(np.linalg.norm(place - other[:2]) > CLEAR for other in taken):
            return place


def run(index, seed):
    """Three objects are put down one by one while the head watches, and one of the room's is taken."""
    head, rng = HEADS[index % len(HEADS)], np.random.default_rng(seed)
    sensor = list(DEPTH_SENSORS)[index % len(DEPTH_SENSORS)]
    scene = SceneSettings(seed=seed, objects=STANDING, depth_sensor=sensor)
    taught_rooms.teach(Head.load(head), scene, store := scratch(f"watch_{seed}.db")).close()
    lived_in = scene.model_dump() | {"objects": STANDING + PUT_DOWN, "figure": True, "light_change": 0.3}
    simulator = {"scene": lived_in, "frame_rate": 5.0, "mechanics": {"unknown_start": False}}
    with Bus() as bus:
        nodes = (*STEREO, "foreground_detection", *MOTION)
        for spec in simulation_nodes(head, nodes, {"sim_head": simulator}, store=str(store)):
            bus.add(spec)
        world = bus.hosts["/sim_head"].stage.world
        things, eye = world.things(), world.pose(world.head.rig().left)[:3, 3]
        for thing in things[STANDING:]:
            bus.publish("/truth/place_object", msg.Marker(id=thing.label, action=results.DELETE))
        bus.run(lambda: None, 0.3)
        homing = bus.call("/set_offset", SetOffsetRequest())
        bus.run(lambda: homing.result, 5)
        call = bus.call("/watch", WatchRequest((PUT_DOWN + 1) * BETWEEN + AFTER))
        places, times = [thing.pose[:3, 3] for thing in things[:STANDING]], {}
        for thing in things[STANDING:]:
            bus.run(lambda: call.result, BETWEEN)
            places.append(np.append(free_place(rng, places), thing.pose[2, 3]))
            bus.publish(
                "/truth/place_object", msg.Marker(id=thing.label, pose=msg.Pose(convert.point(places[-1])))
            )
            times[thing.label] = bus.time
        bus.run(lambda: call.result, BETWEEN)
        bus.publish("/truth/place_object", msg.Marker(id=things[0].label, action=results.DELETE))
        bus.run(lambda: call.result, 10 * AFTER)
        assert not call.result.error, call.result.message
        return head, *score(call.result, things[0], world.things(), times, eye)


def score(result, taken, things, times, eye):
    owners = {
        each.id: owner(convert.to_vector(each.centroid), [taken, *things]) for each in result.map.objects
    }
    delays, false = {}, set()
    for change in result.changes:
        for id in set(change.objects.tolist()) & owners.keys():
            if (thing := owners[id]) and thing.label in times:
                seen = (convert.nanoseconds(change.stamp) - START) / msg.SECOND
                delays.setdefault(thing.label, seen - times[thing.label])
            else:
                false.add(id)
    removed = [
        convert.to_vector(each.region.direction) for each in result.changes if each.region.kind == "removed"
    ]
    counts = {
        "put down": len(times),
        "found": len(delays),
        "other objects reported": len(false),
        "reports with no object": sum(bool(each.reason) for each in result.changes),
        "taken": 1,
        "reported as removed": any(each @ unit(taken.pose[:3, 3] - eye) > np.cos(NEAR) for each in removed),
        "left in the map": any(thing is taken for thing in owners.values()),
    }
    return counts, list(delays.values())


def watch(_, seeds=range(SEED, SEED + SCENES)):
    totals, delays = defaultdict(Counter), defaultdict(list)
    for index, seed in enumerate(seeds):
        head, counts, waited = run(index, seed)
        for key in (head, "all"):
            totals[key].update({name: int(count) for name, count in counts.items()})
            delays[key] += waited
    table(
        f"`watch` in {len(seeds)} rooms with a walker and changing light",
        ("head", *counts, "median simulated seconds until seen"),
        [
            (key, *totals[key].values(), float(np.median(delays[key])))
            for key in (*HEADS, "all")
            if key in totals
        ],
    )
