"""One simulated room and table at one image size, as arrays and as files."""

import numpy as np
import yaml

from bench.common import head_vision, resized_head, scratch
from head_vision import files
from head_vision.sim import taught_rooms
from head_vision.sim.settings import SceneSettings
from head_vision.sim.world import World

FRAMES = 8  # for each call in Python
BAG_SECONDS, BAG_RATE = 2, 15


class Inputs:
    def __init__(self, size, seed):
        self.folder = scratch(f"wide_{size[0]}x{size[1]}")
        self.folder.mkdir()
        self.head = resized_head("bisight", *size)
        scene = SceneSettings(seed=seed, objects=5, figure=True)
        self._film_table(scene)
        self.store, self.bag = self.folder / "room.db", self.folder / "bag"
        with taught_rooms.teach(self.head, scene, self.store) as store:
            self.sweep = [(store.image(each.id), each.joints) for each in store.records()]
        # The first frame shows most of the figure, so that `accept` has something to take.
        lessons = sorted(taught_rooms.lessons(self.head, scene, FRAMES), key=lambda each: -each[2].sum())
        self.room = [(image, joints) for image, joints, _ in lessons]
        self._write_files(seed)

    def _film_table(self, scene):
        """With parallel eyes, so that the pairs are rectified ones, while the head pans slowly."""
        rig, self.pairs, self.poses = self.head.rig(), [], []
        with World(self.head, scene) as world:
            self.camera = world.cameras[rig.left]
            for index in range(FRAMES):
                joints = dict.fromkeys(self.head.joints, 0.0) | {"pan": 0.01 * index, "tilt": 0.6}
                world.set(joints)
                (left, depth), (right, _) = world.look(rig.left), world.look(rig.right)
                self.pairs.append((left, right))
                self.poses.append(world.pose(rig.left))
                if not index:
                    self.depth = depth
                    self.click = np.argwhere(world.labels(rig.left) == world.things()[0].label).mean(axis=0)
        self.click = self.click[::-1].astype(int).tolist()
        self.baseline = float(self.head.relative(rig.right, rig.left, joints)[0, 3])

    def _write_files(self, seed):
        for name, image in zip(("left", "right", "room"), (*self.pairs[0], self.room[0][0]), strict=True):
            files.write_image(self.folder / f"{name}.png", image)
        np.save(self.folder / "depth.npy", self.depth)
        (self.folder / "head.urdf").write_text(self.head.urdf)
        profile = self.head.profile.model_dump(mode="json") | {"urdf": "head.urdf"}
        (self.folder / "profile.yaml").write_text(yaml.safe_dump(profile))
        head_vision(
            *("simulate", self.bag, "--head", self.folder, "--seed", seed, "--seconds", BAG_SECONDS),
            *("--set", f"frame_rate={BAG_RATE}", "--set", "scene.objects=5"),
        )
