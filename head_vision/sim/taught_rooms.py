"""Taught rooms and labelled frames from the simulator, without ROS."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from head_core import Camera, Head
from head_vision.sim.settings import FIGURE, SceneSettings
from head_vision.sim.world import World
from persistent_bg import BackgroundStore
from persistent_bg.teaching.sweep import sweep_stops

Lesson = tuple[np.ndarray, dict[str, float], np.ndarray]  # image, joints, true mask
LOWER, UPPER = (-1.05, 0.0), (1.05, 0.3)  # of the BiSight's pan and tilt
INSTANTS = 7  # that make up a smeared exposure
TABLE_TILT = 0.6
TRAINING_SEEDS = range(1000, 1024)  # apart from those of the demo, the tests and the benchmarks


def stops(head: Head, camera: Camera) -> list[tuple[float, float]]:
    """A sweep of the part of the room in which things happen, down to the table."""
    pan, tilt = map(head.joints.__getitem__, head.profile.solved)
    assert tilt.axis is not None
    tilts = np.sort(np.array([LOWER[1], TABLE_TILT]) * tilt.axis[1])
    return sweep_stops(camera, (max(LOWER[0], pan.lower), tilts[0]), (min(UPPER[0], pan.upper), tilts[1]))


def teach(head: Head, scene: SceneSettings, path: Path) -> BackgroundStore:
    """A store of a scene's room, empty and in steady light."""
    frame, rest = head.rig().left, dict.fromkeys(head.profile.joints, 0.0)
    with (
        World(head, scene.model_copy(update={"figure": False, "light_change": 0.0})) as world,
        BackgroundStore.create(path, world.cameras[frame], head) as store,
    ):
        for stop in stops(head, store.camera):
            joints = rest | dict(zip(head.profile.solved, stop, strict=True))
            world.set(joints)
            store.add(world.look(frame)[0], joints)
    return BackgroundStore.open(path)


def lessons(
    head: Head, scene: SceneSettings, count: int, reach: float = 0.7, smear: float = 0.0
) -> Iterator[Lesson]:
    """Frames at random poses and times. During each exposure the head pans by `smear` radians."""
    rng, frame = np.random.default_rng([scene.seed, 7]), head.rig().left
    with World(head, scene) as world:
        for _ in range(count):
            angles = rng.uniform((-reach, LOWER[1]), (reach, UPPER[1])).tolist()
            joints = dict.fromkeys(head.profile.joints, 0.0) | dict(
                zip(head.profile.solved, angles, strict=True)
            )
            time, pan, instants = rng.uniform(0, 200), head.profile.solved[0], []
            for turn in np.linspace(-smear / 2, smear / 2, INSTANTS if smear else 1):
                world.set(joints | {pan: joints[pan] + turn}, time)
                instants.append(world.look(frame)[0])
            world.set(joints, time)
            yield np.mean(instants, axis=0).round().astype(np.uint8), joints, world.labels(frame) == FIGURE


def training_rooms(changing_light: bool, frames: int = 5) -> Iterator[tuple[BackgroundStore, list[Lesson]]]:
    """Each room has a camera of its own, since real ones are duller, softer and noisier than MuJoCo's."""
    head = Head.load("bisight")
    for seed in TRAINING_SEEDS:
        rng = np.random.default_rng(seed)
        saturation = rng.uniform(0.2, 1)
        quality = int(rng.uniform(50, 100))
        grey = np.full((3, 3), 1 / 3)
        exposure = rng.uniform(0.7, 1.4)
        rig = head.rig().model_copy(
            update={
                "width": 320 * (1 + seed % 2),
                "height": 240 * (1 + seed % 2),
                "field_of_view": rng.uniform(0.9, 1.4),
            }
        )
        own = Head.from_urdf(head.profile.model_copy(update={"rigs": {"peripheral": rig}}), head.urdf)

        filmed = partial(
            _degrade, colours=exposure * (grey + saturation * (np.eye(3) - grey)), quality=quality
        )
        scene = SceneSettings(
            seed=seed,
            figure=True,
            figure_size=rng.uniform(0.25, 1),
            light_change=float(changing_light and seed % 3 > 0),
            noise=rng.uniform(1, 5),
            grain=rng.uniform(0, 1) ** 2,
        )
        with (
            TemporaryDirectory() as folder,
            teach(own, scene, Path(folder, "clean.db")) as clean,
            BackgroundStore.create(Path(folder, "room.db"), clean.camera, own) as store,
        ):
            for record in clean.records():
                store.add(filmed(clean.image(record.id)), record.joints)
            yield (
                store,
                [(filmed(image), joints, mask) for image, joints, mask in lessons(own, scene, frames, 0.5)],
            )


def _degrade(image: np.ndarray, colours: np.ndarray, quality: int) -> np.ndarray:
    packed = cv2.imencode(".jpg", cv2.transform(image, colours), (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
    return cv2.imdecode(packed, cv2.IMREAD_COLOR)
