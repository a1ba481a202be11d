import os
import signal
import time

import cv2
import numpy as np
import pytest

from head_core import Camera
from head_vision import files
from head_vision.sim import textures
from persistent_bg import BackgroundMaintainer, BackgroundStore, ForegroundDetector, LightMeter
from persistent_bg.maintenance import edits

POSE = {"pan": 0.17, "tilt": 0.11}
MIDNIGHT = time.mktime((2025, 3, 3, 0, 0, 0, 0, 0, -1))
BOX = np.s_[90:190, 60:110]


@pytest.fixture
def store(tripod, tmp_path):
    with tripod.teach(tmp_path / "room.db", (-0.15, 0.15, 0.45), (0.1,)) as store:
        yield store


@pytest.fixture
def empty(tripod):
    return tripod.look(**POSE)


def painted(image, place=BOX, colour=(35, 30, 45)):
    image = image.copy()
    image[place] = colour
    return image


def lit(image, left, right):
    return (image * np.linspace(left, right, 320)[:, None]).astype(np.uint8)


def images_of(store):
    return {record.id: store.image(record.id).tobytes() for record in store.records()}


class Life:
    """A frame each minute."""

    def __init__(self, store, **settings):
        self.detector, self.maintainer = ForegroundDetector(store), BackgroundMaintainer(store, **settings)
        self.time, self.absorbed = MIDNIGHT, []

    def see(self, images):
        for image in images:
            self.time += 60
            found = self.detector.detect(image, POSE, self.time)
            self.absorbed += self.maintainer.observe(image, found, self.time)
        return found


def test_the_quiet_part_of_a_view_learns_a_light_while_something_stays_foreground(store, empty):
    life, taught = Life(store, absorb_after=0), images_of(store)
    evening = lit(empty, 0.3, 1)
    life.see([painted(evening, colour=(255, 0, 255))] * 2)
    assert len(store.records()) == 3
    found = life.see([painted(evening, colour=(255, 0, 255))] * 6)
    (learnt,) = (record for record in store.records() if record.learnt)
    assert np.abs(store.image(learnt.id) - evening.astype(float))[BOX].mean() < 8
    assert found.mask[BOX].mean() > 0.95 and not life.see([evening]).regions
    assert taught.items() < images_of(store).items()


def test_the_lights_of_a_view_are_bounded_and_a_frozen_store_learns_none(store, empty):
    life = Life(store, appearances=3)
    for ends in [(0.4, 1), (1, 0.4), (0.2, 0.9), (0.9, 0.2)]:
        life.see([lit(empty, *ends)] * 3)
    assert (len(store), sum(record.learnt for record in store.records())) == (3, 2)
    store.freeze()
    revision = store.revision
    life.see([lit(empty, 0.1, 1)] * 5)
    assert store.revision == revision


def test_a_light_that_blinds_it_is_learnt_and_another_room_or_a_covered_lens_is_not(tripod, store, empty):
    life = Life(store)
    life.see([tripod.look(0, 0, room=1)] * 4 + [np.full_like(empty, 4)] * 4)
    assert len(store.records()) == 3
    coloured = cv2.resize(np.random.default_rng(0).uniform(0.05, 1, (12, 16, 3)), (320, 240), interpolation=0)
    night = (empty * coloured).astype(np.uint8)
    assert life.see([night]).mask.any() or not life.see([night]).known.any()
    found = life.see([night] * 5)
    assert found.known.all() and not found.regions
    assert life.see([painted(night, colour=(220, 200, 210))]).mask[BOX].mean() > 0.8


def test_a_change_is_absorbed_after_its_time_despite_passers_by_and_can_be_undone(
    tripod, store, empty, run, capsys
):
    life, taught, chair = Life(store, absorb_after=1200), images_of(store), painted(empty)
    passing = painted(chair, np.s_[20:230, 80:150], (200, 20, 20))
    assert life.see([chair] * 8 + [passing] + [chair] * 10).regions and not life.absorbed
    assert not life.see([chair] * 5).regions
    assert [change.kind for change in life.absorbed] == ["absorbed"]
    assert not life.see([lit(chair, 0.5, 1)] * 4).regions
    assert life.see([empty]).mask[BOX].mean() > 0.8
    assert taught.items() <= images_of(store).items()

    assert run("background", "info", store.path) is None
    assert "change 1, absorbed" in capsys.readouterr().out
    assert run("background", "undo", store.path, 1) is None
    assert not life.see([empty]).regions
    assert life.see([chair] * 30).mask[BOX].mean() > 0.95  # and it stays undone
    assert "nothing to undo" in run("background", "undo", store.path)


@pytest.mark.parametrize("stir", [np.s_[120:128, 110:118], np.s_[80:90, 75:95]], ids=["hand", "head"])
def test_somebody_who_stirs_now_and_then_is_never_absorbed(store, empty, stir):
    """The legs lie apart from the trunk, and never move. All returns to just where it was."""
    legs = np.s_[205:235, 60:130]
    life, still = Life(store, absorb_after=600), painted(painted(empty), legs)
    for round in range(8):
        found = life.see(lit(each, 1 - round / 12, 1) for each in [still] * 7 + [painted(still, stir)])
        assert found.mask[BOX].mean() > 0.95 and found.mask[legs].mean() > 0.9
    assert not life.absorbed and not life.see([lit(empty, 0.42, 1)]).regions


