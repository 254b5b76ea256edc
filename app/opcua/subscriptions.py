"""One client's subscriptions: asyncua's publish cycle around our own monitored items."""

import asyncio
import itertools
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from asyncua import ua
from asyncua.server.address_space import AddressSpace
from asyncua.server.internal_subscription import InternalSubscription
from asyncua.server.monitored_item_service import MonitoredItemService, ReadDenial
from asyncua.server.subscription_service import SubscriptionService
from asyncua.ua.ua_binary import Primitives
from asyncua.ua.uaerrors import UaStatusCodeError

from app.opcua.feed import Feed
from app.opcua.items import Item, Outbox, Sample

FASTEST_INTERVAL_MS = 50.0
SHORTEST_LIFE_MS = 30_000.0
LONGEST_SILENCE_MS = 3_600_000.0
MOST_PER_PUBLISH = 10_000
MOST_UNACKNOWLEDGED = 20

_Codes = ua.StatusCodes
_DATA_CHANGE = ua.NodeId(ua.Int32(ua.ObjectIds.DataChangeNotification_Encoding_DefaultBinary))
# From a random start, so that an id from before a restart names no new subscription.
_subscription_ids = itertools.count(1 + secrets.randbelow(2**30))


def status(code: int) -> ua.StatusCode:
    return ua.StatusCode(ua.UInt32(code))


class _Items(MonitoredItemService):
    def __init__(self, subscription: "_Subscription", space: AddressSpace, feed: Feed) -> None:
        super().__init__(subscription, space)
        self._outbox = subscription.outbox
        self._feed = feed
        self._items: dict[int, Item] = {}
        self._ids = itertools.count(1)

    async def create_monitored_items(
        self, params: ua.CreateMonitoredItemsParameters, read_denial: ReadDenial | None = None
    ) -> list[ua.MonitoredItemCreateResult]:
        return [self._create(request) for request in params.ItemsToCreate]

    def modify_monitored_items(
        self, params: ua.ModifyMonitoredItemsParameters
    ) -> list[ua.MonitoredItemModifyResult]:
        return [self._modify(request) for request in params.ItemsToModify]

    async def set_monitoring_mode(
        self, mode: ua.MonitoringMode, ids: list[int]
    ) -> list[ua.StatusCode]:
        return self._for_each(ids, lambda item: self._set_mode(item, mode))

    def delete_monitored_items(self, ids: list[int]) -> list[ua.StatusCode]:
        return self._for_each(ids, self._delete)

    def delete_all_monitored_items(self) -> None:
        for item in list(self._items.values()):
            self._delete(item)

    def _for_each(self, ids: list[int], act: Callable[[Item], None]) -> list[ua.StatusCode]:
        results = []
        for item_id in ids:
            if item := self._items.get(item_id):
                act(item)
            results.append(status(_Codes.Good if item else _Codes.BadMonitoredItemIdInvalid))
        return results

    def _create(self, request: ua.MonitoredItemCreateRequest) -> ua.MonitoredItemCreateResult:
        try:
            source = self._feed.source_of(request.ItemToMonitor)
            item = Item(next(self._ids), source, self._outbox)
            item.configure(request.RequestedParameters)
            self._feed.add(item)
        except UaStatusCodeError as refusal:
            return ua.MonitoredItemCreateResult(StatusCode=status(refusal.code))
        self._items[item.id] = item
        self._set_mode(item, request.MonitoringMode)
        return ua.MonitoredItemCreateResult(
            MonitoredItemId=ua.IntegerId(item.id), **self._revised(item, request)
        )

    def _modify(self, request: ua.MonitoredItemModifyRequest) -> ua.MonitoredItemModifyResult:
        item = self._items.get(request.MonitoredItemId)
        if item is None:
            return ua.MonitoredItemModifyResult(StatusCode=status(_Codes.BadMonitoredItemIdInvalid))
        try:
            item.configure(request.RequestedParameters)
        except UaStatusCodeError as refusal:
            return ua.MonitoredItemModifyResult(StatusCode=status(refusal.code))
        return ua.MonitoredItemModifyResult(**self._revised(item, request))

    def _revised(self, item: Item, request: Any) -> dict[str, Any]:
        """Every change is seen as it happens, which honours any sampling interval."""
        interval = request.RequestedParameters.SamplingInterval
        if not interval >= 0:
            interval = self.isub.data.RevisedPublishingInterval
        return {"RevisedSamplingInterval": interval, "RevisedQueueSize": item.queue_size}

    def _set_mode(self, item: Item, mode: ua.MonitoringMode) -> None:
        item.is_reporting = mode == ua.MonitoringMode.Reporting
        if item.is_reporting:
            item.offer(Sample.of(item.source.read()))
        else:
            item.last = None
            item.outbox.pop(item.id, None)

    def _delete(self, item: Item) -> None:
        self._feed.remove(item)
        item.outbox.pop(item.id, None)
        del self._items[item.id]


