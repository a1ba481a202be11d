"""The offsets of the encoders, and the joint limits that follow from them."""

import numpy as np

from head_core import Head
from head_vision.runtime.stage import GoalError

AGREEMENT = 0.01  # radians within which vision confirms a joint
BEYOND_LIMIT = 0.1  # radians by which a joint may be said to stand outside its limits
UPRIGHT_AXIS = 0.1  # vertical part of an axis from which on a turn of the base looks like a turn of the joint


class Homing:
    """An offset is a joint's angle less its encoder's reading. A joint without one is not homed."""

    def __init__(self, head: Head) -> None:
        self._head, self._profile = head, head.profile
        self.offsets: dict[str, float] = {}
        self._raw_limits: dict[str, tuple[float, float]] = {}
        for name in self._profile.absolute:
            self._set(name, 0.0)

    @property
    def unhomed(self) -> list[str]:
        return [name for name in self._profile.joints if name not in self.offsets]

    @property
    def raw_limits(self) -> np.ndarray:
        """The lower and the upper limits as the encoders read them; infinite where they are not known."""
        return np.transpose([self._raw_limits.get(name, (-np.inf, np.inf)) for name in self._profile.joints])

    def angles(self, raw: dict[str, float]) -> dict[str, float]:
        """Of the joints that are homed."""
        return {name: reading + self.offsets[name] for name, reading in raw.items() if name in self.offsets}

    def forget(self) -> None:
        """Only absolute encoders stay homed."""
        for name in self.offsets.keys() - self._profile.absolute:
            del self.offsets[name], self._raw_limits[name]

    def declare(self, true: dict[str, float], raw: dict[str, float]) -> str:
        """Takes the user's word for where joints were at a reading. Returns what was done."""
        self._check_possible(true)
        for name, angle in true.items():
            self._set(name, angle - raw[name])
        return ", ".join(map(self._describe, true))

    def take_from_vision(self, seen: dict[str, float], raw: dict[str, float]) -> str:
        """As `declare`, for angles against the room. They are the joints' only if the base is unturned."""
        known = self.angles(raw)
        taken = {name: angle for name, angle in seen.items() if self._may_follow(name, angle, known)}
        self._check_possible(taken)
        said = {name: f"{name}: confirmed" for name in seen}
        for name, angle in taken.items():
            before = self._raw_limits.get(name, (-np.inf, np.inf))
            self._set(name, angle - raw[name])
            # If the joint was homed, either offset may be the true one. Its limits must hold for both.
            lower, upper = self._raw_limits[name]
            self._raw_limits[name] = max(lower, before[0]), min(upper, before[1])
            said[name] = self._describe(name)
            if abs(change := angle - known.get(name, angle)) > AGREEMENT:
                said[name] += (
                    f", and its range is {abs(change):.2f} rad narrower until set_offset confirms it"
                )
        return ", ".join(said.values())

    def _may_follow(self, name: str, seen: float, known: dict[str, float]) -> bool:
        """Whether vision sets a joint's offset. Where it must not, it has to agree with the one there is."""
        is_absolute = name in self._profile.absolute
        axis = self._head.axis(name, dict.fromkeys(self._profile.joints, 0.0) | known)
        if not is_absolute and (self._profile.fixed_base or abs(axis[2]) < UPRIGHT_AXIS):
            return True
        if name not in known:
            raise GoalError(
                "unsure",
                f"vision cannot tell an offset of {name} from a turned base, so its limits would be a guess; "
                "set fixed_base: true in the profile if the base never turns, or use set_offset",
            )
        if abs(seen - known[name]) > AGREEMENT:
            raise GoalError(
                "base_moved",
                f"the room is {np.degrees(abs(seen - known[name])):.1f}° from where the "
                f"{'absolute' if is_absolute else 'homed'} encoder of {name} puts it; put the base back or "
                "teach the room again, or call set_offset if the encoder is wrong",
            )
        return False

    def _check_possible(self, angles: dict[str, float]) -> None:
        for name, angle in angles.items():
            joint = self._head.joints[name]
            if not joint.lower - BEYOND_LIMIT <= angle <= joint.upper + BEYOND_LIMIT:
                raise GoalError("bad_request", f"{name} cannot be at {angle:.3f}, beyond its limits")

    def _set(self, name: str, offset: float) -> None:
        joint = self._head.joints[name]
        self.offsets[name] = offset
        self._raw_limits[name] = joint.lower - offset, joint.upper - offset

    def _describe(self, name: str) -> str:
        return f"{name}: offset {self.offsets[name]:+.4f} rad"
