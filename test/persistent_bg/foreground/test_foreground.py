import itertools

import cv2
import numpy as np
import pytest
from scipy.special import logsumexp

from head_core import Camera
from head_vision.sim import taught_rooms
from persistent_bg import ActivityMap, BackgroundStore, ForegroundDetector
from persistent_bg.foreground import paper_features, training
from persistent_bg.foreground.features import FieldFeatures
from persistent_bg.memory.maintenance import Maintenance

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
    return FieldFeatures(
        cells, np.ones((1, 1, length - 1)), np.ones((1, 0, length)), np.ones((1, length), bool)
    )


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
    faint = cv2.addWeighted(person, 0.3, empty, 0.7, 0)
    detector = ForegroundDetector(store)
    for share in (0, 0.5):
        store.save_activity(np.array([np.full((180, 360), 1e7), np.full((180, 360), 1e7 * share)]))
        assert f_measure([(detector.detect(person, POSE).mask, truth)]) > 0.95
        areas.append(detector.detect(faint, POSE).mask.sum())
    assert areas[0] < areas[1]


def watch(store, maintenance, image, start, seconds):
    detector = ForegroundDetector(store)
    for time in np.arange(start, start + seconds, 1.0):
        if maintenance.is_due(found := detector.detect(image, {"pan": 0.15, "tilt": 0.1}), time):
            maintenance.refresh(image, found.pose)
    return found


def test_views_refresh_only_after_a_quiet_period_and_keep_a_few_appearances(tripod, store):
    maintenance = Maintenance(store, quiet_period=5)
    empty = tripod.look(0.15, 0.1)
    taught = [record.id for record in store.records()]
    lamps = [
        (empty * np.linspace(*ends, 320)[:, None]).astype(np.uint8) for ends in ((0.5, 1), (1, 0.5), (1, 1))
    ]
    assert watch(store, maintenance, with_person(empty)[0], 0, 20).regions
    watch(store, maintenance, lamps[0], 20, 4)
    assert len(store.records()) == 9
    for start, image, count in (
        (24, lamps[0], 10),
        (30, lamps[0], 10),
        (36, lamps[1], 11),
        (42, lamps[2], 11),
    ):
        revision = store.revision
        watch(store, maintenance, image, start, 6)
        assert (len(store), len(store.records())) == (9, count)
        assert store.revision > revision
    assert set(taught) < {record.id for record in store.records()}
    store.freeze()
    revision = store.revision
    watch(store, maintenance, lamps[0], 48, 12)
    assert store.revision == revision


def test_a_crowded_store_reads_few_views_and_still_knows_its_rim(tripod, tmp_path):
    with tripod.teach(tmp_path / "room.db", np.linspace(-0.3, 0.3, 13), np.linspace(0, 0.3, 7)) as store:
        detector = ForegroundDetector(store)
        for pan, tilt in itertools.product((-0.29, 0.02, 0.29), (0.02, 0.28)):
            image, truth = with_person(tripod.look(pan, tilt))
            found = detector.detect(image)
            assert found.pose.joints == pytest.approx({"pan": pan, "tilt": tilt}, abs=0.001)
            assert found.known.mean() > 0.98
            assert f_measure([(found.mask, truth)]) > 0.95
        assert detector.memory.colour.cache_info().currsize < len(store) / 4
        Maintenance(store).accept(image, found)
        assert not detector.detect(image).regions


def test_an_accepted_change_becomes_the_room_from_every_pose(tripod, store):
    detector = ForegroundDetector(store)
    image, truth = with_person(tripod.look(**POSE))
    assert Maintenance(store).accept(image, detector.detect(image, POSE)) == 10
    assert not detector.detect(image, POSE).regions
    assert f_measure([(detector.detect(tripod.look(**POSE), POSE).mask, truth)]) > 0.9
    assert detector.detect(tripod.look(-0.1, 0.25), {"pan": -0.1, "tilt": 0.25}).regions


BARREL = Camera(320, 240, 290, 290, 163, 118, (-0.2, 0, 0, 0, 0))


def images_of(store):
    return {(record.view, record.id): store.image(record.id).tobytes() for record in store.records()}


def test_an_accept_through_a_distorting_lens_leaves_no_ghost_in_far_views(tripod, tmp_path):
    store = tripod.teach(tmp_path / "room.db", (0, 0.3, 0.95, 1.1), (0,), lens=BARREL)
    detector, far = ForegroundDetector(store), [store.image(id) for id in (3, 4)]
    image, truth = with_person(tripod.look(0, 0, lens=BARREL), x=150)
    found = detector.detect(image, {"pan": 0, "tilt": 0})
    assert f_measure([(found.mask, truth)]) > 0.95
    Maintenance(store).accept(image, found)
    now = {record.view: store.image(record.id) for record in store.records()}
    assert np.array_equal([now[3], now[4]], far)
    assert not detector.detect(image).regions


def test_an_accept_happens_whole_or_not_at_all_and_can_be_undone(tripod, store, monkeypatch, run):
    detector, before = ForegroundDetector(store), images_of(store)
    image, truth = with_person(tripod.look(**POSE))
    found, writes, add = detector.detect(image, POSE), itertools.count(), store.add

    def add_until_the_disk_is_full(*arguments, **keywords):
        if next(writes) == 3:
            raise OSError("no space left")
        return add(*arguments, **keywords)

    with monkeypatch.context() as patched, pytest.raises(OSError, match="no space"):
        patched.setattr(store, "add", add_until_the_disk_is_full)
        Maintenance(store).accept(image, found)
    assert images_of(store) == before
    Maintenance(store).accept(image, found)
    assert not detector.detect(image, POSE).regions
    assert run("background", "undo", store.path) is None
    assert (images_of(store), len(store)) == (before, 9)
    assert f_measure([(detector.detect(image, POSE).mask, truth)]) > 0.95
    assert "nothing to undo" in run("background", "undo", store.path)


def test_accepting_again_and_again_at_one_pose_does_not_grow_the_store(tripod, tmp_path):
    store = tripod.teach(tmp_path / "room.db", (0, 0.3), (0.1,))
    detector, maintenance, sizes = ForegroundDetector(store), Maintenance(store), []
    for round in range(16):
        image = with_person(tripod.look(**POSE), x=60 + round % 2 * 120)[0]
        assert maintenance.accept(image, detector.detect(image, POSE))
        sizes.append(store.path.stat().st_size)
    assert len(store.records()) == 3
    assert sizes[-1] < 1.03 * sizes[8]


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
