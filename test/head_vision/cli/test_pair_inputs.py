import json

import cv2
import numpy as np
import pytest


def test_a_side_by_side_image_with_one_calibration_file_gives_metres(run, texture, tmp_path):
    views = []
    for position in (0, 0.1):  # a card at 1 m before a wall at 3 m
        views.append(np.roll(texture(320, 200), -round(100 * position), axis=1))
        views[-1][70:130, 140 - round(300 * position) :][:, :50] = texture(50, 60, 1) // np.uint8([1, 3, 3])
    both, calibration = tmp_path / "both.png", tmp_path / "calib.txt"
    cv2.imwrite(str(both), np.hstack(views))
    matrix = "[300 0 159.5; 0 300 99.5; 0 0 1]"
    calibration.write_text(f"cam0={matrix}\ncam1={matrix}\nbaseline=100\n")

    assert run("stereo", both, "--side-by-side", "--out", tmp_path / "d.npy") is None
    assert np.nanmedian(np.load(tmp_path / "d.npy")) == pytest.approx(10, abs=0.2)
    options = "--side-by-side", "--at", 165, 100, "--out", tmp_path / "out"
    assert run("segment", "--calibration", calibration, both, *options) is None
    found = json.loads((tmp_path / "out/object.json").read_text())["object"]
    assert found["centroid"][2] == pytest.approx(1, abs=0.02)

    assert "--side-by-side" in run("stereo", both, "--out", tmp_path / "e.npy")
    cv2.imwrite(str(both), np.hstack(views)[:, 1:])
    assert "even width" in run("stereo", both, "--side-by-side", "--out", tmp_path / "e.npy")
