import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from solids import (
    BASELINE,
    CAMERA,
    COLOURS,
    POSE,
    TABLE,
    box,
    film,
    fixated,
    iou,
    pixel,
    segment,
    tin,
    vessel,
)

from active_seg import FixationSegmenter
from head_core import Camera
from head_core.geometry import rigid
from head_vision.sim.sensors import DEPTH_SENSORS

CARTON = box(0, 0, (0.06, 0.1, 0.12), yaw=25)
SCENES = {
    "touching": ([CARTON, tin(0.0, 0.085, 0.032, 0.09), box(-0.02, -0.09, (0.05, 0.07, 0.07))], (0, 0, 0.1)),
    "on top": ([box(0, 0, (0.05, 0.07, 0.06), z=0.05), box(0, 0, (0.12, 0.18, 0.05))], (0, 0, 0.09)),
    "underneath": (
        [box(0, 0, (0.14, 0.2, 0.05)), box(0.02, 0, (0.05, 0.07, 0.06), z=0.05)],
        (-0.07, 0, 0.03),
    ),
    "partly hidden": (
        [box(0.05, 0, (0.05, 0.24, 0.06)), box(-0.03, 0, (0.03, 0.05, 0.2))],
        (0.05, 0.08, 0.05),
    ),
    "long and thin": ([box(0, 0, (0.022, 0.45, 0.02), yaw=20)], (0, 0, 0.015)),
    "mug": ([vessel(0.042, 0.1)], (-0.042, 0, 0.05)),
    "bowl": ([vessel(0.085, 0.05)], (-0.085, 0, 0.025)),
    "bowl, in its middle": ([vessel(0.085, 0.03)], (0.02, 0, 0.003)),
    "flat": ([box(0, 0, (0.1, 0.15, 0.002), yaw=30)], (0, 0, 0.002)),
    "in a bowl": ([tin(0, 0, 0.03, 0.08), vessel(0.085, 0.04)], (0, 0, 0.08)),
    "near its edge": ([box(0, 0, (0.06, 0.1, 0.12))], (-0.03, 0.045, 0.05)),
}


@pytest.mark.parametrize("name", SCENES)
def test_the_fixated_object_comes_out_whole_and_alone(name):
    solids, point = SCENES[name]
    image, disparity, truth = film(*solids)
    assert iou(segment(image, disparity, point).mask, truth == 0) > 0.9


def test_shape_alone_parts_touching_objects():
    image, disparity, truth = film(*SCENES["touching"][0])
    assert iou(segment(np.full_like(image, 150), disparity, (0, 0, 0.1)).mask, truth == 0) > 0.9


LIMBS = [((0, -0.07, 0.025), (0, 0.06, 0.025), 0.016), ((-0.05, -0.07, 0.03), (0.05, -0.07, 0.03), 0.028)]
TOOL = "".join(
    f'<geom type="capsule" size="{radius}" fromto="{" ".join(map(str, start + end))}"/>'
    for start, end, radius in LIMBS
)


@pytest.mark.parametrize(
    ("solids", "point", "correction", "at"),
    [
        (SCENES["touching"][0], (0, 0, 0.1), "exclude", [(0, 0.085, 0.09), (-0.02, -0.09, 0.07)]),
        ([TOOL], (0, 0.02, 0.04), "include", [(0.03, -0.07, 0.05)]),
    ],
    ids=["three objects", "one tool"],
)
def test_a_crease_within_one_colour_is_read_rightly_or_with_doubt_and_a_correction_settles_it(
    solids, point, correction, at
):
    image, disparity, truth = film(*solids, colours=COLOURS[[0, 1, 2, 2, 2]])
    segmenter = fixated(point)
    result = segment(image, disparity, None, 3, segmenter)
    assert iou(result.mask, truth == 0) > 0.9 or result.object.confidence < 0.9
    for each in at:
        getattr(segmenter, correction)(pixel(each))
    assert iou(segment(image, disparity, None, 3, segmenter).mask, truth == 0) > 0.9


