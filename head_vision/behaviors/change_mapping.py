"""Brings what `watch` has noticed into the object map."""

from dataclasses import replace

import numpy as np

from head_vision.behaviors.inspection import NOTHING_SEEN, DepthView, Inspection
from head_vision.behaviors.room_view import RoomView
from head_vision.motion.attention import WORKSPACE, in_base, placing
from head_vision.runtime import convert
from head_vision.runtime import messages as msg
from head_vision.runtime.stage import GoalError


class ChangeMapping:
    """For one goal, on a head with stereo or depth."""

    def __init__(self, inspection: Inspection) -> None:
        self.inspection, self.control = inspection, inspection.control
        self.map = msg.MappedObjects()
        self._reported = set[tuple[int, int]]()  # by `placing`

    async def add(self, view: RoomView, changes: list[msg.RoomChange]) -> list[msg.RoomChange]:
        """Shows the map the view at which the head rests, so that it notices what is gone, and then fixates
        what appeared. Returns the changes with their objects, but none whose objects were all reported."""
        depth = await self.inspection.depth()
        if np.isfinite(depth.disparity).any():
            self.map = await self.inspection.update_map()
        news = []
        for change in changes:
            if change.region.kind != "appeared":
                news.append(change)
            elif not (objects := self._objects_of(view, change.region)) or self._unreported(objects):
                news.append(await self._segment(view, depth, change))
        return news

    async def _segment(self, view: RoomView, depth: DepthView, change: msg.RoomChange) -> msg.RoomChange:
        # Things that touch are one region, and the map has told them apart. It may also have missed them.
        listed = self._unreported(self._objects_of(view, change.region))
        targets = [in_base(self.map, each.gaze_point) for each in listed]
        if not targets:
            if (point := depth.point_along(view.ray_into(change.region))) is None:
                return replace(change, reason="there is no depth there")
            if np.linalg.norm(point) > WORKSPACE:
                return replace(change, reason=f"it is more than {WORKSPACE:g} m away")
            targets = [point]
        reason = "the object map does not take it for an object"
        for target in targets:
            try:
                with self.control.listening(*self.inspection.topics):
                    await self.inspection.inspect(self.control.target(target))
            except GoalError as failure:
                if failure.error not in NOTHING_SEEN:
                    raise
                reason = str(failure)
            else:
                self.map = await self.inspection.update_map()
        objects = self._objects_of(view, change.region)
        self._reported = {*self._reported, *map(placing, objects)} & set(map(placing, self.map.objects))
        ids = np.array([each.id for each in objects], np.uint32)
        return replace(change, objects=ids, reason="" if objects else reason)

    def _unreported(self, objects: list[msg.MappedObject]) -> list[msg.MappedObject]:
        return [each for each in objects if placing(each) not in self._reported]

    def _objects_of(self, view: RoomView, region: msg.ForegroundRegion) -> list[msg.MappedObject]:
        """Those in the workspace. Not those that the region hides, which the map has not seen since."""
        return [
            each
            for each in self.map.objects
            if view.covers(region, centroid := in_base(self.map, each.centroid))
            and np.linalg.norm(centroid) <= WORKSPACE
            and convert.nanoseconds(each.last_seen) >= convert.stamp_of(view.found)
        ]
