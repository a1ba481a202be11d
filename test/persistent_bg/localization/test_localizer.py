from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from head_core import Camera, Head
from head_vision.sim import taught_rooms
from head_vision.sim.settings import SceneSettings
from head_vision.sim.world import World
from persistent_bg import BackgroundStore, Localizer


def miss(pose, joints, names=("pan", "tilt")):
    return np.array([pose.joints[name] - joints[name] for name in names])


def degrees(pose, pan, tilt):
    return np.degrees(np.linalg.norm(miss(pose, {"pan": pan, "tilt": tilt})))


@pytest.fixture(scope="module")
def localizer(tripod, tmp_path_factory):
    return Localizer(tripod.teach(tmp_path_factory.mktemp("tripod") / "room.db"))


@given(pan=st.floats(-0.95, 0.95), tilt=st.floats(-0.05, 0.35), gain=st.floats(0.3, 1))
def test_any_taught_pose_is_found_though_dim_and_partly_hidden(tripod, localizer, pan, tilt, gain):
    image = (tripod.look(pan, tilt) * gain).astype(np.uint8)
    image[:, 200:300] = tripod.look(pan, tilt, room=1)[:, 200:300]
    assert degrees(localizer.locate(image), pan, tilt) < 0.05


def test_it_gives_no_answer_where_it_cannot_know(tripod, localizer):
    line = np.full((240, 320, 3), 200, np.uint8)
    line[120:] = 90
    for image in (
        tripod.look(0, 0, room=1),
        tripod.look(0.5, 0.2, room=1),
        tripod.look(np.pi, 0),
        np.full_like(line, 200),
        line,
    ):
        assert localizer.locate(image) is None


def test_a_room_that_repeats_gives_no_answer(tripod, tmp_path):
    with BackgroundStore.create(tmp_path / "room.db", tripod.camera) as store:
        assert Localizer(store).locate(tripod.look(0, 0)) is None
        for pan in (-1.5, 1.5):
            store.add(tripod.look(0, 0), {"pan": pan, "tilt": 0})
        assert Localizer(store).locate(tripod.look(0.05, 0)) is None


def test_tracking_follows_without_encoders(tripod, localizer):
    pose = localizer.locate(tripod.look(-0.5, 0.1))
    for pan in np.arange(-0.5, 0.5, 0.04):
        pose = localizer.track(tripod.look(pan, 0.1), pose.joints)
        assert degrees(pose, pan, 0.1) < 0.05


def test_a_tilted_mount_is_fitted(tripod, tmp_path):
    mount = (0.07, 0, -0.05)
    localizer = Localizer(tripod.teach(tmp_path / "room.db", mount=mount))
    assert degrees(localizer.locate(tripod.look(0.43, 0.16, mount=mount)), 0.43, 0.16) < 0.03


def test_a_distorting_lens_and_the_seam_behind(tripod, tmp_path):
    lens = Camera(320, 240, 290, 290, 163, 118, (-0.2, 0.04, 0, 0, 0))
    localizer = Localizer(tripod.teach(tmp_path / "room.db", (2.7, 3.0, -2.98), (0,), lens=lens))
    assert degrees(localizer.locate(tripod.look(-3.13, 0.05, lens=lens)), -3.13, 0.05) < 0.05


def test_a_reader_follows_the_writer(tripod, tmp_path):
    writer = tripod.teach(tmp_path / "room.db", (0,), (0,))
    localizer = Localizer(BackgroundStore.open(writer.path))
    assert localizer.locate(tripod.look(2.0, 0.05)) is None
    writer.add(tripod.look(2.1, 0), {"pan": 2.1, "tilt": 0})
    assert degrees(localizer.locate(tripod.look(2.0, 0.05)), 2.0, 0.05) < 0.05


def test_the_papers_interpolation(tripod, localizer):
    paper = Localizer(localizer.memory.store, preset="paper")
    assert degrees(paper.locate(tripod.look(0.13, 0.04)), 0.13, 0.04) < 0.5
    assert paper.locate(tripod.look(0.13, 0.04, room=1)) is None


