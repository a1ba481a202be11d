"""Whether a topic comes, how often, and with what stamps."""

from collections.abc import Collection, Iterator

import numpy as np

from head_core import Head
from head_vision.doctor.findings import Finding, Heard
from head_vision.runtime import convert
from head_vision.runtime.messages import SECOND

SLOWEST_JOINTS = 10.0  # Hz; the driver brakes below it
MOST_LOST = 0.2  # share of the messages
OLDEST, NEWEST = 1.0, -0.05  # seconds from a stamp to its arrival


def check_presence(heard: Heard, alike: Collection[str], how_to_name: str) -> Iterator[Finding]:
    """`alike` are the live topics of the same type."""
    if not heard.publishers:
        others = f" These are published: {', '.join(sorted(alike))}." if alike else ""
        cure = f"Start its driver, compare ROS_DOMAIN_ID, or {how_to_name}.{others}"
        yield Finding("FAULT", heard.topic, "nobody publishes it", cure)
    elif not heard.latest:
        yield Finding("FAULT", heard.topic, "it has a publisher, but nothing came", _transport_cure(heard))


def check_timing(heard: Heard, is_simulated: bool, slowest: float = 0.0) -> Iterator[Finding]:
    """`is_simulated`: the stamps are of a /clock, and say nothing beside this computer's time."""
    steps = np.diff(heard.stamps) / SECOND
    if not any(heard.stamps):
        yield Finding("FAULT", heard.topic, "the stamps are zero", "Make the driver stamp its messages.")
    elif not steps.size:
        yield Finding("FAULT", heard.topic, "only one message came", _transport_cure(heard))
    elif np.mean(steps <= 0) > MOST_LOST:
        cure = "Stop a second publisher, or make the driver stamp each message."
        yield Finding("FAULT", heard.topic, "the stamps repeat or run backwards", cure)
    else:
        steps = steps[steps > 0]
        # Counted in periods, so that jitter is no loss.
        periods = np.maximum(np.rint(steps / np.percentile(steps, 25, method="lower")), 1)
        rate, lost = 1 / steps.mean(), 1 - 1 / periods.mean()
        text = f"{rate:.1f} Hz, {'best effort' if heard.is_best_effort else 'reliable'}"
        if rate < slowest:
            yield Finding("FAULT", heard.topic, text, f"Publish at {slowest:g} Hz or more.")
        elif lost > MOST_LOST:
            yield Finding("note", heard.topic, f"{text}; {lost:.0%} are missing", _transport_cure(heard))
        else:
            yield Finding("ok", heard.topic, text)
        age = np.median(np.subtract(heard.arrivals, heard.stamps)) / SECOND
        if not (is_simulated or NEWEST < age < OLDEST):
            cure = "Synchronize the computers with chrony, or make the driver use ROS time."
            text = (
                f"the stamps are {abs(age):.2f} s {'behind' if age > 0 else 'ahead of'} this computer's clock"
            )
            yield Finding("FAULT", heard.topic, text, cure)


def check_skew(first: Heard, second: Heard, tolerance: float) -> Iterator[Finding]:
    stamps, subject = np.array(second.stamps), f"{first.topic} and {second.topic}"
    skew = np.median([np.abs(stamps - stamp).min() for stamp in first.stamps]) / SECOND
    text = f"the stamps differ by {1e3 * skew:.1f} ms"
    if skew <= tolerance:
        yield Finding("ok", subject, text)
    else:
        cure = f"Trigger them together, or raise `sync_tolerance` from {tolerance:g} to {1.25 * skew:.3f}."
        yield Finding("FAULT", subject, text, cure)


def check_joints(heard: Heard, head: Head, is_simulated: bool) -> Iterator[Finding]:
    """`heard` holds only the messages that name a joint of the head."""
    yield from check_timing(heard, is_simulated, SLOWEST_JOINTS)
    if missing := [name for name in head.profile.joints if name not in latest_joints(heard)]:
        cure = "Start their broadcaster, or spell them in the profile as it does."
        yield Finding("FAULT", heard.topic, f"it has no position of {', '.join(missing)}", cure)


def latest_joints(heard: Heard) -> dict[str, float]:
    return {name: angle for message in heard.latest for name, angle in convert.to_joints(message).items()}


def _transport_cure(heard: Heard) -> str:
    if heard.is_best_effort:
        return "Make the publisher reliable, or start it with config/fastdds_large_images.xml as its profile."
    return "Read the driver's log, and check the load on its computer and on the network."
