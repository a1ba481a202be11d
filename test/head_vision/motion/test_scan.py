from collections import Counter

import numpy as np

from head_core import Camera, Head
from head_vision.motion.scan import Scan, stops_of

HEAD, CAMERA, PANS = (
    Head.load("pan_tilt"),
    Camera.from_field_of_view(320, 240, 0.6),
    (-1.2, -0.6, 0, 0.6, 1.2),
)


def visits(activity):
    stops = stops_of(HEAD, CAMERA, [{"pan": pan, "tilt": 0} for pan in (*PANS, 0.01, 3)], len(activity))
    scan, joints, counts = Scan(HEAD, stops, activity, 0), {"pan": 0, "tilt": 0}, Counter()
    for time in range(200):
        scan.count(stop := scan.choose(time, joints), time)
        joints = stop.joints
        counts[joints["pan"]] += 1
    return counts


def test_a_busy_direction_gets_more_looks_and_no_quiet_one_is_left_out():
    activity = np.full((180, 360), np.nan)
    alike = visits(activity)
    activity[85:95, 180 - 69 - 5 : 180 - 69 + 5] = 0.3  # 69° to the left
    busy = visits(activity)
    assert alike.keys() == busy.keys() == set(PANS)
    assert busy[1.2] > 1.5 * alike[1.2] and busy[1.2] > 2 * busy[-1.2] > 20
