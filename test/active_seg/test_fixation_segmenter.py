"""On solids that MuJoCo's ray caster turns into depth and true masks."""

import cv2
import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from active_seg import FixationSegmenter
from active_seg.scene.attention import Attention, same_object
from active_seg.stereo.geometry import StereoGeometry
from head_core import Camera
from head_core.geometry import BODY_FROM_OPTICAL, rigid, transform

CAMERA, BASELINE = Camera.from_field_of_view(320, 240, 0.9), 0.1
POSE = rigid(Rotation.from_euler("y", 0.7).as_matrix() @ BODY_FROM_OPTICAL, (-0.55, 0, 0.5))
TABLE = '<geom type="box" size="0.9 0.9 0.01" pos="0 0 -0.01"/>'
COLOURS = np.array([(0, 0, 0), (170, 140, 100), (200, 40, 40), (40, 70, 200), (40, 170, 70), (220, 210, 60)])


def box(x, y, size, z=0.0, yaw=0):
    return (
        f'<geom type="box" size="{size[0] / 2} {size[1] / 2} {size[2] / 2}" pos="{x} {y} '
        f'{z + size[2] / 2}" euler="0 0 {yaw}"/>'
    )


def tin(x, y, radius, height):
    return f'<geom type="cylinder" size="{radius} {height / 2}" pos="{x} {y} {height / 2}"/>'


def vessel(radius, height):
    angles = np.linspace(0, 360, 60, endpoint=False)
    walls = [
        box(
            radius * np.cos(np.radians(a)),
            radius * np.sin(np.radians(a)),
            (0.003, radius * 0.11, height),
            yaw=a,
        )
        for a in angles
    ]
    return "".join(walls) + tin(0, 0, radius, 0.003)


def film(*solids, table=TABLE, colours=COLOURS):
    """Colour, disparity, and each pixel's solid from 0 up; the table is -1 and nothing -2."""
    bodies = "".join(f"<body>{each}</body>" for each in (table, *solids))
    model = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{bodies}</worldbody></mujoco>")
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    rays = CAMERA.rays(np.dstack(np.meshgrid(np.arange(320), np.arange(240)))).reshape(-1, 3) @ POSE[:3, :3].T
    hit, depth = np.zeros(1, np.int32), np.empty(len(rays))
    bodies, eye = np.zeros(len(rays), int), POSE[:3, 3].copy()
    for index, ray in enumerate(rays):
        depth[index] = mujoco.mj_ray(model, data, eye, ray, None, 1, -1, hit)
        bodies[index] = hit[0]
    bodies = np.where(bodies < 0, 0, model.geom_bodyid[bodies]).reshape(240, 320)
    disparity = np.where(depth > 0, CAMERA.fx * BASELINE / depth, np.nan).reshape(240, 320)
    return colours[bodies].astype(np.uint8), disparity, bodies - 2


def pixel(point):
    return CAMERA.project(transform(np.linalg.inv(POSE), point))


def segment(image, disparity, point, frames=3, segmenter=None, **settings):
    if segmenter is None:
        segmenter = FixationSegmenter(CAMERA, BASELINE, **settings)
        segmenter.fixate(pixel(point))
    for seed in range(frames):
        rng = np.random.default_rng(seed)
        noisy = np.clip(image + rng.normal(0, 2, image.shape), 0, 255).astype(np.uint8)
        result = segmenter.update(noisy, disparity + rng.normal(0, 0.04, disparity.shape))
    return result


def iou(mask, truth):
    return np.sum(mask & truth) / np.sum(mask | truth)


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
}


@pytest.mark.parametrize("name", SCENES)
def test_the_fixated_object_comes_out_whole_and_alone(name):
    solids, point = SCENES[name]
    image, disparity, truth = film(*solids)
    assert iou(segment(image, disparity, point).mask, truth == 0) > 0.9


def test_shape_alone_parts_touching_objects_of_one_colour():
    image, disparity, truth = film(*SCENES["touching"][0], colours=COLOURS[[0, 1, 2, 2, 2]])
    assert iou(segment(image, disparity, (0, 0, 0.1)).mask, truth == 0) > 0.85


