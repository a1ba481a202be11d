"""What colcon needs and cannot read from pyproject.toml."""

from setuptools import setup

setup(
    # A static requires-python in pyproject.toml crashes colcon.
    python_requires=">=3.11",
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/head_vision"]),
        ("share/head_vision", ["package.xml"]),
    ],
)
