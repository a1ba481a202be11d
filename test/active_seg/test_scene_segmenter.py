import numpy as np
import pytest
from solids import BASELINE, CAMERA, COLOURS, POSE, TABLE, ball, box, film, iou, noisy, scene_of, tin

from active_seg import SceneSegmenter
from head_core.geometry import transform

THREE = box(0, 0, (0.06, 0.1, 0.12)), tin(0, 0.085, 0.032, 0.09), ball(-0.05, -0.15, 0.04)


def test_every_object_is_listed_once_in_metres_and_the_wall_behind_is_not():
    wall = box(0.3, 0, (0.02, 1.6, 0.8))
    image, disparity, truth = film(*THREE, table=TABLE + wall)
    scene = SceneSegmenter(CAMERA, BASELINE).segment(*noisy(image, disparity, 0), up=POSE[2, :3])
    assert [each.id for each in scene.objects] == [1, 2, 3] and scene.reason == ""
    for solid, (x, y) in enumerate([(0, 0), (0, 0.085), (-0.05, -0.15)]):
        found = max(scene.objects, key=lambda each: iou(scene.instances == each.id, truth == solid))
        assert iou(scene.instances == found.id, truth == solid) > 0.9 and found.confidence > 0.5
        assert transform(POSE, found.box.pose[:3, 3])[:2] == pytest.approx((x, y), abs=0.012)
    (table,) = (plane.moved(POSE) for plane in scene.planes)
    assert (*table.normal, table.distance) == pytest.approx((0, 0, 1, 0), abs=0.003)


def test_a_bin_is_not_listed_but_what_lies_in_it_is():
    walls = [
        box(x, y, size)
        for x, y, size in [
            (0.2, 0, (0.01, 0.6, 0.1)),
            (0, 0.3, (0.4, 0.01, 0.1)),
            (0, -0.3, (0.4, 0.01, 0.1)),
        ]
    ]
    scene = scene_of(tin(0, 0, 0.035, 0.08), table=TABLE + "".join(walls))
    assert [np.linalg.norm(transform(POSE, each.centroid)[:2]) < 0.04 for each in scene.objects] == [True]


def test_a_bare_table_and_a_frame_without_depth_say_why_they_are_empty():
    bare = scene_of()
    assert (bare.objects, len(bare.planes), bare.instances.any()) == (
        (),
        1,
        False,
    ) and "nothing" in bare.reason
    blind = SceneSegmenter(CAMERA, BASELINE).segment(
        np.zeros((240, 320, 3), np.uint8), np.full((240, 320), np.nan)
    )
    assert blind.objects == () and "depth" in blind.reason


def test_what_is_ignored_is_in_no_object():
    image, disparity, truth = film(*THREE)
    scene = SceneSegmenter(CAMERA, BASELINE).segment(*noisy(image, disparity, 0), ignore=truth == 2)
    assert len(scene.objects) == 2 and not scene.instances[truth == 2].any()


@pytest.mark.parametrize("seed", range(6))
def test_any_frame_gives_instances_that_match_its_objects(seed):
    rng = np.random.default_rng(seed)
    blocks = rng.integers(0, 6, rng.integers(1, 40, 2))
    cells = blocks[np.arange(240) * len(blocks) // 240][:, np.arange(320) * blocks.shape[1] // 320]
    disparity = np.where(rng.random(cells.shape) < rng.random(), np.nan, 40 + cells * rng.uniform(0, 9))
    scene = SceneSegmenter(CAMERA, BASELINE).segment(COLOURS[cells].astype(np.uint8), disparity)
    assert set(np.unique(scene.instances)) - {0} == {each.id for each in scene.objects}
    assert all(0 <= each.confidence <= 1 and np.isfinite(each.box.pose).all() for each in scene.objects)


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="preset"):
        SceneSegmenter(CAMERA, BASELINE, preset="paper")
    with pytest.raises(ValueError, match="disparity has shape"):
        SceneSegmenter(CAMERA, BASELINE).segment(np.zeros((240, 320, 3), np.uint8), np.ones((10, 10)))