def test_colour_parts_touching_objects_whose_disparity_is_patchy():
    image, disparity, truth = film(*SCENES["touching"][0])
    rng = np.random.default_rng(0)
    holes = (cv2.GaussianBlur(rng.standard_normal(truth.shape), (0, 0), 2.5) > 0) & (truth >= 0)
    spilt = np.where(holes, np.nan, cv2.blur(np.nan_to_num(disparity), (3, 3)))
    for label, point in ((0, (0, 0, 0.1)), (1, (0, 0.085, 0.08))):
        assert iou(segment(image, spilt, point, 5).mask, truth == label) > 0.9


@pytest.fixture(scope="module")
def carton():
    return film(CARTON)


def test_colour_carries_an_object_that_has_disparity_only_at_its_rim(carton):
    image, disparity, truth = carton
    hollow = np.where(cv2.erode((truth == 0).view(np.uint8), np.ones((15, 15), np.uint8)), np.nan, disparity)
    assert iou(segment(image, hollow, (0, 0, 0.08)).mask, truth == 0) > 0.95


@pytest.mark.parametrize("yaw", [-50, 0, 25])
def test_the_hypothesis_is_metric(yaw):
    image, disparity, truth = film(box(0.02, 0.03, (0.11, 0.05, 0.13), yaw=yaw))
    result = segment(image, disparity, (0.02, 0.03, 0.12))
    found, pose = result.object, POSE @ result.object.box.pose
    assert found.box.size == pytest.approx((0.11, 0.05, 0.13), abs=0.005)
    assert pose[:3, 3] == pytest.approx((0.02, 0.03, 0.065), abs=0.003)
    assert abs((np.degrees(np.arctan2(pose[1, 0], pose[0, 0])) - yaw + 90) % 180 - 90) < 2
    surface = (
        CAMERA.rays(np.argwhere(truth == 0)[:, ::-1])
        * (CAMERA.fx * BASELINE / disparity[truth == 0])[:, None]
    )
    assert np.linalg.norm(found.centroid - surface.mean(axis=0)) < 0.002
    assert result.plane.distance == pytest.approx(0.5, abs=0.001)
    assert result.plane.normal == pytest.approx(POSE[2, :3], abs=0.003)
    assert np.mean(result.labels[truth == -1] == 1) > 0.98
    assert found.settled and found.confidence > 0.9


def test_no_table_is_needed():
    image, disparity, truth = film(CARTON, table="")
    result = segment(image, disparity, (0, 0, 0.1))
    assert iou(result.mask, truth == 0) > 0.95
    assert result.plane is None


def test_level_tops_of_objects_are_no_table():
    image, disparity, truth = film(*(box(0, y, (0.09, 0.12, 0.12)) for y in (0, -0.22, 0.22)), table="")
    result = segment(image, disparity, (-0.045, 0, 0.06))
    assert iou(result.mask, truth == 0) > 0.95
    assert result.plane is None


def test_the_table_a_wall_and_nothing_are_no_object(carton):
    image, disparity, _ = carton
    for values in (
        disparity,
        np.full_like(disparity, 20),
        np.full_like(disparity, np.nan),
        np.zeros_like(disparity),
    ):
        result = segment(image, values - 0.3 * (values == 0), (0, 0.2, 0))
        assert result.object is None
        assert not result.mask.any()


def test_it_does_not_creep_onto_the_table_in_300_frames(carton):
    image, disparity, truth = carton
    same_colour = np.full_like(image, 150)
    result = segment(same_colour, disparity, (0, 0, 0.1), frames=300)
    assert iou(result.mask, truth == 0) > 0.9
    assert result.object.id == 1


def test_a_saccade_starts_anew():
    image, disparity, truth = film(*SCENES["touching"][0])
    segmenter = FixationSegmenter(CAMERA, BASELINE)
    for label, point in ((0, (0, 0, 0.1)), (1, (0, 0.085, 0.08))):
        segmenter.fixate(pixel(point))
        result = segment(image, disparity, None, 1, segmenter)
        assert iou(result.mask, truth == label) > 0.9
        assert (result.object.id, result.object.settled) == (label + 1, False)


