"""The only stage that joins perception and motion. `head_vision.behaviors` holds the longer behaviours."""

from head_vision.behaviors.control import Control
from head_vision.behaviors.exploration import Exploration
from head_vision.behaviors.inspection import Inspection
from head_vision.behaviors.settings import BehaviorSettings
from head_vision.behaviors.teaching import Teaching
from head_vision.behaviors.watching import Watching
from head_vision.runtime import convert, operations, topics
from head_vision.runtime import messages as msg
from head_vision.runtime.operations import Empty, HomeResult, LocalizeRequest, Result, SetOffsetRequest
from head_vision.runtime.stage import Goal, Port, Stage


class Behavior(Stage[BehaviorSettings]):
    settings_type = BehaviorSettings

    def __init__(self, settings: BehaviorSettings, port: Port) -> None:
        super().__init__(settings, port)
        self._control = Control(self)
        inspection = Inspection(self._control)
        self.subscribe(topics.CLICKED_POINT, self._start_click)
        self.serve(operations.HOME, self.home)
        self.serve(operations.TEACH, Teaching(self._control).teach)
        self.serve(operations.SEGMENT_OBJECT, inspection.segment_object)
        self.serve(operations.EXPLORE, Exploration(inspection).explore)
        self.serve(operations.WATCH, Watching(inspection).watch)

    def _start_click(self, point: msg.PointStamped) -> None:
        self.start(self.click, point)

    async def click(self, goal: Goal[msg.PointStamped, Empty]) -> Result:
        async with self._control.acting(goal):
            await self._control.fixate(goal.request)
            return Result()

    async def home(self, goal: Goal[Empty, Empty]) -> HomeResult:
        control = self._control
        async with control.acting(goal):
            pose = (await self.ask(operations.LOCALIZE, LocalizeRequest(homing=True))).pose
            exposure = convert.time(control.exposure(pose, control.head.profile.wide))
            request = SetOffsetRequest(
                exposure, pose.name, pose.position, from_vision=True, lease=control.lease
            )
            return HomeResult(pose=pose, message=(await self.ask(operations.SET_OFFSET, request)).message)
