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
from persistent_bg.memory.panorama import panorama, taught_panorama
from persistent_bg.teaching.recording import teach, teach_more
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


def test_somebody_who_stands_for_most_of_a_recording_and_then_leaves_stays_out(tripod, tmp_path):
    places = [100] * 28 + list(range(120, 360, 20))
    teach(
        tmp_path / "room.db",
        ((with_walker(image, x), None) for image, x in zip(shaken(tripod, 40), places, strict=True)),
    )
    with BackgroundStore.open(tmp_path / "room.db") as store:
        assert [magenta(store.image(record.id)) for record in store.records()] == [0]
        assert (
            ForegroundDetector(store).detect(with_walker(tripod.look(0, 0), 100)).mask[45:215, 105:140].all()
        )


def test_leaves_are_forgiven_and_a_small_figure_beside_them_is_found(tripod, tmp_path):
    rng, room = np.random.default_rng(0), tripod.look(0, 0)

    def windy():
        leaves = cv2.resize(rng.random((12, 14)), (112, 96), interpolation=cv2.INTER_CUBIC)[..., None] > 0.5
        image = room.copy()
        image[20:116, 180:292] = np.where(leaves, (20, 70, 15), (190, 215, 250))
        return cv2.add(image, rng.integers(0, 5, image.shape, np.uint8))

    teach(tmp_path / "room.db", ((windy(), None) for _ in range(40)))
    with BackgroundStore.open(tmp_path / "room.db") as store:
        detector = ForegroundDetector(store)
        assert not any(detector.detect(windy()).regions for _ in range(5))
        image = windy()
        image[150:162, 60:66] = 255 - image[150:162, 60:66].mean(axis=(0, 1))
        image[50:110, 220:250] = 200, 20, 30
        found = detector.detect(image)
        coat, figure = found.regions
        assert found.mask[50:110, 220:250].mean() > 0.95 and coat.area < 1.25 * 60 * 30
        assert figure.box == pytest.approx((60, 150, 6, 12), abs=3)


def by_night(image):
    lamps = cv2.resize(np.random.default_rng(0).uniform(0.1, 1, (4, 5)), image.shape[1::-1])[..., None]
    return (image * lamps * (1, 0.8, 0.5)).astype(np.uint8)


def test_each_light_of_a_recording_is_kept_with_its_hours(run, tripod, tmp_path, capsys):
    (folder := tmp_path / "day").mkdir()
    for hour, image in enumerate(shaken(tripod, 24)):
        files.write_image(
            folder / f"2025-03-03T{hour:02}_10_00.png", image if 7 <= hour < 19 else by_night(image)
        )
    assert run("background", "teach", tmp_path / "room.db", folder) is None
    with BackgroundStore.open(tmp_path / "room.db") as store:
        assert {record.hours for record in store.records()} == {
            (*range(7), *range(19, 24)),
            tuple(range(7, 19)),
        }
    capsys.readouterr()
    assert run("background", "light", tmp_path / "room.db", folder, "--out", tmp_path / "corrected") is None
    kinds = [line.split(",")[1] for line in capsys.readouterr().out.splitlines()[1:]]
    assert kinds == ["night"] * 7 + ["day"] * 12 + ["night"] * 5
    midnight, *_, noon = map(files.read_image, sorted((tmp_path / "corrected").iterdir())[:13])
    assert abs(midnight.mean() - noon.mean()) < 3


def test_a_recording_that_zooms_has_a_zoom_for_each_view(tripod, tmp_path):
    zooms, pans = np.geomspace(1, 1.8, 30), np.linspace(0, 0.2, 30)
    frames = (
        (tripod.look(pan, 0, lens=tripod.camera.zoomed(zoom)), None)
        for pan, zoom in zip(pans, zooms, strict=True)
    )
    placed = teach(tmp_path / "room.db", frames, tripod.camera).placed
    assert [each.aim.zoom for each in placed] == pytest.approx(
        [zooms[each.frame.index] for each in placed], rel=0.01
    )
    with BackgroundStore.open(tmp_path / "room.db") as store:
        found = ForegroundDetector(store).detect(tripod.look(0.12, 0, lens=tripod.camera.zoomed(1.5)))
        assert (found.pose.zoom, found.pose.joints["pan"]) == pytest.approx((1.5, 0.12), rel=0.02)
        assert found.known.all() and not found.regions


def test_a_fisheye_is_fitted_as_one(tripod, tmp_path):
    lens = Camera(320, 240, 150, 150, 159.5, 119.5, (0, 0, 0, 0), "equidistant")
    teach(tmp_path / "room.db", ((tripod.look(pan, 0, lens=lens), None) for pan in np.linspace(0, 1.5, 12)))
    with BackgroundStore.open(tmp_path / "room.db") as store:
        assert (store.camera.model, store.camera.fx) == ("equidistant", pytest.approx(150, rel=0.02))


def test_a_later_recording_adds_a_light_and_a_corner_but_no_other_room(run, tripod, tmp_path):
    path = tmp_path / "room.db"
    day = folder_of(tmp_path / "day", (tripod.look(pan, 0) for pan in (0, 0.2, 0.4)))
    night = folder_of(
        tmp_path / "night", (by_night(tripod.look(pan, 0)) for pan in (1.0, 0.8, 0.6, 0.4, 0.2))
    )
    other = folder_of(tmp_path / "other", (tripod.look(pan, 0, room=1) for pan in (0, 0.2)))
    assert run("background", "teach", path, day, "--fov", np.degrees(1)) is None
    before = path.read_bytes()
    assert "no part of the stored room" in run("background", "teach", path, other, "--add")
    assert path.read_bytes() == before
    for folder in (night, night, day):
        assert run("background", "teach", path, folder, "--add") is None
        with BackgroundStore.open(path) as store:
            assert (len(store), len(store.records())) == (6, 8)
    with BackgroundStore.open(path) as store:
        found = ForegroundDetector(store).detect(by_night(tripod.look(1.0, 0)))
        assert found.pose.joints["pan"] == pytest.approx(1.0, abs=0.005) and not found.regions


def test_frames_with_joints_are_not_added_after_the_base_has_turned(tripod, tmp_path):
    with tripod.teach(tmp_path / "room.db", (0, 0.3), (0,)) as store:
        with pytest.raises(ValueError, match="the base has turned"):
            teach_more(store, ((tripod.look(pan + 0.1, 0), {"pan": pan, "tilt": 0}) for pan in (0.2, 0.5)))
        teach_more(store, ((tripod.look(pan, 0), {"pan": pan, "tilt": 0}) for pan in (0.3, 0.6)), homed=True)
        assert [record.joints["pan"] for record in store.records()] == [0, 0.3, 0.6]


def test_a_panorama_is_as_sharp_as_the_camera_and_whole_behind_the_head(tripod, tmp_path):
    with tripod.teach(tmp_path / "room.db", np.linspace(1, 5.3, 12), (0,)) as store:
        picture, (rows, columns) = taught_panorama(Keyframes(store))
    step = picture.shape[1] // len(columns)
    assert step == round(np.radians(tripod.camera.fx)) and len(columns) == pytest.approx(304, abs=4)
    middle = (90 - rows[0]) * step, list(columns).index(0) * step
    assert picture[middle[0], 4 * step : -4 * step].any(axis=1).all()
    behind = picture[middle[0] - 20 : middle[0] + 20, middle[1] - 20 : middle[1] + 20]
    assert np.abs(behind - tripod.look(np.pi, 0)[100:140, 140:180].astype(float)).mean() < 8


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
