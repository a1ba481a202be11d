"""The perception nodes on a bag, on a private domain."""

from head_vision.bringup import launch_files


def generate_launch_description():
    return launch_files.replay()
