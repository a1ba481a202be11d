"""Asks the head for the object at a pixel of its peripheral image, and saves its cut-out as a PNG.

python cut_out_object.py X Y object.png --ros-args -p rig:=foveal

`rig` is the head's narrowest: foveal on armar3, and peripheral on the other shipped heads.
"""

import sys
import time

import cv2
import rclpy
from cv_bridge import CvBridge
from head_vision_msgs.action import SegmentObject
from message_filters import Subscriber, TimeSynchronizer
from rclpy.action import ActionClient
from rclpy.utilities import remove_ros_args
from sensor_msgs.msg import Image


def main():
    rclpy.init()
    _, x, y, path = remove_ros_args()
    node = rclpy.create_node("cut_out_object")
    rig = node.declare_parameter("rig", "foveal").value

    client = ActionClient(node, SegmentObject, "segment_object")
    if not client.wait_for_server(30):
        sys.exit("head_behavior is not running")
    sent = client.send_goal_async(SegmentObject.Goal(use_pixel=True, pixel=[float(x), float(y)]))
    rclpy.spin_until_future_complete(node, sent)
    ended = sent.result().get_result_async()
    rclpy.spin_until_future_complete(node, ended)
    result = ended.result().result
    if result.error:
        sys.exit(f"{result.error}: {result.message}")
    centre, size = result.object_in_base.box_pose.position, result.object_in_base.box_size
    print(f"centre {centre.x:.3f} {centre.y:.3f} {centre.z:.3f} size {size.x:.3f} {size.y:.3f} {size.z:.3f}")

    # The head stays on the object, and each mask carries its image's stamp.
    pairs = []
    inputs = [Subscriber(node, Image, f"{rig}/{topic}") for topic in ("rect/image", "segmentation/mask")]
    TimeSynchronizer(inputs, 10).registerCallback(lambda *pair: pairs.append(pair))
    deadline = time.monotonic() + 60
    while not pairs:
        if time.monotonic() > deadline:
            sys.exit(f"no rect/image with a mask came from {rig}; choose a stereo rig with -p rig:=NAME")
        rclpy.spin_once(node, timeout_sec=1)
    image = CvBridge().imgmsg_to_cv2(pairs[0][0], "bgr8")
    mask = CvBridge().imgmsg_to_cv2(pairs[0][1])
    cv2.imwrite(path, cv2.merge([*cv2.split(image), mask]))


if __name__ == "__main__":
    main()
