"""Prints `cameras` with the live topics filled in, for robot.launch.py."""

import sys

from head_core import Head, InputError
from head_vision.bringup.camera_search import find_cameras
from head_vision.bringup.cameras import format_cameras, parse_cameras
from head_vision.nodes import listener


def find(head: str, namespace: str, cameras: str, transport: str) -> str:
    with listener.listener() as node:
        streams = listener.camera_streams(node).values()
    found = find_cameras(Head.load(head), namespace, parse_cameras(cameras), streams)
    for stream in streams:
        if stream.compressed and stream.base_topic in found.values() and transport == "raw":
            raise InputError(f"{stream.base_topic} comes compressed only; give image_transport:=compressed")
    return format_cameras(found)


if __name__ == "__main__":
    try:
        print(find(*sys.argv[1:5]))
    except InputError as error:
        sys.exit(str(error))