def test_the_papers_model_segments_a_lone_object(carton):
    image, disparity, truth = carton
    assert iou(segment(image, disparity, (0, 0, 0.08), preset="paper").mask, truth == 0) > 0.9


def test_bad_input_is_named(carton):
    segmenter = FixationSegmenter(CAMERA, BASELINE)
    with pytest.raises(RuntimeError, match="fixate"):
        segmenter.update(*carton[:2])
    with pytest.raises(ValueError, match="320×240"):
        segmenter.fixate((400, 10))
    segmenter.fixate((10, 10))
    with pytest.raises(ValueError, match="shape"):
        segmenter.update(carton[0], carton[1][1:])
    with pytest.raises(ValueError, match="baseline"):
        FixationSegmenter(CAMERA, 0)


def test_every_no_object_has_its_reason():
    image, disparity, _ = film(box(0, 0, (0.08, 0.08, 0.1)))
    empty = film()[:2]
    for scene, point, chosen, reason in (
        ((image, disparity), (0, 0, 0.1), {}, ""),
        ((image, disparity), (0, 0.2, 0), {}, "on the supporting surface"),
        ((image, disparity * np.nan), (0, 0, 0.1), {}, "no depth near"),
        (
            (image, np.full_like(disparity, 10)),
            (0, 0, 0.1),
            {"surface": False},
            "nothing at the fixation stands out",
        ),
        ((image, disparity), (0, 0, 0.1), {"largest_object": 0.09}, "more than largest_object"),
    ):
        result = segment(*scene, point, **chosen)
        assert reason in result.reason and bool(result.reason) == (result.object is None)
    segmenter = FixationSegmenter(CAMERA, BASELINE)
    segmenter.fixate(pixel((0, 0, 0.1)))
    assert segmenter.update(image, disparity).object
    assert segmenter.update(*empty).reason.startswith("the object was lost")


def test_an_object_settles_also_without_the_priors_over_time():
    found = segment(*film(box(0, 0, (0.08, 0.08, 0.1)))[:2], (0, 0, 0.1), memory=False).object
    assert (found.settled, found.id) == (True, 1)


def test_em_takes_back_the_rim_that_a_matchers_window_adds_to_an_object():
    image, disparity, solids = film(CARTON)
    on_carton = np.where(solids == 0, disparity, 0).astype(np.float32)
    rim = cv2.dilate(on_carton, np.ones((5, 5))) * (solids != 0)
    fattened = np.where(rim > 0, rim, disparity)
    assert iou(segment(image, fattened, (0, 0, 0.1), frames=1).mask, solids == 0) > 0.99


@pytest.mark.parametrize("sensor", DEPTH_SENSORS)
def test_touching_objects_come_apart_through_each_kind_of_sensor(sensor):
    image, disparity, truth = film(*SCENES["touching"][0])
    scale = np.float32(CAMERA.fx * BASELINE)
    depth = np.nan_to_num(scale / disparity, nan=9).astype(np.float32)
    measured = DEPTH_SENSORS[sensor].measure(depth, CAMERA, np.zeros_like(depth), np.random.default_rng(0))
    for label, point in ((0, (0, 0, 0.1)), (1, (0, 0.085, 0.08))):
        assert iou(segment(image, scale / measured, point).mask, truth == label) > 0.9


def test_speckle_on_a_plain_table_does_not_flood_the_mask(carton):
    image, disparity, truth = carton
    rng = np.random.default_rng(0)
    false = cv2.resize(rng.uniform(25, 70, (40, 50)), CAMERA.size, interpolation=cv2.INTER_NEAREST)
    false[cv2.GaussianBlur(rng.standard_normal(truth.shape), (0, 0), 2) > 0] = np.nan
    assert iou(segment(image, np.where(truth == 0, disparity, false), (0, 0, 0.08)).mask, truth == 0) > 0.9


