import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from head_core import Camera, Head
from head_core.gaze import look_at
from head_vision.sim.settings import SceneSettings
from head_vision.sim.world import World

CALIBRATION = """image_width: 640
image_height: 480
camera_name: right
camera_matrix: {rows: 3, cols: 3, data: [500, 0, 321.5, 0, 502, 243.5, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.2, 0.05, 0.001, 0, 0]}
rectification_matrix: {rows: 3, cols: 3, data: [1, 0, 0, 0, 1, 0, 0, 0, 1]}
projection_matrix: {rows: 3, cols: 4, data: [480, 0, 320, -48, 0, 480, 240, 0, 0, 0, 1, 0]}
"""


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "camera.yaml").write_bytes(text.encode(encoding))
    return Camera.load(tmp_path / "camera.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_calibration_loads_as_people_save_it(tmp_path, encoding):
    text = CALIBRATION.replace("\n", "\r\n").replace("0.001", "1e-3").replace("plumb_bob", "Plumb_Bob")
    assert load(tmp_path, text, encoding) == Camera(
        640, 480, 500, 502, 321.5, 243.5, (-0.2, 0.05, 0.001, 0, 0), position=0.1
    )


def test_binning_and_roi_keep_each_pixels_ray(tmp_path):
    full = load(tmp_path, CALIBRATION)
    binned = load(
        tmp_path,
        CALIBRATION
        + "binning_x: 2\nbinning_y: 2\nroi: {x_offset: 100, y_offset: 40, width: 400, height: 300}",
    )
    assert binned.size == (200, 150)
    assert np.allclose(binned.rays((10, 20)), full.rays((120.5, 80.5)))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("camera_matrix", "camera_matirx", "did you mean 'camera_matrix'"),
        ("[500,", "[0,", "not calibrated"),
        ("plumb_bob", "plumbbob", "did you mean 'plumb_bob'"),
        ("640", "64000", "limits"),
        ("321.5", "321,5", "9, 9 and 12 numbers"),
        ("camera_name: right", "image_width: 320", "given twice"),
    ],
)
def test_a_bad_calibration_is_refused_with_its_cause(tmp_path, old, new, cause):
    with pytest.raises(ValueError, match=cause):
        load(tmp_path, CALIBRATION.replace(old, new))


@pytest.fixture(scope="module", params=["armar3", "bisight", "pan_tilt"])
def world(request):
    with World(Head.load(request.param), SceneSettings(objects=0)) as world:
        yield world


@given(seed=st.integers(0, 1000))
def test_kinematics_agree_with_mujoco(world, seed):
    joints = dict(zip(world.head.joints, np.random.default_rng(seed).uniform(-0.5, 0.5, 7), strict=False))
    world.set(joints)
    for frame in world.cameras:
        assert np.allclose(world.head.pose(frame, joints), world.pose(frame), atol=1e-7)


@given(point=st.tuples(st.floats(0.5, 3), st.floats(-0.4, 0.4), st.floats(-0.1, 0.3)))
def test_the_gaze_passes_through_the_point(world, point):
    head = world.head
    world.set(look_at(head, np.array(point), dict.fromkeys(head.joints, 0.0)))
    rig = head.rig(list(head.profile.rigs)[-1])
    for frame in filter(None, (rig.left, rig.right)):
        x, y, z, _ = np.linalg.solve(world.pose(frame), [*point, 1])
        assert np.hypot(x, y) / z < 3e-4


def test_the_armar_has_its_published_geometry():
    head = Head.load("armar3")
    rest = dict.fromkeys(head.joints, 0.0)
    assert np.allclose(head.pose("foveal_left_optical", rest)[:3, 3], (0.12, 0.0465, 0.1745))
    near = look_at(head, np.array([0.6, 0, 0.1745]), rest)
    assert np.degrees([near["eye_left"], near["eye_right"]]) == pytest.approx([5.3, -5.3], abs=0.05)
    assert np.linalg.norm(
        head.relative("foveal_right_optical", "foveal_left_optical", near)[:3, 3]
    ) == pytest.approx(0.089, abs=5e-4)
    with pytest.raises(ValueError, match="within its limits"):
        look_at(head, np.array([-1.0, 0, 0]), rest)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("solved:", "sovled:", "did you mean 'solved'"),
        ("[pan, tilt, verge_left", "[pan, Tilt, verge_left", "did you mean 'tilt'"),
        ("left_optical", "nothing", "no link 'nothing'"),
    ],
)
def test_a_bad_profile_is_refused_with_its_cause(tmp_path, old, new, cause):
    shutil.copytree(Head.load("bisight").folder, tmp_path / "mine")
    profile = tmp_path / "mine/profile.yaml"
    profile.write_text(profile.read_text().replace(old, new))
    with pytest.raises(ValueError, match=cause):
        Head.load(tmp_path / "mine")
