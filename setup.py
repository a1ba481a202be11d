"""What colcon needs and cannot read from pyproject.toml."""

import os
from pathlib import Path

from setuptools import setup

NODES = sorted(path.stem for path in Path("head_vision/stages").glob("[!_]*.py"))
NODES += ["ecosystem_bridge", "tf_relay", "visualizer"]
scripts, options = ["head-vision = head_vision.cli:main"], {}
if os.environ.get("COLCON"):  # `ros2 run` looks in lib/head_vision, where pip has no business
    scripts += [f"{name} = head_vision.cli:run_node" for name in NODES]
    options = {
        "install": {"install_scripts": "$base/lib/head_vision"},
        "develop": {"script_dir": "$base/lib/head_vision"},
    }

setup(
    # A static requires-python in pyproject.toml crashes colcon.
    python_requires=">=3.11",
    license="Apache-2.0",  # no one spelling in pyproject.toml suits both Ubuntu's setuptools and the newest
    entry_points={"console_scripts": scripts},
    options=options,
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/head_vision"]),
        ("share/head_vision", ["package.xml"]),
        ("share/head_vision/launch", sorted(map(str, Path("launch").glob("*.launch.py")))),
    ],
)
