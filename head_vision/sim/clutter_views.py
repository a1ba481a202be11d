"""Labelled views of random clutter through faulty sensors, on which the segmenter's models are fitted."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from active_seg import StereoMatcher
from active_seg.training.labelled_frames import FIRST_SURFACE, LabelledFrame
from head_core import Camera
from head_core.geometry import rigid, rotation_about, unit
from head_vision.sim.clutter import Clutter, random_clutter
from head_vision.sim.renderer import Renderer, mujoco
from head_vision.sim.scene import add_material
from head_vision.sim.sensors import DEPTH_SENSORS, CameraFaults, smooth_noise
from head_vision.sim.shading import Lamp, Surfaces, difficulty, shade

SIZE, LAMP_CAMERA = (640, 480), Camera.from_field_of_view(480, 480, 0.9)
PASSIVE_STEREO = "passive stereo"  # our own matcher, on two faulty cameras
SENSORS = {
    "structured light": 0.22, "active stereo": 0.3, "coded light": 0.1, "time of flight": 0.07,
    "learned stereo": 0.09, PASSIVE_STEREO: 0.22,
}  # fmt: skip
SURFACES, OPAQUE, GLASS = range(3)  # MuJoCo's groups of geoms


def views(
    seed: int, count: int, pictures: Sequence[np.ndarray] = (), sensor: str = ""
) -> Iterator[LabelledFrame]:
    """Of one scene. Without a `sensor`, each is drawn from `SENSORS`."""
    rng = np.random.default_rng([seed, 0])
    with closing(_Studio(random_clutter(rng, pictures), rng)) as studio:
        for _ in range(count):
            yield studio.view(sensor or str(rng.choice(list(SENSORS), p=list(SENSORS.values()))))


class _Studio:
    def __init__(self, clutter: Clutter, rng: Generator) -> None:
        self._clutter, self._rng = clutter, rng
        self._model = _compile(clutter)
        self._renderer = Renderer(self._model, mujoco.MjData(self._model))
        bodies = clutter.bodies
        # By MuJoCo's body ids, of which 0 is the empty sky.
        labels = [index + (1 if body.is_object else FIRST_SURFACE + 1) for index, body in enumerate(bodies)]
        self._labels = np.array([FIRST_SURFACE, *labels], np.int16)
        self._gloss = np.array([0, *(body.gloss for body in bodies)], np.float32)
        self._mirror = np.array([0, *(body.mirror for body in bodies)], np.float32)
        self._glass = np.array([False, *(body.glass for body in bodies)])

    def close(self) -> None:
        self._renderer.close()

    def view(self, sensor: str) -> LabelledFrame:
        rng = self._rng
        camera = Camera.from_field_of_view(
            *SIZE, rng.uniform(0.5 if sensor == PASSIVE_STEREO else 0.85, 1.45)
        )
        roll = rng.normal(0, 0.08) if rng.random() < 0.85 else rng.uniform(-np.pi, np.pi)
        pose = _looking_at(
            rng.normal((0, 0, 0.06), (0.06, 0.06, 0.02)),
            rng.uniform(-1, 1) * self._clutter.bearing,
            rng.uniform(*self._clutter.elevations),
            np.exp(rng.uniform(np.log(0.42), np.log(1.2))) * (camera.fx / 570) ** 0.7,
            roll,
        )
        lamps = [self._lamp() for _ in range(rng.integers(1, 3))]
        light, bodies, depth, hard = self._light(camera, pose, lamps)
        exposure = np.exp(rng.normal(-0.35, 0.55)) / np.percentile(light[::8, ::8], 95)
        noise = np.exp(rng.uniform(np.log(0.5), np.log(5)))
        full, is_coarse = camera, rng.random() < (0.45 if sensor == PASSIVE_STEREO else 0.08)
        if is_coarse:
            camera = full.resized(SIZE[0] // 2, SIZE[1] // 2)
            bodies, depth, hard = (np.ascontiguousarray(each[::2, ::2]) for each in (bodies, depth, hard))
        image = self._photograph(light * exposure, camera, noise)
        if sensor == PASSIVE_STEREO:
            baseline = rng.uniform(0.05, 0.11)
            beside = pose @ rigid(rotation_about(rng.normal(0, 4e-4, 3)), (baseline, 0, 0))
            right = self._photograph(self._light(full, beside, lamps)[0] * exposure, camera, noise)
            disparity = StereoMatcher().match(image, right)
            measured = np.float32(camera.fx * baseline) / np.where(disparity > 1, disparity, np.nan)
        else:
            measured = DEPTH_SENSORS[sensor].varied(rng).measure(depth, camera, hard, rng)
        return LabelledFrame(image, measured, self._labels[bodies], camera, pose[2, :3], sensor)

    def _lamp(self) -> Lamp:
        rng = self._rng
        lowest = 0.2 if self._clutter.elevations[0] < 0 else 0.6  # to reach into a shelf
        pose = _looking_at(
            np.zeros(3), rng.normal(0, 1.4), rng.uniform(lowest, 1.5), rng.uniform(1.3, 2.2), 0
        )
        self._aim(LAMP_CAMERA, pose, SURFACES, OPAQUE)
        colour = np.exp(rng.normal(-0.3, 0.9) + rng.normal(0, 0.12) * np.array([1, 0, -1])).astype(np.float32)
        depth = self._renderer.bodies("eye", LAMP_CAMERA.size)[1]
        return Lamp(LAMP_CAMERA, pose, depth, colour, rng.uniform(1, 9))

    def _light(self, camera: Camera, pose: np.ndarray, lamps: list[Lamp]) -> tuple[np.ndarray, ...]:
        """The light at each pixel, its body, the depth that a sensor aims at, and how hard that is."""
        self._aim(camera, pose, SURFACES, OPAQUE, GLASS)
        bodies, front = self._renderer.bodies("eye", SIZE)
        self._aim(camera, pose, SURFACES, OPAQUE)
        paint, depth = self._renderer.picture("eye", SIZE)
        surfaces, gloss, glass = Surfaces.of(depth, camera), self._gloss[bodies], self._glass[bodies]
        light = shade(paint, gloss, surfaces, camera, pose, lamps)
        if (mirror := self._mirror[bodies]).any():  # the view from under the support
            self._aim(camera, np.diag([1, 1, -1, 1]) @ pose @ np.diag([-1, 1, 1, 1]), OPAQUE)
            mirrored, distance = (cv2.flip(each, 1) for each in self._renderer.picture("eye", SIZE))
            change = ((mirrored / np.float32(255)) ** 2 - light) * (distance < 5)[..., None]
            light += mirror[..., None] * cv2.GaussianBlur(change, (0, 0), self._rng.uniform(1.5, 7))
        if glass.any():  # it shows what is behind it, but for its rim and its glints
            surfaces = Surfaces.of(front, camera)
            opacity = (glass * (0.1 + 0.7 * (1 - surfaces.facing.clip(0, 1)) ** 2))[..., None]
            sheen = shade(
                np.full_like(paint, self._rng.integers(60, 220)), gloss + 1, surfaces, camera, pose, lamps
            )
            light += opacity * (sheen - light)
        hard = [difficulty(paint, surfaces), gloss**4, 1.5 * glass, 3 * mirror * (1 - surfaces.facing)]
        return light, bodies, depth, np.max(hard, axis=0).astype(np.float32)

    def _photograph(self, light: np.ndarray, camera: Camera, noise: float) -> np.ndarray:
        rng = self._rng
        light = cv2.resize(light, camera.size, interpolation=cv2.INTER_AREA)
        uneven = np.exp(0.12 * smooth_noise(rng, light.shape, 200))[..., None]
        image = cv2.convertScaleAbs(np.sqrt(cv2.GaussianBlur(light * uneven, (0, 0), 0.6).clip(0)), alpha=255)
        image = CameraFaults.random(rng, 1).apply(image, camera)
        image = cv2.add(image, noise * rng.standard_normal(image.shape, np.float32), dtype=cv2.CV_8U)
        # Cameras keep less of the colour's detail than of the brightness's.
        return cv2.imdecode(
            cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(75, 100))))[1], 1
        )

    def _aim(self, camera: Camera, pose: np.ndarray, *shown: int) -> None:
        self._model.cam_pos[0], self._model.cam_fovy[0] = pose[:3, 3], np.degrees(camera.field_of_view[1])
        mujoco.mju_mat2Quat(self._model.cam_quat[0], (pose[:3, :3] * (1, -1, -1)).ravel())
        self._renderer.option.geomgroup[:3] = [group in shown for group in range(3)]
        self._renderer.update()


def _looking_at(
    target: np.ndarray, bearing: float, elevation: float, distance: float, roll: float
) -> np.ndarray:
    """The pose of an optical frame."""
    right = np.array([np.cos(bearing), np.sin(bearing), 0])
    forward = unit(np.cross((0, 0, 1), right) - (0, 0, np.tan(elevation)))
    axes = np.column_stack([right, np.cross(forward, right), forward])
    return rigid(axes @ rotation_about((0, 0, roll)), target - distance * forward)


def _compile(clutter: Clutter) -> Any:
    spec = mujoco.MjSpec()
    spec.worldbody.add_camera(name="eye")
    spec.visual.global_.offwidth, spec.visual.global_.offheight = SIZE
    spec.visual.quality.offsamples, spec.visual.quality.shadowsize = 0, 0
    spec.stat.extent, spec.visual.map.znear, spec.visual.map.zfar = 1.0, 0.08, 20
    light = spec.visual.headlight
    light.ambient, light.diffuse, light.specular = (1,) * 3, (0,) * 3, (0,) * 3
    for each in clutter.bodies:
        body = spec.worldbody.add_body()
        for part, paint in zip(each.parts, each.paints, strict=True):
            vertices = part.vertices.reshape(-1, 3)
            # A surface is painted as if from above, so that its grain runs straight.
            broad = vertices[:, np.argsort(np.ptp(vertices, axis=0))[1:]]
            coordinates = part.texture_coordinates() if each.is_object else broad + 0.5
            mesh = spec.add_mesh(
                name=f"part_{len(spec.meshes)}",
                uservert=vertices.ravel(),
                userface=part.faces().ravel(),
                usertexcoord=coordinates.ravel(),
                inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL,
            )
            body.add_geom(
                type=mujoco.mjtGeom.mjGEOM_MESH,
                meshname=mesh.name,
                material=add_material(spec, paint, flat=True),
                group=GLASS if each.glass else OPAQUE if each.is_object else SURFACES,
                contype=0,
                conaffinity=0,
            )
    return spec.compile()
