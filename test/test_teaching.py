import numpy as np
import pytest

from head_core import Camera
from head_core.geometry import wrap
from persistent_bg import BackgroundStore, Localizer
from persistent_bg.panorama import panorama
from persistent_bg.room import Room
from persistent_bg.sweep import Sweep
from persistent_bg.teaching import teach


def with_walker(image, x):
    image[40:220, max(x, 0) : max(x + 45, 0)] = (255, 0, 255)
    return image


def magenta(image):
    return np.mean((image[..., 1] < 12) & (image[..., 0] > 243) & (image[..., 2] > 243))


def test_a_full_turn_with_no_angles_gives_them_and_the_lens(tripod, tmp_path):
    lens = Camera(320, 240, 310, 310, 159.5, 119.5, (-0.08, 0, 0, 0))
    mount = (0.1, 0, 0.04)
    pans = np.linspace(0, -2 * np.pi, 24, endpoint=False) + np.random.default_rng(0).normal(0, 0.02, 24)
    shots = teach(
        tmp_path / "room.db", ((tripod.look(pan, 0, mount=mount, lens=lens), None) for pan in pans)
    ).shots
    store = BackgroundStore.open(tmp_path / "room.db")
    assert np.degrees(np.abs(wrap([shot.joints["pan"] for shot in shots] - (pans - pans[0])))).max() < 0.1
    assert store.camera.fx == pytest.approx(310, rel=0.005)
    assert not store.homed
    pose = Localizer(store).locate(tripod.look(pans[0] + 0.1, 0, mount=mount, lens=lens))
    assert pose.joints["pan"] == pytest.approx(0.1, abs=0.002)
    assert panorama(Room(store), 180)[80].any(axis=1).all()


@pytest.mark.parametrize("has_joints", [True, False])
def test_a_walker_stays_out_of_a_recorded_sweep(tripod, tmp_path, has_joints):
    pans = np.linspace(0, 0.9, 19)
    frames = [
        (with_walker(tripod.look(pan, 0), 380 - 40 * index), {"pan": pan, "tilt": 0} if has_joints else None)
        for index, pan in enumerate(pans)
    ]
    teach(tmp_path / "room.db", frames, tripod.camera, homed=True)
    store = BackgroundStore.open(tmp_path / "room.db")
    assert max(magenta(image) for image, _ in frames) > 0.1
    assert max(magenta(store.image(record.id)) for record in store.records()) < 0.005
    assert store.homed == has_joints


@pytest.mark.parametrize(
    "walkers", [(None, None), (100, None, None), (None, 100, None), (20, 100, 200, None)]
)
def test_a_sweep_returns_until_two_visits_agree(tripod, tmp_path, walkers):
    store = BackgroundStore.create(tmp_path / "room.db", tripod.camera)
    sweep = Sweep(store)
    confirmed = [
        sweep.add(with_walker(tripod.look(0, 0), -99 if x is None else x), {"pan": 0, "tilt": 0})
        for x in walkers
    ]
    assert confirmed == [False] * (len(walkers) - 1) + [True]
    (record,) = store.records()
    assert np.array_equal(store.image(record.id), tripod.look(0, 0))


def test_frames_that_teach_nothing_leave_no_store(tmp_path):
    for frames, cause in (
        ([], "no frames"),
        ([(np.full((60, 80, 3), 99, np.uint8), None)] * 3, "enough detail"),
    ):
        with pytest.raises(ValueError, match=cause):
            teach(tmp_path / "room.db", frames)
    assert not list(tmp_path.iterdir())
