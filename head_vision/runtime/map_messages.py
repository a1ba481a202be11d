"""Between the object map and its messages."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from active_seg.objects.box import Box
from active_seg.objects.hypothesis import ObjectHypothesis
from active_seg.objects.mapped_object import MappedObject
from active_seg.objects.object_map import Change
from active_seg.objects.scene import Scene
from active_seg.scene.plane import Plane
from active_seg.segmentation.observation import Observation
from active_seg.stereo.geometry import StereoGeometry
from active_seg.stereo.left_frame import LeftFrame
from head_core import Camera, InputError
from head_vision.runtime import convert, results
from head_vision.runtime import messages as msg
from head_vision.runtime.messages import SECOND
from head_vision.runtime.tables import Tables

SPHERE, CYLINDER, LINE_LIST, TEXT, DELETE_ALL = 2, 3, 5, 9, 3  # Marker's codes
MARKER_TYPES = {"sphere": SPHERE, "cylinder": CYLINDER, "vessel": CYLINDER}
LETTERS, LINES = 0.02, 0.003  # metres high, and wide
WHITE = msg.ColorRGBA(1.0, 1.0, 1.0, 1.0)


def _unturned(scene: Scene) -> Scene:
    """The scene of one object as a camera along the optical frame sees it, since the message has no R."""
    seen, (own,) = scene.observation, scene.objects
    camera, back = seen.geometry.camera, seen.geometry.rotation.T
    if np.allclose(back, np.eye(3)):
        return scene
    x, y = camera.project(back[:, 2])  # where the old principal point would land
    frame = LeftFrame(seen.geometry, replace(camera, cx=2 * camera.cx - x, cy=2 * camera.cy - y))
    target = frame.geometry.camera
    pixels = target.project(own.points)
    inside = np.all((pixels >= 0) & (pixels + 1 <= target.size), axis=1)
    image = camera.resample(seen.image, target, rotation=back)
    return replace(
        scene,
        instances=camera.resample(scene.instances, target, False, back),
        objects=(replace(own, points=own.points[inside], colours=own.colours[inside]),),
        observation=Observation(image, frame.disparity(seen.disparity), frame.geometry),
    )


def fixated_view(found: msg.ObjectHypothesis, scene: Scene) -> msg.FixatedView:
    scene = _unturned(scene)
    observation, (own,) = scene.observation, scene.objects
    geometry, camera = observation.geometry, observation.geometry.camera
    arrays = (
        observation.image,
        observation.disparity,
        scene.instances,
        own.points.astype(np.float32),
        own.colours,
    )
    intrinsics = np.array([camera.fx, camera.fy, camera.cx, camera.cy], float)
    return msg.FixatedView(
        found,
        *camera.size,
        intrinsics,
        geometry.baseline,
        geometry.vergence_error,
        *(each.ravel() for each in arrays),
    )


def to_scene(view: msg.FixatedView) -> Scene:
    found, shape, pixels = view.object, (view.height, view.width), view.height * view.width
    sizes = len(view.image), len(view.disparity), len(view.mask), len(view.points)
    if sizes != (3 * pixels, pixels, pixels, len(view.colours)) or not sizes[3] or sizes[3] % 3:
        raise InputError(f"the arrays of a fixated view do not fit its size of {view.width}×{view.height}")
    geometry = StereoGeometry(
        Camera(view.width, view.height, *view.intrinsics.tolist()),
        view.baseline,
        vergence_error=view.vergence_error,
    )
    own = ObjectHypothesis(
        found.id,
        convert.to_vector(found.centroid),
        found.covariance.reshape(3, 3),
        Box(convert.to_pose(found.box_pose), convert.to_vector(found.box_size)),
        view.points.reshape(-1, 3).astype(float),
        view.colours.reshape(-1, 3),
        found.confidence,
        found.settled,
    )
    projected = geometry.project(own.points)
    if not (
        ((projected > -0.5) & (projected < geometry.camera.size)).all()
        and own.centroid[2] > 0
        and 0 <= own.confidence <= 1
    ):
        raise InputError("the object of a fixated view is not in its image, or has no confidence from 0 to 1")
    observation = Observation.checked(view.image.reshape(*shape, 3), view.disparity.reshape(shape), geometry)
    plane = Plane(found.plane[:3], float(found.plane[3])) if found.has_plane else None
    return Scene.of_fixation(observation, view.mask.reshape(shape) > 0, own, plane)


def mapped_objects(
    header: msg.Header,
    base: np.ndarray,
    objects: Sequence[MappedObject],
    changes: Iterable[Change],
    tables: Tables,
) -> msg.MappedObjects:
    """The map's times are seconds of stamps."""
    listed = [msg.ObjectChange(each.kind, each.id, _time(each.time)) for each in changes]
    tops = {key: surface.top for key, surface in tables.surfaces.items()}
    return msg.MappedObjects(
        header,
        convert.pose(base),
        list(map(_mapped_object, objects)),
        listed,
        [msg.Table(key, convert.pose(top.pose), convert.vector(top.size)) for key, top in tops.items()],
    )