def test_a_screen_stops_being_foreground_and_stays_so_after_a_restart(store, empty):
    def shows(seed):
        return painted(empty, np.s_[40:104, 200:264], textures.label(np.random.default_rng(seed), 64))

    life = Life(store)
    assert life.see([shows(0)]).regions
    life.see(map(shows, range(1, 25)))
    life = Life(store)
    assert not any(life.see([shows(seed)]).regions for seed in range(30, 36))
    assert life.see([painted(shows(40))]).mask[BOX].mean() > 0.95


def test_forgetting_leaves_what_was_taught_and_accepted(store, empty, run, tmp_path):
    life, taught, shelf = Life(store, absorb_after=400), images_of(store), np.s_[20:60, 220:300]
    files.write_image(tmp_path / "shelf.png", painted(empty, shelf))
    assert run("background", "accept", store.path, tmp_path / "shelf.png") is None
    both = painted(painted(empty, shelf))
    assert not life.see([lit(both, 0.5, 1)] * 14).regions
    assert run("background", "forget", store.path) is None
    assert images_of(store) == taught
    assert [region.box for region in life.see([both]).regions] == [pytest.approx((60, 90, 50, 100), abs=3)]


def test_an_accepted_change_becomes_the_room_from_every_pose(tripod, store, empty):
    detector = ForegroundDetector(store)
    assert edits.accept(store, empty, detector.detect(empty, POSE)) is None
    edits.accept(store, painted(empty), detector.detect(painted(empty), POSE))
    assert not detector.detect(painted(empty), POSE).regions
    assert detector.detect(empty, POSE).mask[BOX].mean() > 0.9
    assert detector.detect(tripod.look(0.4, 0.1), {"pan": 0.4, "tilt": 0.1}).regions


def test_an_accept_through_a_distorting_lens_leaves_no_ghost_in_far_views(tripod, tmp_path):
    lens = Camera(320, 240, 290, 290, 163, 118, (-0.2, 0, 0, 0, 0))
    store = tripod.teach(tmp_path / "room.db", (0, 0.3, 0.95, 1.1), (0,), lens=lens)
    detector, image = ForegroundDetector(store), painted(tripod.look(0, 0, lens=lens), np.s_[60:200, 150:200])
    edits.accept(store, image, detector.detect(image, {"pan": 0, "tilt": 0}))
    assert not detector.detect(image).regions
    for keyframe in detector.memory.all[2:]:
        assert np.array_equal(detector.memory.image(keyframe), store.image(keyframe.record.id))


def test_accepting_again_and_again_at_one_pose_does_not_grow_the_store(store, empty):
    detector, sizes = ForegroundDetector(store), []
    for round in range(16):
        image = painted(empty, np.s_[60:200, 180:230] if round % 2 else BOX)
        assert edits.accept(store, image, detector.detect(image, POSE))
        sizes.append(store.path.stat().st_size)
    assert sizes[-1] < 1.03 * sizes[8]


def test_the_time_of_day_is_read_from_the_light_and_the_image_corrected(store, empty):
    life, meter = Life(store), LightMeter(store)
    lights = {2: lit(empty * (1, 0.8, 0.5), 0.2, 0.8), 15: lit(empty, 1, 0.4)}
    assert meter.read(empty, life.see([empty])).hour is None
    for hour, image in lights.items():
        life.time = MIDNIGHT + 3600 * hour
        life.see([image] * 5)
    for (hour, image), kind in zip(lights.items(), ("night", "day"), strict=True):
        found = life.detector.detect(person := painted(image, colour=(150, 20, 20)), POSE)
        read = meter.read(person, found)
        assert (read.kind, read.hour) == (kind, pytest.approx(hour + 0.5, abs=0.5))
        assert np.abs(meter.correct(person, found) - empty.astype(float))[~found.mask].mean() < 6


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_kills_during_maintenance_lose_nothing(store, empty):
    taught, rng, acknowledged = images_of(store), np.random.default_rng(0), 0
    Life(store, absorb_after=60).see(
        [lit(painted(empty), 0.5, 1)] * 10
    )  # so that the children compile nothing
    for kill in range(6):
        reading, writing = os.pipe()
        if not (child := os.fork()):
            try:
                own = BackgroundStore.open(store.path, writable=True)
                own.add, own.add_change = (announcing(each, writing) for each in (own.add, own.add_change))
                life = Life(own, absorb_after=60, quiet_period=1)
                for turn in range(3 * kill, 3 * kill + 8):
                    # Each in another place, since one that keeps changing is learnt as a screen.
                    y, x = 15 + 55 * (turn % 4), 15 + 50 * (turn // 4 % 6)
                    thing = painted(empty, np.s_[y : y + 40, x : x + 35], (255, 0, 255 * (turn // 24)))
                    life.see([lit(thing, 0.3 + turn % 3 / 3, 1)] * 9)
            finally:
                os._exit(1)
        os.close(writing)
        with os.fdopen(reading, "rb", buffering=0) as writes:
            assert all(writes.read(1) for _ in range(rng.integers(1, 4)))
            time.sleep(rng.uniform(0, 0.01))
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
        with BackgroundStore.open(store.path) as whole:
            assert taught.items() < images_of(whole).items()
            assert whole.changes()[-1].id >= acknowledged
            acknowledged = whole.changes()[-1].id
            assert ForegroundDetector(whole).detect(empty, POSE).known.mean() > 0.95


def announcing(write, pipe):
    def announced(*arguments, **keywords):
        os.write(pipe, b".")
        return write(*arguments, **keywords)

    return announced
