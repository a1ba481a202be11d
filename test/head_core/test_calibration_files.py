"""Every format describes one rig, and must give back the points that OpenCV projected through it."""

import cv2
import numpy as np
import pytest
import yaml

from head_core import Camera, InputError

SIZE = 640, 480
K = (
    np.array([[500, 0, 321.5], [0, 502, 243.5], [0, 0, 1]]),
    np.array([[510, 0, 330], [0, 511, 236], [0, 0, 1.0]]),
)
D = np.array([-0.1, 0.02, 0.001, -0.002, 0]), np.array([-0.08, 0.01, 0, 0.001, 0])
R, T = cv2.Rodrigues(np.array([0.01, 0.05, -0.02]))[0], np.array([-0.12, 0.003, 0.005])
R1, R2, P1, P2 = cv2.stereoRectify(K[0], D[0], K[1], D[1], SIZE, R, T.reshape(3, 1))[:4]
POINTS = np.array([(0.1, -0.2, 1.0), (-0.3, 0.2, 2.0), (0.2, 0.1, 0.7)])


def row(values, form="{:.12e}"):
    return " ".join(map(form.format, np.ravel(values)))


def triangulate(cameras, pixels):
    rays = [
        each.rays(seen) @ np.reshape(each.rectification, (3, 3)).T
        for each, seen in zip(cameras, pixels, strict=True)
    ]
    left, right = (ray / ray[:, 2:] for ray in rays)
    assert left[:, 1] == pytest.approx(right[:, 1], abs=1e-4)
    depth = (cameras[1].position - cameras[0].position) / (left[:, :1] - right[:, :1])
    return left * depth @ np.reshape(cameras[0].rectification, (3, 3))


def storage(path, **values):
    file = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for name, value in values.items():
        file.write(name, value)
    file.release()
    return path


def opencv(ending):
    return lambda folder: [storage(folder / f"a.{ending}", K1=K[0], D1=D[0], K2=K[1], D2=D[1], R=R, T=T)]


def opencv_sample(folder):
    return [
        storage(folder / "intrinsics.yml", M1=K[0], D1=D[0], M2=K[1], D2=D[1]),
        storage(folder / "extrinsics.yml", R=R, T=T, R1=R1, R2=R2, P1=P1, P2=P2),
    ]


def text_file(folder, text):
    (folder / "calibration").write_text(text)
    return [folder / "calibration"]


def ost(folder):
    parts = [
        f"# oST version 5.0 parameters\n\n[image]\n\nwidth\n640\n\nheight\n480\n\n[narrow_stereo/{side}]\n\n"
        f"camera matrix\n{row(k)}\n\ndistortion\n{row(d)}\n\n"
        f"rectification\n{row(r)}\n\nprojection\n{row(p)}\n"
        for side, k, d, r, p in zip(("left", "right"), K, D, (R1, R2), (P1, P2), strict=True)
    ]
    return text_file(folder, "\n".join(parts))


def kalibr(folder):
    chain = {
        f"cam{index}": {
            "camera_model": "pinhole",
            "intrinsics": k[(0, 1, 0, 1), (0, 1, 2, 2)].tolist(),
            "distortion_model": "radtan",
            "distortion_coeffs": d[:4].tolist(),
            "resolution": list(SIZE),
        }
        for index, (k, d) in enumerate(zip(K, D, strict=True))
    }
    chain["cam1"]["T_cn_cnm1"] = [*np.column_stack([R, T]).tolist(), [0, 0, 0, 1]]
    return text_file(folder, yaml.safe_dump(chain))


def kitti_raw(folder):
    turn, shift = cv2.Rodrigues(np.array([0.02, 0, 0.01]))[0], np.array([0.06, 0, 0])
    lines = ["calib_time: 09-Jan-2012 13:57:47"]
    for index, k, d, r, t in zip((2, 3), K, D, (turn, R @ turn), (shift, R @ shift + T), strict=True):
        values = {"S": SIZE, "K": k, "D": d, "R": r, "T": t, "S_rect": (600, 400), "P_rect": P1}
        lines += [f"{name}_0{index}: {row(value)}" for name, value in values.items()]
    return text_file(folder, "\n".join(lines))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "write", [*map(opencv, ("yml", "xml", "json")), opencv_sample, ost, kalibr, kitti_raw]
)
def test_every_format_of_a_raw_pair_gives_the_true_points(tmp_path, write, encoding):
    paths = write(tmp_path)
    if encoding != "utf-8":
        for path in paths:
            path.write_text(path.read_text(), encoding, newline="\r\n")
    pixels = [
        cv2.projectPoints(points, np.zeros(3), np.zeros(3), k, d)[0][:, 0]
        for points, k, d in zip((POINTS, POINTS @ R.T + T), K, D, strict=True)
    ]
    assert triangulate(Camera.load_pair(*paths, size=SIZE), pixels) == pytest.approx(POINTS, abs=1e-3)


