"""Any stage as a node: it subscribes, calls the stage and publishes, as the wiring table says."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from rclpy.action import ActionClient, ActionServer, CancelResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.event_handler import PublisherEventCallbacks, SubscriptionEventCallbacks
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.task import Future

from head_vision.nodes import parameters
from head_vision.nodes.diagnostics import Diagnostics
from head_vision.nodes.input_wait import wait_for_input
from head_vision.nodes.qos import Overrides, matching_qos, qos_for
from head_vision.nodes.rclpy_messages import fill, interface, to_rclpy
from head_vision.runtime.host import Host
from head_vision.runtime.messages import Message, adopt
from head_vision.runtime.operations import F, Operation, Q, R
from head_vision.runtime.stage import Call, Goal, StageSettings
from head_vision.runtime.topics import CLOCK, M, Topic
from head_vision.runtime.watchdog_clock import WatchdogClock
from head_vision.runtime.wiring import Wiring

ANSWERING = 0.5  # seconds for which the executor goes on after a request, so that its answer goes out
LOOK_PERIOD = 0.5  # seconds between looks at who publishes the inputs, and how


class StageNode(Node):
    """Also the stage's `Port`."""

    every_frame = False

    def __init__(
        self,
        name: str,
        wiring: Wiring,
        given: dict[str, Any] | None = None,
        arguments: Sequence[str] = (),
        **options: Any,
    ) -> None:
        """`arguments` are those with which ROS was started."""
        super().__init__(name, automatically_declare_parameters_from_overrides=True, **options)
        self._watchdog_clock, self._makes_time = WatchdogClock(), CLOCK in wiring.publishers
        kind = wiring.load().settings_type
        parameters.drop_foreign(self, kind, arguments)
        self.host = Host(wiring, parameters.declare(self, kind, given or {}, self._reconfigure), self)
        endpoints = [f"{self.resolve(topic)}.publisher" for topic in self.host.publishers]
        endpoints += [f"{self._source_name(topic)}.subscription" for topic in self.host.subscriptions]
        self._qos = Overrides(self, endpoints)
        self.host.stage.warm()
        self._spinner = SingleThreadedExecutor(context=self.context)
        self._spinner.add_node(self)
        self._looked = -LOOK_PERIOD
        self.inputs: dict[Topic, Any] = {}
        self._outputs = {
            topic: self.create_publisher(
                interface(topic.kind.ros_type),
                topic.name,
                self._qos.apply(f"{self.resolve(topic)}.publisher", qos_for(topic)),
                event_callbacks=PublisherEventCallbacks(use_default_callbacks=False),
            )
            for topic in self.host.publishers
        }
        self._group, self._goals = ReentrantCallbackGroup(), dict[bytes, Goal]()
        self._offered = [self._offer(operation) for operation in wiring.serves]
        self._callees = {
            operation: ActionClient(self, interface(operation.ros_type), operation.name)
            if operation.is_action
            else self.create_client(interface(operation.ros_type), operation.name)
            for operation in wiring.calls
        }
        self._has_actions = bool(wiring.calls) or any(each.is_action for each in wiring.serves)
        self._answering_until = 0.0
        self._diagnostics = Diagnostics(self, self.host, self.inputs)

    def run(self, until: Callable[[], object]) -> None:
        """Takes all waiting messages before each piece of work, so that the stage sees the newest frame."""
        busy = False
        while not until():
            self._follow_inputs()
            self._wait(0 if busy else self.host.idle_wait)
            self._drain()
            busy = self.host.step()
            self._diagnostics.update()

    def close(self) -> None:
        self.host.close()
        deadline = time.monotonic() + 0.15  # lets a last command and the results of ended goals go out
        while time.monotonic() < deadline:
            self._spinner.spin_once(timeout_sec=0.01)
        self._spinner.shutdown()
        self.destroy_node()

    def publish(self, topic: Topic[M], message: M) -> None:
        self._outputs[topic].publish(to_rclpy(message))

    def resolve(self, topic: Topic) -> str:
        return self.resolve_topic_name(topic.name)

    def has_subscribers(self, topic: Topic) -> bool:
        return self._outputs[topic].get_subscription_count() > 0

    def has_server(self, operation: Operation) -> bool:
        client = self._callees[operation]
        return client.server_is_ready() if operation.is_action else client.service_is_ready()

    def call(self, operation: Operation[Q, R, F], request: Q) -> Call[R, F]:
        client, kind, call = self._callees[operation], interface(operation.ros_type), Call[R, F]()
        if not operation.is_action:
            answer = client.call_async(fill(kind.Request(), request))
            answer.add_done_callback(lambda done: call.set_result(adopt(operation.result, done.result())))
            call.cancel = partial(client.remove_pending_request, answer)
            return call

        def await_result(accepted: Future) -> None:
            ended = accepted.result().get_result_async()
            ended.add_done_callback(
                lambda done: call.set_result(adopt(operation.result, done.result().result))
            )

        sent = client.send_goal_async(
            fill(kind.Goal(), request),
            lambda update: call.set_feedback(adopt(operation.feedback, update.feedback)),
        )
        sent.add_done_callback(await_result)
        call.cancel = lambda: sent.add_done_callback(lambda done: done.result().cancel_goal_async())
        return call

    def log(self, level: int, text: str) -> None:
        # rclpy ties a severity to the line that logs it.
        if level == 0:
            self.get_logger().info(text)
        elif level == 1:
            self.get_logger().warning(text)
        else:
            self.get_logger().error(text)

    def now(self) -> float:
        clock = self.get_clock()
        is_simulated = clock.ros_time_is_active and not self._makes_time
        return self._watchdog_clock.read(time.monotonic(), clock.now().nanoseconds if is_simulated else 0)

    def stamp(self) -> int:
        return self.get_clock().now().nanoseconds

    def _reconfigure(self, settings: StageSettings) -> None:
        self.host.reconfigure(settings)

    def _wait(self, seconds: float) -> None:
        """The executor runs only while it may have work, and is otherwise left out for speed."""
        stage = self.host.stage
        if self._has_actions or time.monotonic() < self._answering_until:
            self._spinner.spin_once(timeout_sec=seconds)
            return
        waking = [subscription for topic, subscription in self.inputs.items() if stage.wakes_for(topic)]
        if wait_for_input(self, self.inputs.values(), waking, seconds):
            self._spinner.spin_once(timeout_sec=0)

    def _drain(self) -> None:
        """The executor would take one message for each turn, at ten times the cost."""
        for topic, subscription in self.inputs.items():
            with subscription.handle:
                for _ in range(subscription.qos_profile.depth):
                    if not (taken := subscription.handle.take_message(subscription.msg_type, False)):
                        break
                    self._deliver(topic, taken[0])

    def _follow_inputs(self) -> None:
        """Subscribes to what the stage wants now."""
        wanted = set(filter(self.host.stage.listens_to, self.host.subscriptions))
        if wanted == self.inputs.keys() and time.monotonic() - self._looked < LOOK_PERIOD:
            return
        self._looked = time.monotonic()
        for topic in self.inputs.keys() - wanted:
            self.destroy_subscription(self.inputs.pop(topic))
        for topic in wanted:
            (suffix, kind), name = self.host.stage.source(topic), self._source_name(topic)
            current = self.inputs.get(topic)
            qos = self._qos.apply(f"{name}.subscription", matching_qos(self, name, topic))
            if current and (current.qos_profile == qos or not self.count_publishers(name)):
                continue
            if current:
                self.destroy_subscription(current)
            quiet = SubscriptionEventCallbacks(use_default_callbacks=False)
            self.inputs[topic] = self.create_subscription(
                interface(kind.ros_type),
                name if suffix else topic.name,
                partial(self._deliver, topic),
                qos,
                event_callbacks=quiet,
            )

    def _source_name(self, topic: Topic) -> str:
        return self.resolve(topic) + self.host.stage.source(topic)[0]

    def _deliver(self, topic: Topic, message: object) -> None:
        self.host.deliver(topic, adopt(self.host.stage.source(topic)[1], message))

    def _offer(self, operation: Operation) -> Any:
        name, kind = operation.name, interface(operation.ros_type)

        async def serve(request: object, response: object) -> object:
            done = Future(executor=self._spinner)
            self.host.begin(operation, Goal(adopt(operation.request, request), partial(self._finish, done)))
            return fill(response, await done)

        async def execute(handle: Any) -> object:
            done, key = Future(executor=self._spinner), bytes(handle.goal_id.uuid)
            goal = self._goals[key] = Goal(
                adopt(operation.request, handle.request),
                partial(self._finish, done),
                lambda feedback: handle.publish_feedback(fill(kind.Feedback(), feedback)),
            )
            if handle.is_cancel_requested:
                goal.cancel()
            self.host.begin(operation, goal)
            result = await done
            del self._goals[key]
            if not result.error:
                handle.succeed()
            elif handle.is_cancel_requested:
                handle.canceled()
            else:
                handle.abort()
            # A standard action's result may have no fields, and then only its status tells.
            return fill(kind.Result(), result) if hasattr(kind.Result, "error") else kind.Result()

        def cancel(handle: Any) -> CancelResponse:
            if goal := self._goals.get(bytes(handle.goal_id.uuid)):
                goal.cancel()
            return CancelResponse.ACCEPT

        if not operation.is_action:
            return self.create_service(kind, name, serve, callback_group=self._group)
        return ActionServer(
            self, kind, name, execute, cancel_callback=cancel, callback_group=self._group, result_timeout=10
        )

    def _finish(self, done: Future, result: Message) -> None:
        self._answering_until = time.monotonic() + ANSWERING
        done.set_result(result)
        self._spinner.wake()
