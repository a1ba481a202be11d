"""The scene segmenter and the map beside Open3D's usual route, and over a long run."""

import time
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from active_seg import ObjectMap, SceneSegmenter
from active_seg.stereo.geometry import DEPTH_BASELINE
from bench.common import table
from bench.explore import around_table, owner, sides, ycb_scene
from head_core import Head
from head_vision.sim.world import World

HEAD, SCENES = Head.load("rgbd"), 10
# Open3D's, in metres: the most accurate of four settings on other scenes.
VOXEL, TRUNCATION, OFF_PLANE, CLUSTER_GAP, REACH = 0.004, 0.012, 0.012, 0.007, 1.4


def film(options, index, places):
    """The true objects of a table with ten, the camera, and colour, depth and pose from each (angle, pan)."""
    frame, views = HEAD.rig().left, []
    with World(HEAD, ycb_scene(options, index, objects=10)[1].model_copy(update={"gap": 0.03})) as world:
        for angle, pan in places:
            world.place_base(around_table(angle))
            world.set({"pan": pan, "tilt": 0.55})
            image, depth = world.look(frame)
            views.append((image, world.measure(frame, image, depth).astype(np.float32), world.pose(frame)))
        return world.things(), world.cameras[frame], views


class Ours:
    def __init__(self, camera):
        self._segmenter, self._map = SceneSegmenter(camera, DEPTH_BASELINE), ObjectMap()

    def segment(self, image, depth, pose):
        return self._segmenter.segment(image, self._segmenter.geometry.scale / depth, up=pose[2, :3])

    def add(self, scene, image, depth, pose):
        self._map.add(scene, pose)

    def models(self):
        """Each one's centroid, box and mesh."""
        return [(each.centroid, each.box.size, each.mesh) for each in self._map.objects]

    @staticmethod
    def is_closed(mesh):
        return mesh.is_watertight


class Open3D:
    """A RANSAC plane and DBSCAN for each view, and a TSDF whose mesh is cut into objects in the same way."""

    def __init__(self, camera):
        import open3d

        open3d.utility.random.seed(0)
        self._o3d, self._lens = open3d, open3d.core.Tensor(camera.matrix)
        self._volume = open3d.t.geometry.VoxelBlockGrid(
            ("tsdf", "weight", "color"), [open3d.core.float32] * 3, (1, 1, 3), VOXEL, 16, 1000
        )

    def segment(self, image, depth, pose):
        geometry, extrinsic = self._o3d.t.geometry, self._o3d.core.Tensor(np.linalg.inv(pose))
        millimetres = geometry.Image(np.nan_to_num(1e3 * depth).round().astype(np.uint16))
        cloud = geometry.PointCloud.create_from_depth_image(
            millimetres, self._lens, extrinsic, 1e3, REACH, stride=2
        )
        cloud = cloud.to_legacy().voxel_down_sample(VOXEL)
        plane, _ = cloud.segment_plane(OFF_PLANE / 2, 3, 100)
        self._plane = plane * np.sign(plane[2])
        self._clusters(cloud)
        return millimetres, extrinsic

    def add(self, prepared, image, depth, pose):
        millimetres, extrinsic = prepared
        shared = self._lens, extrinsic, 1e3, REACH, TRUNCATION / VOXEL
        blocks = self._volume.compute_unique_block_coordinates(millimetres, *shared)
        self._volume.integrate(blocks, millimetres, self._o3d.t.geometry.Image(image), *shared)

    def models(self):
        mesh, models = self._volume.extract_triangle_mesh(weight_threshold=0.5).to_legacy(), []
        points = np.asarray(mesh.vertices)
        for own in self._clusters(self._o3d.geometry.PointCloud(mesh.vertices)):
            footprint = cv2.minAreaRect(points[own, :2].astype(np.float32))[1]
            size = np.array([*footprint, np.percentile(self._heights(points[own]), 99)])
            models.append((points[own].mean(axis=0), size, mesh.select_by_index(own.tolist())))
        return models

    @staticmethod
    def is_closed(mesh):
        return mesh.is_edge_manifold(allow_boundary_edges=False)

    def _heights(self, points):
        return points @ self._plane[:3] + self._plane[3]

    def _clusters(self, cloud):
        raised = np.flatnonzero(self._heights(np.asarray(cloud.points)) > OFF_PLANE)
        labels = np.array(cloud.select_by_index(raised.tolist()).cluster_dbscan(CLUSTER_GAP, 12))
        return [raised[labels == label] for label in np.flatnonzero(np.bincount(labels[labels >= 0]) >= 100)]


def timed(times, call, *arguments):
    """In CPU time, so that threads count."""
    start = time.process_time()
    result = call(*arguments)
    times.append(1e3 * (time.process_time() - start))
    return result


def beside_open3d(options):
    if not options.data:
        return
    routes = [Ours, *[Open3D] * bool(find_spec("open3d"))]
    figures = {route: defaultdict(list) for route in routes}
    for index in range(SCENES):
        things, camera, views = film(options, index, [(0, 0), (2.1, 0), (-2.1, 0)])
        for route, measured in figures.items():
            mapper = route(camera)
            for view in views:
                timed(measured["add"], mapper.add, timed(measured["segment"], mapper.segment, *view), *view)
            models = timed(measured["models"], mapper.models)
            best = {}
            for centroid, size, mesh in models:
                if thing := owner(centroid, things):
                    error = 1e3 * np.abs(sides(size) - sides(thing.size))
                    best[thing.label] = min(error, best.get(thing.label, error), key=sum)
                    measured["closed"].append(route.is_closed(mesh))
            measured["errors"] += list(best.values())
            measured["others"].append(len(models) - len(best))
    rows = []
    for route, measured in figures.items():
        segment, add, models = (np.median(measured[name]) for name in ("segment", "add", "models"))
        quality = (
            len(measured["errors"]),
            sum(measured["others"]),
            *np.percentile(measured["errors"], (50, 90)),
        )
        rows.append(
            (
                route.__name__,
                segment,
                add,
                models,
                3 * (segment + add) + models,
                *quality,
                np.mean(measured["closed"]),
            )
        )
    heading = (
        *("", "a scene, ms", "adding it", "all models", "three views and the models"),
        *("found", "others", "median error of a side, mm", "90th percentile", "closed meshes"),
    )
    table(f"{SCENES} tables of ten YCB objects from three places, 640×480", heading, rows)


def long_run(options):
    """10,000 scenes of one table, drawn from 40 views."""
    if not options.data:
        return
    rng, mapped = np.random.default_rng(0), ObjectMap()
    _, camera, views = film(options, 1, rng.uniform((-1, -0.15), (1, 0.15), (40, 2)))
    scenes = [(Ours(camera).segment(*view), view[2]) for view in views]
    rows = []
    for thousands in range(1, 11):
        times, changes = [], []
        for index in rng.integers(len(scenes), size=100):
            for _ in range(10):
                changes += timed(times, mapped.add, *scenes[index])
        megabytes = int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20
        rows.append(
            (
                1000 * thousands,
                np.mean(times),
                megabytes,
                len(mapped.objects),
                sum(each.kind != "appeared" for each in changes),
            )
        )
    table("A long run", ("frames", "mean ms to add one", "resident MB", "objects", "moved or removed"), rows)
