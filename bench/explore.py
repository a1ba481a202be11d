"""`explore` and the object map, through the stages, against the simulator's truth."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from active_seg.objects.box import Box
from bench.common import SEED, table
from bench.objects import SEEN_ENOUGH, visible_share
from head_core.geometry import rigid, rotation_about
from head_vision.bringup.suite import MOTION, STEREO, simulation_nodes
from head_vision.runtime import convert
from head_vision.runtime.bus import Bus
from head_vision.runtime.operations import Empty, ExploreRequest, MoveRequest
from head_vision.sim.sensors import DEPTH_SENSORS
from head_vision.sim.settings import SceneSettings

SCENES, PIVOT = 30, np.array([0.75, 0, 0])
TABLE_VIEWS = {"armar3": {"head_tilt": -0.35, "eye_tilt": 0.17}, "rgbd": {"tilt": 0.52}}
# Of the YCB scans, by their numbers. The others are boxes.
SHAPES = {"002": "cylinder", "005": "cylinder", "007": "cylinder", "006": "other", "035": "other"}
UNDERGROUND = np.array([0, 0, -9.0])


def ycb_scene(options, index, objects=5):
    """The head and its scene. A third are Armar III, and the others RGB-D with each sensor in turn."""
    sensor = list(DEPTH_SENSORS)[index % len(DEPTH_SENSORS)]
    scene = SceneSettings(
        seed=SEED + index,
        objects=objects,
        gap=(0, 0.02, 0.04)[index // 3 % 3],
        scans=str(options.data / "ycb"),
        camera_faults=1,
        depth_sensor=sensor,
    )
    return "rgbd" if index % 3 else "armar3", scene


def around_table(angle):
    return rigid(position=PIVOT) @ rigid(rotation_about((0, 0, angle))) @ rigid(position=-PIVOT)


def sides(size):
    return np.array([max(size[:2]), min(size[:2]), size[2]])


def true_shape(thing):
    return SHAPES.get(thing.scan[:3], "box")


def owner(point, things):
    """The true object whose box holds a point of a model, or None."""
    holding = [thing for thing in things if Box(thing.pose, thing.size).holds(point, 0.01)]
    return min(holding, key=lambda thing: np.linalg.norm(thing.pose[:3, 3] - point), default=None)


class Table:
    """One scene, with a head whose base can be driven around it."""

    def __init__(self, bus, head, scene):
        self.bus = bus
        for spec in simulation_nodes(
            head, STEREO + MOTION, {"sim_head": {"scene": scene.model_dump(), "frame_rate": 5.0}}
        ):
            bus.add(spec)
        bus.listen(
            "/truth/peripheral/pose",
            lambda pose: bus.publish(
                "/camera_pose", replace(pose, header=replace(pose.header, frame_id="odom"))
            ),
        )
        self.world = bus.hosts["/sim_head"].stage.world
        self.things = self.world.things()
        bus.run(lambda: None, 0.2)
        self.ask("move", MoveRequest(list(TABLE_VIEWS[head]), np.array([*TABLE_VIEWS[head].values()])))
        bus.run(lambda: None, 0.2)

    def ask(self, name, goal):
        call = self.bus.call(f"/{name}", goal)
        self.bus.run(lambda: call.result, 300)
        assert not call.result.error, call.result.message
        return call.result

    def in_view(self):
        camera = self.world.head.rig().left
        return {each.label for each in self.things if visible_share(self.world, each, camera) >= SEEN_ENOUGH}

    def owners(self, mapped):
        return {each: owner(convert.to_vector(each.centroid), self.things) for each in mapped.objects}


def score_models(scene, mapped, shown, totals, errors):
    best, owners = {}, scene.owners(mapped)
    for each in sorted(owners, key=lambda each: each.confidence):
        if thing := owners[each]:
            totals["duplicates"] += thing.label in best
            best[thing.label] = each, thing
        else:
            totals["no object"] += 1
    totals.update({"in view": len(shown), "found": len(shown & best.keys())})
    for each, thing in (best[label] for label in shown & best.keys()):
        errors += list(1e3 * np.abs(sides(convert.to_vector(each.box_size)) - sides(thing.size)))
        totals["right shape"] += each.shape == true_shape(thing)


def score_changes(scene, before, shown, rng, totals):
    """One object that is in view is taken, and another is put down elsewhere in view."""
    labels = {each.id: thing and thing.label for each, thing in scene.owners(before).items()}
    taken, moved = rng.permutation(sorted(shown & set(labels.values())))[:2]
    scene.world.push(taken, UNDERGROUND)
    place = (0.5, rng.choice([-0.17, 0.17]))
    scene.world.push(moved, np.append(place - scene.things[moved - 1].pose[:2, 3], 0))
    after = scene.ask("objects/update", Empty()).map
    said = {(each.kind, labels.get(each.id)) for each in after.changes}
    totals.update({"changed": 2, "reported": (("removed", taken) in said) + (("moved", moved) in said)})
    again = scene.ask("explore", ExploreRequest())
    still = set(labels.values()) - {taken, moved, None}
    totals.update(
        {
            "still": len(still),
            "falsely reported": len(
                still & {labels.get(each.id) for each in again.map.changes if each.kind != "appeared"}
            ),
            "looks": len(again.looked_at),
            "looks at still ones": sum(labels.get(id) in still for id in again.looked_at),
        }
    )


def explore(options, indices=range(SCENES)):
    if not options.data:
        return
    totals, errors, changes = defaultdict(Counter), defaultdict(list), defaultdict(Counter)
    for index in indices:
        head, settings = ycb_scene(options, index)
        with Bus() as bus:
            scene = Table(bus, head, settings)
            shown = first_shown = scene.in_view()
            mapped = scene.ask("explore", ExploreRequest()).map
            for key in ((head, 1), ("both", 1)):
                score_models(scene, mapped, shown, totals[key], errors[key])
            for angle in (2.1, -2.1):
                scene.world.place_base(around_table(angle))
                shown = shown | scene.in_view()
                mapped = scene.ask("explore", ExploreRequest()).map
            for key in ((head, 3), ("both", 3)):
                score_models(scene, mapped, shown, totals[key], errors[key])
            scene.world.place_base(np.eye(4))
            mapped = scene.ask("explore", ExploreRequest()).map
            score_changes(scene, mapped, first_shown, np.random.default_rng(index), changes[head])
    columns = ("in view", "found", "duplicates", "no object", "right shape")
    table(
        f"`explore` on {len(indices)} scenes of five YCB objects",
        ("head", "places", *columns, "median error of a side, mm", "90th percentile"),
        [
            (*key, *(totals[key][name] for name in columns), *np.percentile(errors[key], (50, 90)))
            for key in sorted(totals)
        ],
    )
    columns = ("changed", "reported", "still", "falsely reported", "looks", "looks at still ones")
    table(
        "Then one is moved and one taken: two looks, and `explore` again",
        ("head", *columns),
        [(head, *(counts[name] for name in columns)) for head, counts in sorted(changes.items())],
    )
