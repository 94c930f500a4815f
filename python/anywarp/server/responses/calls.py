"""The server's side of /v1/responses, which is where the store is."""

import functools

from .. import limits
from ..call import Call
from ..errors import ApiError
from ..exchange import Exchange
from ..service import Service
from ..writer import Plan, StreamedRefusal
from .request import ResponsesRequest
from .route import Lookup, Recalled, plan_response
from .store import Store, Stored
from .writer import ResponseWriter


def _recall(store: Store, lookup: Lookup) -> Recalled:
    previous = store.get(lookup.previous) if lookup.previous else None
    if lookup.previous and not previous:
        message = "The previous response is not stored: it may have given way to newer ones. Send the whole input."
        raise ApiError(400, message, "previous_response_id", "previous_response_not_found")
    outputs = {name: entry.history[-1] for name in lookup.referred if (entry := store.get(name))}
    return Recalled(previous.history if previous else (), outputs)


def _keep(store: Store, earlier: tuple[bytes, ...], name: str, turn: Stored) -> None:
    store.put(name, turn._replace(history=earlier + turn.history))


class ResponsesExchange(Exchange):
    def __init__(self, service: Service) -> None:
        super().__init__(service, ResponsesRequest, plan_response)

    async def _plan(self) -> tuple[Plan | StreamedRefusal, int]:
        store, recalled, carried = self._service.stores[self._record.caller], Recalled((), {}), 0
        plan, size = await self._run(ResponsesRequest, plan_response)
        if isinstance(plan, Lookup):
            recalled = _recall(store, plan)
            carried = sum(map(len, (*recalled.history, *recalled.outputs.values())))
            if len(self._body) + carried > limits.BODY_BYTES:
                message = f"With its earlier turns, the request is larger than the limit of {limits.BODY_BYTES} bytes."
                raise ApiError(413, f"{message} Start a new conversation.", code="request_too_large")
            self._service.buffered.hold(self, len(self._body) + carried)
            work = functools.partial(plan_response, recalled=recalled)
            plan, size = await self._run(ResponsesRequest, work, carried)
        assert not isinstance(plan, Lookup)
        if isinstance(plan, Plan) and isinstance(plan.writer, ResponseWriter):
            plan.writer.keep = functools.partial(_keep, store, recalled.history)
        return plan, size + carried  # the store may drop the history while this request holds it


class Retrieval(Call):
    def __init__(self, service: Service, name: str) -> None:
        super().__init__(service)
        self._name = name

    async def _respond(self) -> None:
        text = self._service.stores[self._record.caller].require(self._name).response
        self._service.buffered.hold(self, len(text))
        await self._send_json(text)
