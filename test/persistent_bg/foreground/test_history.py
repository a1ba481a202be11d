"""Regions' ids, ages and kinds, on cards that are drawn into a painted sphere."""

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from head_vision.runtime import convert, results, topics
from head_vision.runtime import messages as msg
from persistent_bg import BackgroundStore, ForegroundDetector
from persistent_bg.foreground.features import FieldFeatures
from persistent_bg.foreground.history import MOST_TRACKS, RegionHistory
from persistent_bg.memory.results import Foreground, Pose, Region

TAUGHT_CARD = 0.25  # radians to the left
NO_PLANES = FieldFeatures(*np.zeros((2, 1, 1)))


def with_cards(tripod, pan, *bearings):
    image = tripod.look(pan, 0)
    for bearing in bearings:
        corners = np.array([(x, y, 1) for x, y in ((-0.06, -0.1), (0.06, -0.1), (0.06, 0.1), (-0.06, 0.1))])
        rays = Rotation.from_euler("Y", pan - bearing).apply(corners)
        if (rays[:, 2] > 0.5).all():
            outline = np.int32(16 * tripod.camera.project(rays))
            cv2.fillConvexPoly(image, outline, (255, 0, 255), cv2.LINE_AA, 4)
    return image


@pytest.fixture(scope="module")
def store(tripod, tmp_path_factory):
    with BackgroundStore.create(tmp_path_factory.mktemp("cards") / "room.db", tripod.camera) as made:
        for pan in (-0.9, -0.3, 0, 0.3):
            made.add(with_cards(tripod, pan, TAUGHT_CARD), {"pan": pan, "tilt": 0})
        yield made


@pytest.fixture
def see(tripod, store):
    detector = ForegroundDetector(store)

    def regions(time, pan, *bearings):
        """From right to left."""
        found = detector.detect(with_cards(tripod, pan, *bearings), {"pan": pan, "tilt": 0}, time)
        return sorted(found.regions, key=lambda region: region.direction[1])

    return regions


def test_what_is_put_down_taken_away_and_carried_about_gets_its_kind(see):
    for frame in range(8):
        regions = see(frame / 10, 0, -0.4, -0.18 + 0.03 * frame)
        assert sorted(each.id for each in regions) == [1, 2, 3]
    assert [each.kind for each in regions] == ["appeared", "moving", "removed"]
    assert [each.age for each in regions] == pytest.approx([0.7] * 3)


def test_a_region_outlasts_saccades_but_not_the_sight_of_its_empty_place(see):
    (first,) = see(0, 0, TAUGHT_CARD, -0.1)
    assert all(see(time, -0.9, TAUGHT_CARD, -0.1) == [] for time in range(1, 6))
    (again,) = see(60, 0.2, TAUGHT_CARD, -0.1)
    assert (again.id, again.age, again.kind) == (first.id, 60, "appeared")
    assert see(60.2, 0.2, TAUGHT_CARD, -0.04)[0].kind == "moving"
    assert all(see(time, 0, TAUGHT_CARD) == [] for time in range(61, 65))
    assert see(65, 0, TAUGHT_CARD, -0.04)[0].id == first.id + 1


def test_age_runs_on_when_the_time_is_missing_or_jumps_back(see):
    ages = [see(time, 0, TAUGHT_CARD, -0.1)[0].age for time in (100, 102, 5, 6, None, None, np.nan)]
    assert np.diff(ages) == pytest.approx([2, 1 / 30, 1, 1 / 30, 1 / 30, 1 / 30])


def glimpse(history, direction, position=(0, 0, 0), known=False):
    """The id of one small region, for a camera that looks along z."""
    pose = Pose({}, np.eye(3), np.array(position, float), np.eye(2))
    region = Region((0, 0, 6, 6), 36, np.array(direction) / np.linalg.norm(direction))
    found = Foreground(np.zeros((240, 320), bool), np.full((240, 320), known), (region,), pose)
    return history.follow(found, NO_PLANES, None).regions[0].id


def test_a_near_thing_keeps_its_id_through_parallax(tripod):
    history = RegionHistory(tripod.camera)
    assert glimpse(history, (0, 0, 0.7)) == glimpse(history, (-0.1, 0, 0.7), position=(0.1, 0, 0)) == 1
    assert glimpse(history, (0, 0.1, 0.7)) == 2


def test_tracks_in_unknown_pixels_are_kept_until_there_are_too_many(tripod):
    history = RegionHistory(tripod.camera)
    places = [(0.1 * (index % 10 - 5), 0.1 * (index // 10 - 3), 1) for index in range(MOST_TRACKS + 2)]
    assert [glimpse(history, place) for place in places] == list(range(1, MOST_TRACKS + 3))
    assert glimpse(history, places[2]) == 3
    assert glimpse(history, places[0]) == MOST_TRACKS + 3


def test_the_history_and_the_zoom_pass_through_the_messages():
    pose = Pose({"pan": 0.1, "tilt": 0.2}, np.eye(3), np.zeros(3), np.eye(2), zoom=1.2)
    region, mask = Region((1, 2, 3, 4), 5, np.eye(3)[0], 7, 2.5, "removed"), np.ones((16, 16), bool)
    image = convert.image(msg.Header(), mask)
    message = results.regions(msg.Header(), Foreground(mask, mask, (region,), pose), ("pan", "tilt"))
    parts = {
        topics.FOREGROUND_REGIONS: message,
        topics.FOREGROUND_MASK: image,
        topics.FOREGROUND_KNOWN: image,
    }
    found = results.to_foreground(parts, {})
    assert [(each.id, each.age, each.kind) for each in found.regions] == [(7, 2.5, "removed")]
    assert found.pose.zoom == 1.2
    assert results.to_head_pose(msg.HeadPose(found=True, covariance=np.zeros(4)), {}).zoom == 1