def test_middlebury_counts_millimetres_and_two_principal_points(tmp_path):
    text = "cam0=[700 0 300; 0 700 240; 0 0 1]\ncam1=[7e2 0 330; 0 700. 240; 0 0 1]\ndoffs=30\nbaseline=180\n"
    cameras = Camera.load_pair(*text_file(tmp_path, text + "width=640\nheight=480\n"))
    assert triangulate(cameras, [[(300, 240)], [(260, 240)]])[0, 2] == pytest.approx(0.18 * 700 / (40 + 30))


@pytest.mark.parametrize(("grey", "baseline"), [(True, 0.54), (False, 0.53)])
def test_kitti_has_a_grey_and_a_colour_pair_and_no_size(tmp_path, grey, baseline):
    lines = [
        f"P{index}: {row(K[0] @ np.column_stack([np.eye(3), (-x, 0, 0)]))}"
        for index, x in enumerate((0, 0.54, -0.06, 0.47))
    ]
    (path,) = text_file(tmp_path, "\n".join(lines))
    left, right = Camera.load_pair(path, size=SIZE, grey=grey)
    assert (left.position, right.position, left.fx) == pytest.approx((0, baseline, 500))
    with pytest.raises(InputError, match="image_width"):
        Camera.load(path)


def test_opencvs_single_camera_may_be_a_fisheye(tmp_path):
    values = {"image_width": 640, "image_height": 480, "fisheye_model": 1, "camera_matrix": K[0]}
    camera = Camera.load(storage(tmp_path / "a.yml", **values, distortion_coefficients=D[0][:4]))
    truth = cv2.fisheye.projectPoints(POINTS[None], np.zeros(3), np.zeros(3), K[0], D[0][:4])[0][0]
    assert camera.project(POINTS) == pytest.approx(truth)


@pytest.mark.parametrize(
    ("model", "length"),
    [("Brown Conrady", 5), ("radial-tangential", 4), ("plumb_bob", 14), ("rational_polynomial", 5)],
)
def test_spellings_and_padding_leave_the_lens_as_it_is(model, length):
    camera = Camera.from_matrices(SIZE, K[0], np.pad(D[0], (0, 9))[:length], np.eye(3), P1, model)
    truth = cv2.projectPoints(POINTS, np.zeros(3), np.zeros(3), K[0], D[0])[0][:, 0]
    assert camera.project(POINTS) == pytest.approx(truth)


@pytest.mark.parametrize(
    ("model", "cause"), [("Inverse Brown Conrady", "of zero"), ("fisheye", "cannot have 5")]
)
def test_a_lens_that_would_be_misread_is_refused(model, cause):
    with pytest.raises(InputError, match=cause):
        Camera.from_matrices(SIZE, K[0], [0.1] * 5, np.eye(3), P1, model)


@pytest.mark.parametrize(
    ("file", "name", "model", "positions"),
    [
        ("a.yaml", "left", "rational_polynomial", [0, 0.075]),
        ("a.yaml", "right", "rational_polynomial", [0.075, 0]),
        ("right.yaml", "camera", "rational_polynomial", [0.075, 0]),
        ("a.yaml", "camera", "plumb_bob", [0.075, 0]),
    ],
)
def test_only_an_oak_has_its_baseline_on_the_left_camera(tmp_path, file, name, model, positions):
    for path, focal, shift in ((tmp_path / file, 400, -30), (tmp_path / "b.yaml", 402, 0)):
        path.write_text(
            f"camera_name: {name}\ndistortion_model: {model}\n"
            f"camera_matrix: [{focal}, 0, 320, 0, {focal}, 240, 0, 0, 1]\n"
            f"distortion_coefficients: {[0.1] * (5 if model == 'plumb_bob' else 8)}\n"
            "rectification_matrix: [1, 0, 0, 0, 1, 0, 0, 0, 1]\n"
            f"projection_matrix: [400, 0, 320, {shift}, 0, 400, 240, 0, 0, 0, 1, 0]"
        )
    cameras = Camera.load_pair(tmp_path / file, tmp_path / "b.yaml", SIZE)
    assert [camera.position for camera in cameras] == pytest.approx(positions)
