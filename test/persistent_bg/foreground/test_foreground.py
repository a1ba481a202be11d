import itertools
import time

import cv2
import numpy as np
import pytest
from scipy.special import logsumexp

from head_core import Camera
from head_vision.sim import taught_rooms
from persistent_bg import ActivityMap, BackgroundStore, ForegroundDetector
from persistent_bg.foreground import paper_features, training
from persistent_bg.foreground.features import FieldFeatures
from persistent_bg.maintenance import edits
from persistent_bg.memory.sphere import cell_of

POSE = {"pan": 0.17, "tilt": 0.11}


def with_person(image, x=130, colour=(35, 30, 45)):
    mask = np.zeros(image.shape[:2], bool)
    mask[60:200, x : x + 50] = True
    return np.where(mask[..., None], np.uint8(colour), image), mask


def f_measure(pairs):
    return (
        2
        * sum(np.sum(found & true) for found, true in pairs)
        / sum(found.sum() + true.sum() for found, true in pairs)
    )


def direction(pan, tilt=0.0):
    return np.array([np.cos(tilt) * np.cos(pan), np.cos(tilt) * np.sin(pan), -np.sin(tilt)])


@pytest.fixture
def store(tripod, tmp_path):
    with tripod.teach(tmp_path / "room.db", (-0.15, 0.15, 0.45), (-0.1, 0.1, 0.3)) as store:
        yield store


@pytest.mark.parametrize(
    "joints",
    [POSE, {"pan": 0.2, "tilt": 0.09}, {"pan": -0.3, "tilt": 0.0}, None],
    ids=["right", "a little off", "failed", "none"],
)
def test_a_person_is_found_whatever_the_encoders_say(tripod, store, joints):
    image, truth = with_person(tripod.look(**POSE))
    before = store.path.read_bytes()
    found = ForegroundDetector(store).detect(image, joints)
    assert f_measure([(found.mask, truth)]) > 0.95
    (region,) = found.regions
    assert region.box == pytest.approx((130, 60, 50, 140), abs=6)
    assert np.degrees(np.arccos(region.direction @ direction(0.17 + 5 / 293, 0.11 + 10 / 293))) < 0.5
    assert store.path.read_bytes() == before


def patch(gain, blur):
    area = cv2.GaussianBlur(
        cv2.fillConvexPoly(
            np.zeros((240, 320), np.float32), np.array([(90, 60), (210, 50), (240, 190), (110, 200)]), 1
        ),
        (0, 0),
        blur,
    )
    return lambda image: image * (1 + area[..., None] * (np.array(gain) - 1))


