"""The `teach` action: a sweep that fills the store."""

import numpy as np

from head_vision.behaviors.control import Control
from head_vision.runtime import operations
from head_vision.runtime.operations import AddViewRequest, TeachFeedback, TeachRequest, TeachResult
from head_vision.runtime.stage import Goal, GoalError
from persistent_bg.teaching.sweep import sweep_stops

LIMIT_MARGIN = 0.02  # radians that a sweep keeps from the joint limits


class Teaching:
    def __init__(self, control: Control) -> None:
        self.control, self.head = control, control.head

    async def teach(self, goal: Goal[TeachRequest, TeachFeedback]) -> TeachResult:
        lower, upper = self._sweep_range(goal.request)
        async with self.control.acting(goal):
            camera, _ = await self.control.camera()
            stops = sweep_stops(camera, lower.tolist(), upper.tolist())
            return TeachResult(views=await self._sweep(goal, stops))

    def _sweep_range(self, request: TeachRequest) -> tuple[np.ndarray, np.ndarray]:
        solved = self.head.profile.solved
        joints = [self.head.joints[name] for name in solved]
        lowest = np.clip([joint.lower + LIMIT_MARGIN for joint in joints], -np.pi, np.pi)
        highest = np.clip([joint.upper - LIMIT_MARGIN for joint in joints], -np.pi, np.pi)
        lower = request.lower if len(request.lower) else lowest
        upper = request.upper if len(request.upper) else highest
        if lower.shape != (2,) or upper.shape != (2,) or not np.all(lower <= upper):
            raise GoalError(
                "bad_request",
                f"lower and upper need one angle each for {' and '.join(solved)}, with lower ≤ upper",
            )
        if np.any(lower < lowest - LIMIT_MARGIN - 1e-9) or np.any(upper > highest + LIMIT_MARGIN + 1e-9):
            raise GoalError("unreachable", "the sweep goes beyond the joint limits")
        return lower, upper

    async def _sweep(self, goal: Goal[TeachRequest, TeachFeedback], stops: list[tuple[float, float]]) -> int:
        """Visits every stop until two visits agree. Returns how many views the store then has."""
        pending, solved = list(stops), list(self.head.profile.solved)
        views = stored = unlinked = 0
        while pending:
            stop = pending.pop(0)
            arrived = await self.control.move(dict(zip(solved, stop, strict=True)))
            replace = goal.request.replace and not stored
            try:
                added = await self.control.stage.ask(
                    operations.ADD_VIEW, AddViewRequest(arrived, self.control.lease, replace)
                )
            except GoalError as failure:
                # Nothing is stored until some stop has shown that this is the room in the store.
                if failure.error != "unlinked" or (unlinked := unlinked + 1) == len(stops):
                    raise
                pending.append(stop)
                continue
            pending += [] if added.confirmed else [stop]
            views, stored = added.views, stored + 1
            goal.publish_feedback(
                TeachFeedback(done=stored, total=max(2 * len(stops), stored + len(pending)))
            )
        return views