def test_the_limbs_of_an_object_come_out_with_it_from_any_fixation():
    limbs = [((0, -0.07, 0.025), (0, 0.06, 0.025), 0.016), ((-0.05, -0.07, 0.03), (0.05, -0.07, 0.03), 0.028)]
    tool = "".join(
        f'<geom type="capsule" size="{radius}" fromto="{" ".join(map(str, start + end))}"/>'
        for start, end, radius in limbs
    )
    image, disparity, truth = film(tool, tin(0, 0.107, 0.03, 0.09))
    for point in ((0, 0.02, 0.04), (0.03, -0.07, 0.05)):
        assert iou(segment(image, disparity, point).mask, truth == 0) > 0.9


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


def test_it_follows_a_moved_object_and_reports_its_loss():
    segmenter = FixationSegmenter(CAMERA, BASELINE)
    other = tin(0.12, 0.1, 0.03, 0.1)
    segmenter.fixate(pixel((0, 0, 0.1)))
    for y in np.arange(0, 0.13, 0.015):
        image, disparity, truth = film(box(0, y, (0.06, 0.07, 0.12)), other)
        result = segment(image, disparity, None, 1, segmenter)
        assert iou(result.mask, truth == 0) > 0.9
        assert result.object.id == 1
    assert segment(*film()[:2], None, 1, segmenter).object is None
    assert segment(image, disparity, None, 1, segmenter).object.id == 2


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


def test_attention_proposes_each_object_once():
    image, disparity, truth = film(
        box(0, 0, (0.06, 0.1, 0.12)), tin(0, 0.15, 0.03, 0.09), tin(-0.05, -0.15, 0.04, 0.05)
    )
    attention = Attention(image, disparity.astype(np.float32), StereoGeometry(CAMERA, BASELINE), POSE)
    proposed = []
    while (point := attention.propose()) is not None:
        x, y = np.rint(pixel(point)).astype(int)
        proposed.append(truth[y, x])
        attention.inhibit(transform(POSE, segment(image, disparity, point, 1).object.points))
    assert sorted(proposed) == [0, 1, 2]


def test_overlapping_sightings_are_one_object_and_touching_ones_two():
    plate = np.stack(np.meshgrid(np.arange(0, 0.1, 0.002), np.arange(0, 0.1, 0.002), [0]), -1).reshape(-1, 3)
    assert same_object(plate, plate + np.array([0.05, 0, 0.002]))
    assert same_object(plate[:200], plate)
    assert not same_object(plate, plate + np.array([0.1, 0, 0]))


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
    for scene, point, settings, reason in (
        ((image, disparity), (0, 0, 0.1), {}, ""),
        ((image, disparity), (0, 0.2, 0), {}, "on the supporting surface"),
        ((image, disparity * np.nan), (0, 0, 0.1), {}, "no depth near"),
        ((image, np.full_like(disparity, 10)), (0, 0, 0.1), {"surface": False}, "m away, is too large"),
        ((image, disparity), (0, 0, 0.1), {"largest_object": 0.09}, "more than largest_object"),
    ):
        result = segment(*scene, point, **settings)
        assert reason in result.reason and bool(result.reason) == (result.object is None)
    segmenter = FixationSegmenter(CAMERA, BASELINE)
    segmenter.fixate(pixel((0, 0, 0.1)))
    assert segmenter.update(image, disparity).object
    assert segmenter.update(*empty).reason.startswith("the object was lost")


def test_an_object_settles_also_without_the_priors_over_time():
    found = segment(*film(box(0, 0, (0.08, 0.08, 0.1)))[:2], (0, 0, 0.1), memory=False).object
    assert (found.settled, found.id) == (True, 1)


def test_em_takes_back_the_rim_that_a_matchers_window_adds_to_an_object():
    """The regions alone follow the fattened disparity, and reach 0.97."""
    image, disparity, solids = film(CARTON)
    on_carton = np.where(solids == 0, disparity, 0).astype(np.float32)
    rim = cv2.dilate(on_carton, np.ones((5, 5))) * (solids != 0)
    fattened = np.where(rim > 0, rim, disparity)
    assert iou(segment(image, fattened, (0, 0, 0.1), frames=1).mask, solids == 0) > 0.99
