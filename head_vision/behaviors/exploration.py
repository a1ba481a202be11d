"""The `explore` action: a close look at each object of the map that needs one."""

import numpy as np

from head_vision.behaviors.inspection import NOTHING_SEEN, Inspection
from head_vision.motion.attention import Attention
from head_vision.runtime import map_messages
from head_vision.runtime.operations import ExploreFeedback, ExploreRequest, ExploreResult
from head_vision.runtime.stage import Goal, GoalError

MOST_LOOKS = 100  # of one run


class Exploration:
    def __init__(self, inspection: Inspection) -> None:
        self.inspection, self.control, self.head = inspection, inspection.control, inspection.head
        self._attention = Attention()

    async def explore(self, goal: Goal[ExploreRequest, ExploreFeedback]) -> ExploreResult:
        inspection, control, profile = self.inspection, self.control, self.head.profile
        inspection.require_depth(profile.narrow, profile.wide)
        async with control.acting(goal, *inspection.topics):
            mapped, looked_at = await inspection.update_map(), list[int]()
            start, limit = await control.joints(), goal.request.limit or MOST_LOOKS
            while len({*looked_at}) < limit and len(looked_at) < MOST_LOOKS:
                if not (look := self._attention.choose(mapped)):
                    if looked_at:  # so that the next run starts with the same view
                        await control.move(self._within_limits(start))
                        mapped = await inspection.update_map()
                    break
                try:
                    await inspection.inspect(control.target(look.point))
                except GoalError as failure:
                    if failure.error not in NOTHING_SEEN:
                        raise
                self._attention.count(look)
                looked_at.append(look.id)
                mapped = await inspection.update_map()
                goal.publish_feedback(ExploreFeedback(len({*looked_at})))
            listed = sorted(mapped.objects, key=lambda each: each.id not in looked_at)
            objects = [
                map_messages.hypothesis_in_base(each, mapped, profile.base)
                for each in listed[: goal.request.limit or None]
            ]
            return ExploreResult(objects=objects, map=mapped, looked_at=np.array(looked_at, np.uint32))

    def _within_limits(self, measured: dict[str, float]) -> dict[str, float]:
        """A joint that rested at its limit may have been measured a little beyond it."""
        joints = self.head.joints
        return {
            name: min(max(angle, joints[name].lower), joints[name].upper) for name, angle in measured.items()
        }
