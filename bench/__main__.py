"""Times every feature through Python, the command line, the nodes and replay, and prints Markdown tables."""

import argparse
import platform
from importlib import import_module
from pathlib import Path

import cv2

PARTS = {
    "wide": "wide:wide",
    "stereo": "speed:stereo",
    "segmentation": "speed:segmentation",
    "memory": "speed:memory",
    "store": "speed:store",
    "commands": "interfaces:commands",
    "replay": "interfaces:replay",
    "nodes": "live:nodes",
    "disparity": "stereo_accuracy:disparity",
    "clutter": "clutter:clutter",
    "mask_model": "clutter:mask_model",
    "sensors": "sensors:sensors",
    "objects": "objects:objects",
    "scenes": "scenes:scenes",
    "map": "object_map:beside_open3d",
    "long_run": "object_map:long_run",
    "explore": "explore:explore",
    "room": "rooms:room",
    "real_rooms": "real_rooms:real_rooms",
    "fortnight": "fortnight:fortnight",
    "long_recording": "rooms:long_recording",
    "region_kinds": "region_kinds:kinds",
    "watch": "watch:watch",
    "panoramas": "rooms:panoramas",
}

parser = argparse.ArgumentParser("python -m bench", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; default: all")
parser.add_argument("--data", type=Path, help="folder with the public sets that docs/benchmarks.md lists")
parser.add_argument(
    "--held-out", type=Path, help="folder of weights from `train-segmenter` or `train-regions`"
)
parser.add_argument(
    "--mask-model", default="", help="a SAM 2 model, for the parts clutter, mask_model and scenes"
)
parser.add_argument("--seconds", type=float, default=30, help="how long the nodes run")
parser.add_argument("--rate", type=int, default=30, help="the camera's rate in Hz, for the part nodes")
parser.add_argument(
    "--sizes",
    type=lambda text: [tuple(map(int, size.split("x"))) for size in text.split(",")],
    default="320x240,1280x960",
    help="of the images, for the part wide; default: %(default)s",
)
parser.add_argument("--seed", type=int, default=700, help="chooses the room, for the part wide")
options = parser.parse_args()
if unknown := set(options.parts) - PARTS.keys():
    parser.error(f"no part {unknown.pop()!r}")

cv2.setNumThreads(1)
print(f"Python {platform.python_version()}, OpenCV {cv2.__version__}, {platform.machine()}")
for part in options.parts or PARTS:
    module, _, function = PARTS[part].partition(":")
    getattr(import_module(f"bench.{module}"), function)(options)
