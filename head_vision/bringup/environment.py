"""The environment variables that set up DDS for the nodes."""

import os

from head_core.errors import InputError
from head_vision.bringup.suite import CONFIG

DDS_PROFILE = str(CONFIG / "fastdds_large_images.xml")
# Jazzy reads only the first. Kilted reads both, and warns of the first.
OLD_VARIABLE, NEW_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"
PRIVATE_DOMAINS = range(64, 96)


def profile_variables() -> list[str]:
    """Those that name a Fast DDS profile in this distribution, or in any if it is unknown."""
    if distribution := os.environ.get("ROS_DISTRO"):
        return [OLD_VARIABLE if distribution in ("humble", "iron", "jazzy") else NEW_VARIABLE]
    return [OLD_VARIABLE, NEW_VARIABLE]


def transport_environment() -> dict[str, str]:
    """Large shared memory for images, unless the user has a DDS profile of their own."""
    return {} if _users_variables() else dict.fromkeys(profile_variables(), DDS_PROFILE)


def private_environment(domain: int | None = None) -> dict[str, str]:
    """For simulation and replay, which must never reach a robot: this computer only, and not the user's
    domain."""
    usual = os.environ.get("ROS_DOMAIN_ID", "0")
    free = [each for each in PRIVATE_DOMAINS if str(each) != usual]
    if domain is not None and str(domain) in (usual, "0"):
        raise InputError(
            f"domain {domain} may be a robot's; choose one that is neither 0 nor this shell's ROS_DOMAIN_ID"
        )
    return {
        **dict.fromkeys(profile_variables() + _users_variables(), DDS_PROFILE),
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_STATIC_PEERS": "",
        "ROS_DISCOVERY_SERVER": "",
        "ROS_DOMAIN_ID": str(free[os.getpid() % len(free)] if domain is None else domain),
    }


def _users_variables() -> list[str]:
    return [name for name in (OLD_VARIABLE, NEW_VARIABLE) if name in os.environ]