@pytest.mark.parametrize("roll", [90, 180])
def test_the_camera_may_be_at_any_angle(roll):
    pose = POSE @ rigid(Rotation.from_euler("z", roll, degrees=True).as_matrix())
    image, disparity, truth = film(CARTON, pose=pose)
    segmenter = FixationSegmenter(CAMERA, BASELINE)
    segmenter.fixate(pixel((0, 0, 0.1), pose))
    result = segmenter.update(image, disparity)
    assert iou(result.mask, truth == 0) > 0.95
    assert result.plane.normal == pytest.approx(pose[2, :3], abs=0.01)


def test_each_object_gets_the_plane_that_it_stands_on_and_no_wall():
    room = TABLE + box(0.3, 0, (0.02, 1.8, 1)) + box(0.15, 0.45, (0.3, 0.9, 0.01), z=0.12)
    image, disparity, truth = film(
        tin(0, -0.15, 0.04, 0.1), box(0.15, 0.15, (0.06, 0.06, 0.08), z=0.13), table=room
    )
    for label, point, height in ((0, (0, -0.15, 0.09), 0), (1, (0.15, 0.15, 0.2), 0.13)):
        result = fixated(point).update(image, disparity, up=POSE[2, :3])
        assert iou(result.mask, truth == label) > 0.9
        assert result.plane.distance == pytest.approx(0.5 - height, abs=0.003)


def test_depth_that_is_out_of_register_does_not_stretch_the_box():
    image, disparity, _ = film(box(0, 0, (0.06, 0.1, 0.12)))
    found = segment(image, np.roll(disparity, (2, 2), (0, 1)), (0, 0, 0.1)).object
    assert found.box.size == pytest.approx((0.1, 0.06, 0.12), abs=0.01)


def test_an_object_without_depth_has_a_mask_but_no_place(carton):
    image, disparity, truth = carton
    hole = cv2.dilate((truth == 0).view(np.uint8), None, iterations=2) > 0
    result = segment(image, np.where(hole, np.nan, disparity), (0, 0, 0.08))
    assert iou(result.mask, truth == 0) > 0.9
    assert result.object is None and "too little depth" in result.reason


def test_damaged_weights_are_named(tmp_path):
    np.savez(tmp_path / "other.npz", format=99)
    (tmp_path / "text.npz").write_text("no weights")
    np.savez(tmp_path / "pickled.npz", format=np.array([{}], object))
    for name in ("other", "text", "pickled"):
        with pytest.raises(ValueError, match=f"{name}.npz holds no weights"):
            FixationSegmenter(CAMERA, BASELINE, weights=str(tmp_path / f"{name}.npz"))


@given(st.integers(0, 10**6))
@settings(max_examples=40)
def test_any_frames_of_any_size_give_a_mask_or_a_reason(seed):
    rng = np.random.default_rng(seed)
    size = tuple(rng.choice([16, 17, 31, 64, 200, 700], 2).tolist())
    camera = Camera.from_field_of_view(*size, rng.uniform(0.2, 2))
    segmenter = FixationSegmenter(camera, BASELINE)
    segmenter.fixate(rng.choice([0, 1, rng.random()], 2) * np.subtract(size, 1))
    blocks = rng.integers(1, 12, 2)
    image, disparity = (
        rng.integers(0, 256, (*blocks, 3), np.uint8),
        rng.uniform(0.5, 2, blocks) * camera.fx * BASELINE,
    )
    for _ in range(4):
        disparity[rng.random(blocks) < 0.1] = rng.choice([np.nan, np.inf, 0, -5, 1e-20, 1e20])
        frame = [
            np.roll(cv2.resize(each, size, interpolation=cv2.INTER_NEAREST), rng.integers(9), 1)
            for each in (image, disparity)
        ]
        result = segmenter.update(*frame, ignore=frame[0][..., 0] > rng.choice([255, 200]))
        assert result.mask.shape == size[::-1] and np.isfinite(result.probability).all()
        assert bool(result.reason) == (result.object is None)
        assert result.reason or (
            result.mask.any()
            and 0 <= result.object.confidence <= 1
            and np.isfinite(result.object.box.pose).all()
        )