def _time(seconds: float) -> msg.Time:
    return convert.time(round(seconds * SECOND))


def _mapped_object(each: MappedObject) -> msg.MappedObject:
    grasps = [
        msg.GraspAxis(convert.point(axis.centre), convert.vector(axis.direction), axis.width)
        for axis in each.grasp_axes
    ]
    return msg.MappedObject(
        each.id,
        each.confidence,
        _time(each.first_seen),
        _time(each.last_seen),
        convert.point(each.centroid),
        each.covariance.astype(float).ravel(),
        convert.point(each.gaze_point),
        convert.pose(each.box.pose),
        convert.vector(each.box.size),
        each.shape.kind,
        convert.pose(each.shape.pose),
        convert.vector(each.shape.size),
        grasps,
        -1 if each.rests_on is None else each.rests_on,
        each.plane is not None,
        np.append(each.plane.normal, each.plane.distance) if each.plane else np.zeros(4),
        np.array(each.mesh.vertices, np.float32).ravel(),
        np.array(each.mesh.faces, np.uint32).ravel(),
    )


def hypothesis_in_base(each: msg.MappedObject, mapped: msg.MappedObjects, base: str) -> msg.ObjectHypothesis:
    shared = ("id", "confidence", "centroid", "covariance", "box_pose", "box_size", "has_plane", "plane")
    found = msg.ObjectHypothesis(msg.Header(each.last_seen), found=True, settled=True)
    found = replace(found, **{name: getattr(each, name) for name in shared})
    return results.hypothesis_in(found, base, np.linalg.inv(convert.to_pose(mapped.base_pose)))


def markers(mapped: msg.MappedObjects) -> msg.MarkerArray:
    """Each object's shape, its name, and its grasp axes."""
    header, drawn = mapped.header, [msg.Marker(mapped.header, action=DELETE_ALL)]
    for each in mapped.objects:
        solid = Box(convert.to_pose(each.shape_pose), convert.to_vector(each.shape_size))
        shape = results.box_marker(
            header, "shape", each.id, solid, (0.2, 0.8, 0.9, 0.15 + 0.35 * each.confidence)
        )
        name = msg.Marker(
            header,
            "name",
            each.id,
            TEXT,
            pose=msg.Pose(each.gaze_point),
            scale=msg.Vector3(z=LETTERS),
            color=WHITE,
            text=f"{each.id}:{each.shape}",
        )
        drawn += [replace(shape, type=MARKER_TYPES.get(each.shape, results.CUBE)), name]
        if ends := [
            convert.point(
                convert.to_vector(axis.centre)
                + side * (axis.width + LETTERS) * convert.to_vector(axis.direction)
            )
            for axis in each.grasp_axes
            for side in (-0.5, 0.5)
        ]:
            drawn.append(
                msg.Marker(
                    header,
                    "grasp axes",
                    each.id,
                    LINE_LIST,
                    scale=msg.Vector3(LINES),
                    color=WHITE,
                    points=ends,
                )
            )
    return msg.MarkerArray(drawn)


def cloud(header: msg.Header, objects: Sequence[MappedObject]) -> msg.PointCloud2:
    points = np.vstack([np.empty((0, 3), np.float32), *(each.points for each in objects)])
    return convert.cloud(
        header, points, np.vstack([np.empty((0, 3), np.uint8), *(each.colours for each in objects)])
    )