class _Subscription(InternalSubscription):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._triggered_datachanges = self.outbox = Outbox()

    async def _subscription_loop(self) -> None:
        try:
            await self._publish_in_turn()
        except Exception:
            self.logger.exception("%s no longer publishes", self)
            raise

    async def _publish_in_turn(self) -> None:
        """Changes go out at most once an interval. After a quiet one, they go out at once."""
        loop, filled = asyncio.get_running_loop(), self.outbox.filled
        due = loop.time()
        while not self._closing:
            was_quiet = not self.outbox
            filled.clear()
            await self.publish_results()
            due = max(due + self.data.RevisedPublishingInterval / 1000, loop.time())
            if was_quiet:
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(due):
                        await filled.wait()
                    due = loop.time()
            else:
                await asyncio.sleep(due - loop.time())

    def _pop_triggered_datachanges(self, result: ua.PublishResult, limit: int | None = None) -> int:
        outbox = self.outbox
        changes: list[bytes] = []
        for item_id in list(itertools.islice(outbox, limit)):
            waiting = outbox.pop(item_id)
            room = (limit or MOST_PER_PUBLISH) - len(changes)
            changes += waiting[:room]
            if len(waiting) > room:
                outbox[item_id] = waiting[room:]
                break
        if changes:
            count, no_diagnostics = Primitives.Int32.pack(len(changes)), Primitives.Int32.pack(0)
            body: Any = b"".join([count, *changes, no_diagnostics])
            notification = ua.ExtensionObject(TypeId=_DATA_CHANGE, Body=body)
            result.NotificationMessage.NotificationData.append(notification)
        return len(changes)


class Subscriptions(SubscriptionService):
    """Each session has its own, so no client can reach another's subscriptions."""

    def __init__(self, space: AddressSpace, feed: Feed, most: int) -> None:
        super().__init__(space)
        self._feed = feed
        self._most = most

    async def create_subscription(
        self,
        params: ua.CreateSubscriptionParameters,
        callback: Callable[..., Any],
        session_id: ua.NodeId,
        request_callback: Callable[..., Any] | None = None,
    ) -> ua.CreateSubscriptionResult:
        if len(self.subscriptions) >= self._most:
            raise UaStatusCodeError(_Codes.BadTooManySubscriptions)
        terms = ua.CreateSubscriptionResult()
        subscription = _Subscription(
            terms,
            self.aspace,
            callback,
            session_id,
            request_callback=request_callback,
            delete_callback=lambda: self.subscriptions.pop(terms.SubscriptionId, None),
            no_acks_limit=MOST_UNACKNOWLEDGED,
            publishing_enabled=params.PublishingEnabled,
        )
        subscription.monitored_item_srv = _Items(subscription, self.aspace, self._feed)
        # Set last: asyncua makes a logger for each id that it sees, and loggers are never freed.
        terms.SubscriptionId = ua.IntegerId(next(_subscription_ids))
        _agree_terms(subscription, params)
        self.subscriptions[terms.SubscriptionId] = subscription
        await subscription.start()
        return terms

    def modify_subscription(
        self, params: ua.ModifySubscriptionParameters
    ) -> ua.ModifySubscriptionResult:
        subscription = self.subscriptions.get(params.SubscriptionId)
        if subscription is None:
            raise UaStatusCodeError(_Codes.BadSubscriptionIdInvalid)
        _agree_terms(subscription, params)
        terms = subscription.data
        return ua.ModifySubscriptionResult(
            terms.RevisedPublishingInterval,
            terms.RevisedLifetimeCount,
            terms.RevisedMaxKeepAliveCount,
        )


def _agree_terms(
    subscription: InternalSubscription,
    wanted: ua.CreateSubscriptionParameters | ua.ModifySubscriptionParameters,
) -> None:
    """The bounds of OPC UA part 4, 5.13.2, and ours."""
    interval = min(max(FASTEST_INTERVAL_MS, wanted.RequestedPublishingInterval), LONGEST_SILENCE_MS)
    longest = int(LONGEST_SILENCE_MS / interval)
    keep_alive = min(wanted.RequestedMaxKeepAliveCount or 10, longest)
    terms: Any = subscription.data
    terms.RevisedPublishingInterval = interval
    terms.RevisedMaxKeepAliveCount = keep_alive
    shortest = max(3 * keep_alive, int(SHORTEST_LIFE_MS / interval))
    terms.RevisedLifetimeCount = max(shortest, min(wanted.RequestedLifetimeCount, longest))
    subscription.max_notifications_per_publish = min(
        wanted.MaxNotificationsPerPublish or MOST_PER_PUBLISH, MOST_PER_PUBLISH
    )
