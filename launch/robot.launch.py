"""The suite on a real or mock head."""

from head_vision.bringup import launch_files


def generate_launch_description():
    return launch_files.robot()
