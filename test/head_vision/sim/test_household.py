import cv2
import numpy as np
import pytest

from head_core import Head, InputError
from head_vision.sim.household import Household
from head_vision.sim.routine import DAY, HOUR
from head_vision.sim.scene import with_image_size

AHEAD, SIDES = {"tilt": 0.15}, [{"pan": pan, "tilt": 0.15} for pan in (-0.5, 0.5)]


@pytest.fixture(scope="module")
def household():
    with Household(with_image_size(Head.load("bisight"), 320, 240), seed=0) as made:
        yield made


def changed(one, other):
    """Where two sights differ by more than their exposure and their noise."""
    first, second = (cv2.blur(each.image.astype(np.float32), (3, 3)) + 10 for each in (one, other))
    ratios = np.log(first / second)
    return np.abs(ratios - np.median(ratios, axis=(0, 1))).max(axis=2) > 0.2


def test_a_sight_depends_only_on_the_joints_and_the_time(household):
    first = household.look(AHEAD, 20 * HOUR)
    household.look(SIDES[0], 12 * DAY + 15 * HOUR)
    assert np.array_equal(household.look(AHEAD, 20 * HOUR).image, first.image)
    with pytest.raises(InputError, match="negative"):
        household.look(AHEAD, -1)


def test_the_night_is_dim_and_noisy_and_the_evening_is_warm(household):
    def look(hour):
        one, other = (household.look(AHEAD, hour * HOUR + step).image.astype(float) for step in (0, 0.01))
        return one.mean(axis=(0, 1)), np.abs(one - other).mean()

    (night, night_noise), (noon, noon_noise), (evening, _) = look(2), look(12), look(21)
    assert 15 < night.mean() < noon.mean() / 2 and night_noise > 1.5 * noon_noise
    assert evening[0] / evening[2] > 1.1 * noon[0] / noon[2]


def test_the_masks_cover_what_moved_furniture_the_screen_and_the_plant_change(household):
    move, found = household.routine.moves[0], 0
    for joints in SIDES:
        before, after = (household.look(joints, move + step) for step in (-2.5, 2.5))
        assert (before.last_move, after.last_move) == (-np.inf, move) and not before.furniture.any()
        masks = after.furniture | after.restless | after.person | before.person
        differs = changed(before, after)
        assert (differs & ~cv2.dilate(masks.view(np.uint8), np.ones((5, 5))).view(bool)).mean() < 1e-3
        assert (differs & after.furniture).sum() >= 0.6 * after.furniture.sum()
        assert (differs & after.restless).any()
        found += after.furniture.sum()
    assert found > 0.01 * after.furniture.size


def test_the_sitter_stays_and_stirs_and_the_walker_goes_about(household):
    day = household.routine.day(13)
    assert 3 * HOUR <= day.sitting.end - day.sitting.start <= 4 * HOUR

    def overlap(joints, time, later):
        one, other = (household.look(joints, each).person for each in (time, time + later))
        return (one & other).sum() / (one | other).sum()

    towards = max(SIDES, key=lambda joints: household.look(joints, day.sitting.start).person.sum())
    assert household.look(towards, day.sitting.start).sitting
    assert 0.6 < overlap(towards, day.sitting.start, 600) < 0.99
    assert min(overlap(AHEAD, day.walks[0].start, later) for later in (3, 6)) < 0.2
    assert not household.look(towards, 13 * DAY + 12 * HOUR).person.any()
