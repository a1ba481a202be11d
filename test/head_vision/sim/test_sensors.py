import numpy as np
import pytest

from head_core import Camera
from head_core.geometry import unit
from head_vision.sim.clutter_views import views
from head_vision.sim.sensors import CameraFaults, DepthSensor

CAMERA = Camera(640, 480, 500, 500, 319.5, 239.5)


def measure(**faults):
    """A wall at 1 m, with a board at 0.5 m from column 300 to 399."""
    depth = np.ones((480, 640), np.float32)
    depth[:, 300:400] = 0.5
    return DepthSensor(**faults).measure(depth, CAMERA, np.zeros_like(depth), np.random.default_rng(0))


def test_each_fault_has_its_stated_size():
    assert np.nanstd(measure(waves=5)[:, :290]) == pytest.approx(0.005, rel=0.1)
    assert np.median(np.sum(measure(swelling=3) < 0.6, axis=1)) == 106
    assert np.isnan(measure(sparsity=0.4)).mean() == pytest.approx(0.4, abs=0.01)
    hidden = np.flatnonzero(np.isnan(measure(shadow=0.04)).all(axis=0))
    assert hidden[[0, -1]] == pytest.approx((280, 299), abs=1)  # f·b·(1/0.5 - 1/1)
    assert np.sum(np.abs(measure(smoothing=3)[240] - 0.75) < 0.2) > 8


def test_a_faulty_camera_changes_exposure_and_moves_the_corners():
    image = np.full((480, 640, 3), 100, np.uint8)
    image[40, 40] = 200
    seen = CameraFaults(gain=(1.2, 1, 0.8), distortion=0.02).apply(image, CAMERA)
    assert seen[240, 320].tolist() == [120, 100, 80]
    ray = (np.array([40, 40]) - (319.5, 239.5)) / 500
    expected = ray * (1 + 0.02 * ray @ ray) * 500 + (319.5, 239.5)
    assert np.unravel_index(seen[..., 1].argmax(), (480, 640))[::-1] == pytest.approx(expected, abs=1)


def test_a_seed_gives_one_scene_whose_things_lie_above_a_level_support():
    (first,), (second,) = views(3, 1, sensor="learned stereo"), views(3, 1, sensor="learned stereo")
    assert np.array_equal(first.image, second.image) and np.array_equal(first.labels, second.labels)
    heights = (first.camera.all_rays() * first.depth[..., None]) @ unit(first.up)
    levels = [
        np.nanpercentile(heights[first.labels == label], (25, 75))
        for label in np.unique(first.labels)
        if label > 256
    ]
    support = max(low for low, high in levels if high - low < 0.01)
    assert all(
        -0.01 < np.nanmedian(heights[first.labels == label]) - support < 0.4 for label in first.objects()
    )
