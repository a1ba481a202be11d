import os
import tracemalloc

import cv2
import numpy as np
import pytest

from head_core import Camera
from head_core.geometry import wrap
from head_vision import files
from persistent_bg import BackgroundStore, ForegroundDetector, Localizer
from persistent_bg.memory.keyframes import Keyframes
from persistent_bg.memory.panorama import panorama
from persistent_bg.teaching.recording import teach
from persistent_bg.teaching.sweep import Sweep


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
    ).placed
    store = BackgroundStore.open(tmp_path / "room.db")
    assert np.degrees(np.abs(wrap([shot.joints["pan"] for shot in shots] - (pans - pans[0])))).max() < 0.1
    assert store.camera.fx == pytest.approx(310, rel=0.005)
    assert not store.homed
    pose = Localizer(store).locate(tripod.look(pans[0] + 0.1, 0, mount=mount, lens=lens))
    assert pose.joints["pan"] == pytest.approx(0.1, abs=0.002)
    assert panorama(Keyframes(store), 180)[80].any(axis=1).all()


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


def folder_of(path, images):
    path.mkdir()
    for index, image in enumerate(images):
        files.write_image(path / f"{index}.png", image)
    return path


def shaken(tripod, count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        image = tripod.look(*rng.normal(0, 0.001, 2))
        yield cv2.add(image, rng.integers(0, 6, image.shape, np.uint8))


@pytest.mark.parametrize(
    ("count", "options", "said", "field"),
    [(40, (), "ASSUMED", 60), (1, (), "ASSUMED", 60), (1, ("--fov", 57.3), "as given", 57.3)],
)
def test_a_camera_that_hardly_turns_gets_a_stated_lens_and_knows_its_room(
    run, tripod, tmp_path, capsys, count, options, said, field
):
    frames = folder_of(tmp_path / "frames", shaken(tripod, count))
    assert (
        run("background", "teach", tmp_path / "room.db", frames if count > 1 else frames / "0.png", *options)
        is None
    )
    output = capsys.readouterr().out
    assert said in output and f"{count} of its own frames: {count} located" in output
    with BackgroundStore.open(tmp_path / "room.db") as store:
        assert np.degrees(store.camera.field_of_view[0]) == pytest.approx(field, abs=0.1)
        found = ForegroundDetector(store).detect(with_walker(tripod.look(0, 0), 100))
        assert found.mask.mean() == pytest.approx(180 * 45 / 320 / 240, rel=0.1)


@pytest.mark.parametrize("radial", [-0.15, 0.1])
def test_the_photographs_of_a_long_lens_are_all_located_and_wholly_room(tripod, tmp_path, radial):
    """Each has an exposure of its own, and dark corners."""
    lens, rng = Camera(240, 320, 440, 440, 119.5, 159.5, (radial, 0, 0, 0)), np.random.default_rng(1)
    falloff = 1 - 1.5 * np.sum(lens.all_rays()[..., :2] ** 2, axis=2, keepdims=True)
    photographs = [
        (tripod.look(pan, 0, lens=lens) * falloff * rng.uniform(0.7, 1)).astype(np.uint8)
        for pan in np.linspace(0, 2 * np.pi, 20, endpoint=False)
    ]
    teach(tmp_path / "room.db", ((each, None) for each in photographs))
    with BackgroundStore.open(tmp_path / "room.db") as store:
        assert store.camera.fx == pytest.approx(440, rel=0.01)
        for photograph in photographs:
            found = ForegroundDetector(store).detect(photograph)
            assert found.known.mean() > 0.995 and not found.regions


def test_a_store_that_would_not_know_its_own_frames_is_not_written(tripod, tmp_path):
    pans = np.linspace(0, 1, 30)
    mirrored_joints = ((tripod.look(pan, 0), {"pan": -pan, "tilt": 0}) for pan in pans)
    noise = ((np.random.default_rng(seed).integers(0, 256, (240, 320), np.uint8), None) for seed in range(12))
    for frames in (mirrored_joints, noise):
        with pytest.raises(ValueError, match="would not know its room"):
            teach(tmp_path / "room.db", frames, tripod.camera)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("interruption", [KeyboardInterrupt, OSError, "kill"])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_an_interrupted_teaching_leaves_no_store(tripod, tmp_path, interruption):
    frames, add = (
        [(tripod.look(pan, 0), {"pan": pan, "tilt": 0}) for pan in (0, 0.3, 0.6)],
        BackgroundStore.add,
    )

    def add_twice(store, *arguments, **keywords):
        if len(store) == 2:
            raise os._exit(0) if interruption == "kill" else interruption
        return add(store, *arguments, **keywords)

    if not (child := os.fork()):
        try:
            BackgroundStore.add = add_twice
            teach(tmp_path / "room.db", frames, tripod.camera)
        except (KeyboardInterrupt, OSError):
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert not (tmp_path / "room.db").exists()
    assert interruption == "kill" or not list(tmp_path.iterdir())


def test_replacing_a_store_keeps_the_old_one(run, tripod, tmp_path):
    first, second = (folder_of(tmp_path / str(room), [tripod.look(0, 0, room)]) for room in (0, 1))
    assert run("background", "teach", tmp_path / "room.db", first) is None
    before = (tmp_path / "room.db").read_bytes()
    assert "exists" in run("background", "teach", tmp_path / "room.db", second)
    assert run("background", "teach", tmp_path / "room.db", second, "--replace") is None
    assert [path.read_bytes() for path in tmp_path.glob("room.before-*.db")] == [before]
    assert np.array_equal(BackgroundStore.open(tmp_path / "room.db").image(1), tripod.look(0, 0, 1))


def test_memory_follows_the_area_that_was_seen_and_not_the_frames(tripod, tmp_path):
    lens = tripod.camera.resized(160, 120)
    there_and_back = [
        tripod.look(pan, 0, lens=lens) for pan in 0.3 * np.sin(np.linspace(0, 2 * np.pi, 20, endpoint=False))
    ]
    teach(tmp_path / "warm.db", ((image, None) for image in there_and_back))
    peaks = []
    for rounds in (5, 20):
        tracemalloc.start()
        teach(tmp_path / f"{rounds}.db", ((image, None) for image in there_and_back * rounds))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]