CHANGES = {
    "exposure": lambda image: image * 0.45,
    "white balance": lambda image: image * (1.0, 0.85, 0.6),
    "lamp": lambda image: image * np.linspace(0.5, 1.1, 320)[:, None] ** np.array([1, 0.9, 0.7]),
    "sunlight": lambda image: patch((1.7, 1.6, 1.4), 2)(image * 0.6),
    "shadow": patch((0.62, 0.62, 0.66), 3),
    "motion blur": lambda image: cv2.blur(image, (11, 1)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_light_and_blur_are_not_foreground(tripod, store, change):
    image = np.clip(
        CHANGES[change](tripod.look(**POSE)) + np.random.default_rng(0).normal(0, 2, (240, 320, 3)), 0, 255
    )
    found = ForegroundDetector(store).detect(image.astype(np.uint8), POSE)
    assert found.known.all()
    assert found.mask.mean() < 0.002


def test_what_was_never_seen_is_unknown(tripod, store, tmp_path):
    detector = ForegroundDetector(store)
    edge = detector.detect(with_person(tripod.look(0.85, 0.1), x=20)[0], {"pan": 0.85, "tilt": 0.1})
    assert edge.known[:, 160:].all() and not edge.known[:, :110].any() and not edge.mask.any()
    empty = ForegroundDetector(BackgroundStore.create(tmp_path / "empty.db", tripod.camera))
    for found in (
        detector.detect(tripod.look(3, 0), {"pan": 3, "tilt": 0}),
        detector.detect(tripod.look(0, 0, room=1), POSE),
        detector.detect(np.zeros((240, 320, 3), np.uint8), POSE),
        empty.detect(tripod.look(**POSE), POSE),
    ):
        assert not (found.known.any() or found.mask.any() or found.regions)


@pytest.mark.parametrize(
    ("preset", "light", "least"), [("default", 0.0, 0.95), ("default", 1.0, 0.92), ("paper", 0.0, 0.4)]
)
def test_the_simulated_figure_is_found_through_parallax(bisight_room, preset, light, least):
    detector = ForegroundDetector(bisight_room.store, preset=preset)
    scene = bisight_room.scene.model_copy(update={"figure": True, "light_change": light})
    assert (
        f_measure(
            [
                (detector.detect(image, joints).mask, truth)
                for image, joints, truth in taught_rooms.lessons(bisight_room.head, scene, 10, 0.4)
            ]
        )
        > least
    )


def test_the_empty_simulated_room_stays_empty(bisight_room):
    detector = ForegroundDetector(bisight_room.store)
    scene = bisight_room.scene.model_copy(update={"light_change": 1.0})
    assert (
        np.mean(
            [
                detector.detect(image, joints).mask.mean()
                for image, joints, _ in taught_rooms.lessons(bisight_room.head, scene, 15, 1.0)
            ]
        )
        < 0.001
    )


def test_the_papers_alignment_finds_the_shift_of_most_patches(texture):
    stored = texture(160, 120)[..., 0].astype(np.float32)
    image = 0.6 * np.roll(stored, (2, -4), axis=(0, 1))
    image[30:90, 20:70] = texture(50, 60, 1)[..., 0]
    assert paper_features.most_common_shift(image, stored) == (4, -2)


def chain(rng, length):
    cells = np.array([np.ones((1, length)), rng.normal(0, 1, (1, length))])
    return FieldFeatures(cells, np.ones((1, length), bool))


def exact_scores(features, weights):
    labellings = np.array(list(itertools.product((0, 1), repeat=features.known.size)))
    return labellings, labellings @ (weights[:2] @ features.cells[:, 0]) - weights[2] * np.abs(
        np.diff(labellings)
    ).sum(axis=1)


def test_the_training_objective_is_exact_on_a_chain():
    features = chain(np.random.default_rng(0), 8)
    weights = np.array([-0.4, 1.3, 0.7])

    def exact(weights):
        scores = exact_scores(features, weights)[1]
        return scores[0b01110010] - logsumexp(scores)

    value, gradient = training.log_likelihood(weights, [(features, np.array([[0, 1, 1, 1, 0, 0, 1, 0]]))])
    assert value == pytest.approx(exact(weights))
    assert gradient == pytest.approx(
        [(exact(weights + step) - exact(weights - step)) / 2e-5 for step in 1e-5 * np.eye(3)], abs=1e-6
    )


def test_training_recovers_the_weights_that_drew_the_labels():
    rng = np.random.default_rng(0)
    true = np.array([-0.5, 1.5, 0.3])
    examples = []
    for _ in range(250):
        labellings, scores = exact_scores(features := chain(rng, 10), true)
        examples.append((features, rng.choice(labellings, p=np.exp(scores - logsumexp(scores)))[None]))
    assert training.train(examples, {"bias": -1, "signal": 1}, ["bias"]).vector == pytest.approx(
        true, abs=0.15
    )


def test_activity_is_a_share_of_looking_time_and_survives_a_restart(tripod, store):
    detector, activity = ForegroundDetector(store), ActivityMap(store)
    empty = tripod.look(0.15, 0.0)
    activity.add(detector.detect(with_person(empty, 135)[0]), duration=1)
    activity.add(detector.detect(empty), duration=3)
    activity.add(detector.detect(tripod.look(-0.2, 0.0)), duration=0)
    activity.save()
    again = ActivityMap(BackgroundStore.open(store.path))
    assert (again.at(direction(0.15)), again.at(direction(0.4))) == pytest.approx((0.25, 0))
    assert np.isnan(again.at(direction(-0.5)))
    forgetful = ActivityMap(store, half_life=4)
    forgetful.add(detector.detect(empty), duration=4)
    assert forgetful.at(direction(0.15)) == pytest.approx(0.5 / 6)


def test_activity_wraps_behind_the_head(tripod, tmp_path):
    store = tripod.teach(tmp_path / "room.db", (3.0, -3.0), (0,))
    activity = ActivityMap(store)
    activity.add(ForegroundDetector(store).detect(with_person(tripod.look(np.pi, 0), 135)[0]), 1)
    assert [activity.at(direction(pan)) for pan in (2.9, 3.11, -3.11, -2.9)] == [0, 1, 1, 0]


def test_the_prior_sways_faint_evidence_but_blinds_no_quiet_corner(tripod, store):
    empty, areas = tripod.look(**POSE), []
    person, truth = with_person(empty)
    faint = cv2.addWeighted(person, 0.7, empty, 0.3, 0)
    detector = ForegroundDetector(store)
    for share in (0, 0.5):
        store.save_activity(np.array([np.full((180, 360), 1e7), np.full((180, 360), 1e7 * share)]))
        assert f_measure([(detector.detect(person, POSE).mask, truth)]) > 0.95
        areas.append(detector.detect(faint, POSE).mask.sum())
    assert areas[0] < areas[1]


def test_a_crowded_store_reads_few_views_and_still_knows_its_rim(tripod, tmp_path):
    with tripod.teach(tmp_path / "room.db", np.linspace(-0.3, 0.3, 13), np.linspace(0, 0.3, 7)) as store:
        detector = ForegroundDetector(store)
        for pan, tilt in itertools.product((-0.29, 0.02, 0.29), (0.02, 0.28)):
            image, truth = with_person(tripod.look(pan, tilt))
            found = detector.detect(image)
            assert found.pose.joints == pytest.approx({"pan": pan, "tilt": tilt}, abs=0.001)
            assert found.known.mean() > 0.98
            assert f_measure([(found.mask, truth)]) > 0.95
        assert detector.memory.packed_colour.cache_info().currsize < len(store) / 4
        edits.accept(store, image, found)
        assert not detector.detect(image).regions


def test_every_appearance_of_a_view_is_known(tripod, tmp_path):
    looks = [tripod.look(pan, 0, room) for pan, room in ((0, 0), (2, 0), (0, 1), (2, 1))]
    with BackgroundStore.create(tmp_path / "room.db", tripod.camera) as store:
        for index, look in enumerate(looks):
            store.add(look, {"pan": 0, "tilt": 0}, view=1 if index else None)
        for look, joints in itertools.product(looks, ({"pan": 0, "tilt": 0}, None)):
            image, truth = with_person(look)
            found = ForegroundDetector(store).detect(image, joints)
            assert found.known.all() and f_measure([(found.mask, truth)]) > 0.8


def test_a_regions_area_is_the_pixels_of_its_mask(tripod, store):
    image = empty = tripod.look(**POSE)
    for x in (70, 115, 160):
        image = with_person(image, x)[0]
    image[95:165, 105:175] = empty[95:165, 105:175]
    found = ForegroundDetector(store).detect(image, POSE)
    (region,) = found.regions
    assert region.area == found.mask.sum() == pytest.approx(140**2 - 70**2, rel=0.1)


def test_an_ignored_zone_is_unknown_from_every_pose(tripod, store):
    detector = ForegroundDetector(store, ignore="170 -170 -10 10; 10.5 40 -90 90")
    for pan in (0.17, 0.3):
        found = detector.detect(
            with_person(with_person(tripod.look(pan, 0), 40)[0], 260)[0], {"pan": pan, "tilt": 0}
        )
        edge = round(159.5 + tripod.camera.fx * np.tan(pan - np.radians(10.5)))
        assert not found.known[120, 60 : edge - 3].any() and found.known[120, edge + 3 :].all()
        assert [region.box[0] for region in found.regions] == [pytest.approx(260, abs=3)]
        assert "ignored" in found.reason


@pytest.mark.parametrize("zones", ["1 2 3", "0 10 20 10", "0,5 1 2 3", "0 200 0 10", "nan 1 2 3"])
def test_a_bad_zone_is_named(store, zones):
    with pytest.raises(ValueError, match=zones):
        ForegroundDetector(store, ignore=zones)


def test_sensitivity_orders_what_is_found_of_a_faint_person(tripod, store):
    empty = tripod.look(**POSE)
    faint = cv2.addWeighted(with_person(empty)[0], 0.7, empty, 0.3, 0)
    low, usual, high = (
        ForegroundDetector(store, sensitivity=each).detect(faint, POSE).mask.sum() for each in (0, 0.5, 1)
    )
    assert low < usual < high < 1.1 * 140 * 50


@pytest.mark.parametrize("zoom", [0.9, 1.05, 1.3])
@pytest.mark.parametrize("joints", [POSE, None])
def test_the_zoom_is_solved(tripod, store, zoom, joints):
    image, truth = with_person(tripod.look(**POSE, lens=tripod.camera.zoomed(zoom)))
    found = ForegroundDetector(store).detect(image, joints)
    assert found.pose.zoom == pytest.approx(zoom, rel=0.005)
    assert found.pose.joints == pytest.approx(POSE, abs=0.002)
    assert f_measure([(found.mask, truth)]) > 0.93
    assert found.regions[0].direction @ direction(0.17 + 5 / 293 / zoom, 0.11 + 10 / 293 / zoom) > np.cos(
        0.01
    )


@pytest.mark.parametrize(
    "lens",
    [
        Camera(320, 240, 135, 135, 161, 118, (0.02, -0.01, 0, 0), "equidistant"),
        Camera(320, 240, 200, 200, 160, 120, (-0.3, 0.1, 0, 0, -0.012)),
    ],
    ids=["fisheye", "barrel"],
)
def test_a_wide_lens_keeps_its_whole_field(tripod, tmp_path, lens):
    with tripod.teach(tmp_path / "room.db", (-0.3, 0, 0.3), (0,), lens=lens) as store:
        for pan, least in ((0, 0.99), (0.12, 0.96)):
            image, truth = with_person(tripod.look(pan, 0, lens=lens), x=2)
            found = ForegroundDetector(store).detect(image)
            assert found.known.mean() > least
            assert f_measure([(found.mask, truth)]) > 0.93


def test_a_light_that_hides_the_room_never_overrules_the_joints(tripod, store):
    rng = np.random.default_rng(0)
    blotches = cv2.resize(rng.uniform(0, 1, (30, 40, 1)) ** 3, (320, 240))[..., None]
    found = ForegroundDetector(store).detect((tripod.look(**POSE) * blotches).astype(np.uint8), POSE)
    assert found.pose.joints == pytest.approx(POSE, abs=0.002)


def test_activity_is_kept_by_the_hour(tripod, store):
    detector, activity = ForegroundDetector(store), ActivityMap(store)
    empty, nine = tripod.look(0.15, 0.0), time.mktime((2025, 3, 3, 9, 30, 0, 0, 0, -1))
    activity.add(detector.detect(with_person(empty, 135)[0]), 600, nine)
    activity.add(detector.detect(empty), 1800, nine + 5 * 3600)
    activity.save()
    again, cell = ActivityMap(store), cell_of(direction(0.15), 180)
    assert np.nanmax(again.hourly_share[9]) > 0.9 and np.nanmax(again.hourly_share[14]) == 0
    assert np.isnan(again.hourly_share[3]).all()
    busy, quiet, unseen = (again.expected_share(nine + hours * 3600)[cell] for hours in (24, 5, 10))
    assert busy > 0.85 and quiet < 0.02 and unseen == pytest.approx(0.25, abs=0.01)


def test_every_unknown_has_its_reason(tripod, store):
    detector = ForegroundDetector(store)
    for image, joints, reason in (
        (tripod.look(**POSE), POSE, ""),
        (tripod.look(0.7, 0.1), None, "a part of the image was not taught"),
        (tripod.look(2.5, 0), {"pan": 2.5, "tilt": 0}, "nothing was taught"),
        (tripod.look(0, 0, room=1), None, "matches no taught direction"),
        (np.full((240, 320, 3), 3, np.uint8), None, "too little detail"),
    ):
        found = detector.detect(image, joints)
        assert reason in found.reason and bool(found.reason) != found.known.all()
