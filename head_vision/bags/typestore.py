"""The message definitions for bags: rosbags' own, and those of head_vision_msgs."""

from functools import cache
from pathlib import Path

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

INTERFACES = Path(__file__).parent.parent / "interfaces"


@cache
def typestore() -> Typestore:
    store = get_typestore(Stores.ROS2_JAZZY)
    for path in sorted((INTERFACES / "msg").iterdir()):
        store.register(get_types_from_msg(path.read_text(), f"head_vision_msgs/msg/{path.stem}"))
    return store
