"""The five perception nodes together, on recorded 640×480 frames at the camera's rate."""

import shutil
import struct
import time
from functools import partial
from pathlib import Path

import numpy as np

from bench.common import recording, scratch, table
from head_vision.bags.reader import Bag
from head_vision.bags.typestore import typestore
from head_vision.bringup.suite import MEMORY, STEREO, suite_nodes
from head_vision.nodes.processes import Processes
from head_vision.nodes.rclpy_messages import interface
from head_vision.runtime.messages import BY_ROS_TYPE, SECOND
from head_vision.runtime.topics import DISPARITY, FIXATION, FOREGROUND_REGIONS, HEAD_POSE, OBJECT, Topic

LOOP = 4  # seconds of recording, played again and again under new stamps
WARM_UP = 8
RESULTS = {
    "stereo_disparity": DISPARITY,
    "fixation_segmentation": OBJECT,
    "pan_tilt_localization": HEAD_POSE,
    "foreground_detection": FOREGROUND_REGIONS,
}
STAMP = struct.Struct("<iI")  # follows the four bytes of CDR's own header in every stamped message


def stamp_in(data):
    seconds, nanoseconds = STAMP.unpack_from(data, 4)
    return seconds * SECOND + nanoseconds


def usage(child):
    """CPU seconds and megabytes."""
    fields = Path(f"/proc/{child.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100, int(fields[21]) * 4096 / 1e6


def nodes(options):
    bag, store = recording(1 + LOOP, options.rate)
    shutil.copy(store, scratch("live.db"))
    specs = {
        each.node: each for each in suite_nodes("bisight", STEREO[:2] + MEMORY, store=str(scratch("live.db")))
    }
    with Bag(bag) as recorded:
        kinds = {
            topic: info.type
            for topic, info in recorded.topics.items()
            if "peripheral/left" in topic or "peripheral/right" in topic or topic == "/head/joint_states"
        }
        script = [
            (topic, bytearray(typestore().serialize_cdr(message, kinds[topic])))
            for topic, _, message in recorded.messages(kinds)
        ]
    # The first second is left out, since the head is not yet homed in it.
    shifted = ((stamp_in(data) - SECOND, topic, data) for topic, data in script)
    script = sorted(
        (entry for entry in shifted if SECOND <= entry[0] < (1 + LOOP) * SECOND),
        key=lambda entry: entry[0],
    )
    with Processes(scratch("logs")) as children, children.context() as context:
        starts = {node: start(children, spec) for node, spec in specs.items()}
        sent, arrived, used, statuses = play(context, children, specs, kinds, script, options)

    counted = [stamp for stamp in sent if WARM_UP < stamp / SECOND - 1 < WARM_UP + options.seconds - 1]
    rows = []
    for node, spec in specs.items():
        (cpu_before, _), (cpu_after, after) = used[0][spec.name], used[-1][spec.name]
        settled = used[min(60, len(used) // 2)][spec.name][1]
        if node in RESULTS:
            delays = [
                1e3 * (arrived[node][stamp] - sent[stamp]) for stamp in counted if stamp in arrived[node]
            ]
            kept = len(delays) / len(counted)
            timing = [float(value) for value in np.percentile(delays, (50, 95))]
        else:
            figures = statuses[f"{spec.name}: status"]
            kept = (figures[-1] - figures[len(figures) // 2]) / (
                options.rate * (len(figures) - 1 - len(figures) // 2)
            )
            timing = ["–", "–"]
        rows.append(
            (
                node,
                starts[node],
                100 * kept,
                *timing,
                100 * (cpu_after - cpu_before) / (len(used) - 1),
                after,
                100 * (after / settled - 1),
            )
        )
    heading = (
        "node",
        "ready, s",
        "% of frames",
        "median latency, ms",
        "95th percentile",
        "% of a core",
        "MB",
        "% growth",
    )
    table(f"All five nodes at {options.rate} Hz for {options.seconds:.0f} s", heading, rows)


def start(children, spec):
    began = time.monotonic()
    children.start(spec)
    while "ready" not in children.log(spec.name).read_text():
        children.check()
        time.sleep(0.02)
    return time.monotonic() - began


def play(context, children, specs, kinds, script, options):
    """Serialised messages go out and come back, so that the benchmark itself takes little of the two
    cores."""
    import rclpy

    from head_vision.nodes.input_wait import wait_for_input
    from head_vision.nodes.qos import qos_for

    probe = rclpy.create_node("bench", context=context, start_parameter_services=False)
    publishers = {
        topic: probe.create_publisher(interface(kind), topic, qos_for(Topic(topic, BY_ROS_TYPE[kind])))
        for topic, kind in kinds.items()
    }
    sent = {}
    arrived = {node: {} for node in RESULTS}
    used = []
    statuses = {}

    def note(node, data):
        arrived[node][stamp_in(data)] = time.monotonic()

    def diagnose(message):
        statuses.setdefault(message.status[0].name, []).extend(
            float(pair.value) for pair in message.status[0].values if pair.key == "frames"
        )

    for node, topic in RESULTS.items():
        probe.create_subscription(
            interface(topic.kind.ros_type),
            specs[node].resolve(topic.name),
            partial(note, node),
            10,
            raw=True,
        )
    probe.create_subscription(interface("diagnostic_msgs/msg/DiagnosticArray"), "/diagnostics", diagnose, 10)
    kind = FIXATION.kind.ros_type
    fixation = probe.create_publisher(interface(kind), "/fixation", qos_for(FIXATION))
    message = interface(kind)(id=1)
    message.point.z = 1.0

    readers = list(probe.subscriptions)

    def receive(seconds):
        wait_for_input(probe, readers, readers, seconds)
        for reader in readers:
            while taken := reader.handle.take_message(reader.msg_type, reader.raw):
                reader.callback(taken[0])

    began = time.monotonic()
    for lap in range(int((WARM_UP + options.seconds) // LOOP) + 1):
        for stamp, topic, data in script:
            stamp += lap * LOOP * SECOND
            while (wait := began + stamp / SECOND - 1 - time.monotonic()) > 0:
                receive(wait)
            STAMP.pack_into(data, 4, *divmod(stamp, SECOND))
            if topic.endswith("left/image_raw"):
                sent[stamp] = began + stamp / SECOND - 1
                if (
                    len(sent) % max(options.rate // 2, 1) == 0
                ):  # a saccade every half second is the segmenter's worst case
                    message.header.stamp.sec, message.header.stamp.nanosec = divmod(stamp, SECOND)
                    fixation.publish(message)
            publishers[topic].publish(bytes(data))
            if stamp / SECOND - 1 >= WARM_UP + len(used):
                used.append({name: usage(child) for name, child in children.children.items()})
    return sent, arrived, used, statuses