def test_the_papers_interpolation_allows_for_a_verged_eye(bisight_room):
    with World(bisight_room.head, bisight_room.scene) as world:
        world.set({"pan": 0.1, "tilt": 0.1, "verge_left": -0.15})
        image = world.look("left_optical")[0]
    pose = Localizer(bisight_room.store, preset="paper").locate(image, {"verge_left": -0.15})
    assert degrees(pose, 0.1, 0.1) < 1


def test_a_camera_off_the_pan_axis_and_the_covariance(bisight_room):
    localizer = Localizer(bisight_room.store)
    scene = bisight_room.scene.model_copy(update={"figure": True, "light_change": 1.0})
    errors, distances = [], []
    for image, joints, _ in taught_rooms.lessons(bisight_room.head, scene, 30, reach=1.0):
        pose = localizer.locate(image, {"verge_left": 0.0})
        errors.append(np.degrees(np.linalg.norm(miss(pose, joints))))
        distances.append(miss(pose, joints) @ np.linalg.solve(pose.covariance, miss(pose, joints)))
        assert localizer.displacement(image, pose) < 0.02
    assert max(errors) < 0.1
    # Two degrees of freedom: an exact covariance gives a mean of 2, and 99% under 9.2.
    assert 0.2 < np.mean(distances) < 3
    assert np.mean(np.array(distances) < 9.2) > 0.95


@pytest.mark.parametrize("shift", [(0.06, 0, 0), (0, -0.06, 0)])
def test_parallax_shows_that_the_base_has_moved(bisight_room, shift):
    localizer = Localizer(bisight_room.store)
    with World(bisight_room.head, bisight_room.scene) as world:
        world.model.body("head_base").pos += shift
        world.set({"pan": 0.1, "tilt": 0.25})
        image = world.look(bisight_room.frame)[0]
    assert localizer.displacement(image, localizer.locate(image, {"verge_left": 0.0})) == pytest.approx(
        0.06, abs=0.02
    )


def test_the_armar_solves_two_of_its_joints_and_needs_the_others(tmp_path):
    head, scene = Head.load("armar3"), SceneSettings(seed=4)
    localizer = Localizer(taught_rooms.teach(head, scene, tmp_path / "room.db"))
    known = {"neck_pitch": 0.03, "neck_roll": 0.1, "eye_tilt": 0.1, "eye_left": -0.08}
    with World(head, scene) as world:
        world.set(true := known | {"neck_yaw": 0.25, "head_tilt": -0.2})
        image = world.look("peripheral_left_optical")[0]
    assert np.degrees(np.abs(miss(localizer.locate(image, known), true, head.profile.solved))).max() < 0.1
    with pytest.raises(ValueError, match="'neck_pitch' is missing"):
        localizer.locate(image)


@pytest.mark.parametrize(
    ("tilt", "shift", "one_view"),
    [
        (0.1, (0, 0.1, 0), False),
        (0.1, (0, 0.1, 0), True),
        (0.4, (0, 0.07, 0), True),
        (0.55, (0.1, 0, 0), False),
    ],
)
def test_the_covariance_covers_what_a_shifted_base_does_to_the_angles(
    bisight_room, tmp_path, tilt, shift, one_view
):
    true, store = {"pan": 0.15, "tilt": tilt, "verge_left": 0.0}, bisight_room.store
    with World(bisight_room.head, bisight_room.scene) as world:
        world.set(true)
        if one_view:
            store = BackgroundStore.create(tmp_path / "room.db", store.camera, store.head)
            store.add(world.look(bisight_room.frame)[0], true)
        world.model.body("head_base").pos += shift
        world.set(true)
        image = world.look(bisight_room.frame)[0]
    localizer = Localizer(store)
    poses = [pose for pose in (localizer.locate(image, true), Localizer(store).track(image, true)) if pose]
    assert poses
    for pose in poses:
        assert miss(pose, true) @ np.linalg.solve(pose.covariance, miss(pose, true)) < 9.2


def test_a_pose_outside_the_sweep_has_no_displacement(tripod, localizer):
    pose = localizer.locate(tripod.look(0, 0))
    behind = replace(pose, rotation=np.diag([-1, -1, 1]) @ pose.rotation)
    assert localizer.displacement(tripod.look(np.pi, 0), behind) is None
