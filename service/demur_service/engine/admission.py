"""Which requests are let in, and for how long: the limits on their number and memory, and the deadline."""

import asyncio
from collections import Counter
from time import perf_counter

from demur_model.errors import InstanceError
from demur_service.logs import log_defect
from demur_service.refusals import Invalid, Overloaded, PastDeadline, Refusal, RunFailed
from demur_service.settings import Settings

SMALL_BYTES = 2**16
"""Up to this size, a request's memory isn't counted, and parsing anything at all is quick."""
SWEEP_SECONDS = 0.02


class Ticket:
    """One request, or a bundle with a place for each, from its first byte to its answer."""

    body_bytes = held_bytes = 0
    has_place = False
    refusal: Refusal | None = None

    def __init__(self, model: str = "", places: int = 1) -> None:
        self.model, self.places, self.started = model, places, perf_counter()
        self.task = asyncio.current_task()

    def abandon(self, refusal: Refusal) -> None:
        """Cancel whatever the request is waiting for. Its task is to answer with this refusal."""
        if self.task and self.refusal is None:
            self.refusal = refusal
            self.task.cancel()

    def as_refusal(self, error: BaseException, request_id: str = "-") -> Refusal:
        """Called in its task, with whatever ended its work."""
        if isinstance(error, Refusal):
            return error
        if isinstance(error, InstanceError):
            return Invalid(str(error))
        if isinstance(error, asyncio.CancelledError):
            if self.task is None or self.refusal is None:
                raise error
            self.task.uncancel()
            return self.refusal
        log_defect(error, request_id)
        return RunFailed("the service failed on this request")

    def look_after(self, now: float) -> None:
        """Called now and then while the request takes a while."""


class Admission:
    """Each model has its own places, so that an overload of one refuses no request to another."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.in_progress: Counter[str] = Counter()
        self._held_bytes: Counter[str] = Counter()
        self.unread_bytes = 0
        """Of answers that have been sent, and that their callers haven't taken yet."""
        self._strained_until = 0.0
        self._open: set[Ticket] = set()
        self._sweeping: asyncio.AbstractEventLoop | None = None

    def enter(self, ticket: Ticket) -> None:
        self._open.add(ticket)
        if self._sweeping is None or self._sweeping.is_closed():
            self._sweep()

    def room(self, model: str) -> int:
        return self._settings.max_queue - self.in_progress[model]

    def take_place(self, ticket: Ticket, backlog_seconds: float) -> None:
        if self.room(ticket.model) < ticket.places:
            raise self.shed_for_room()
        if backlog_seconds > self._settings.deadline_seconds / 2:
            raise self._shed("the queue is too long to meet the deadline; try again shortly")
        self.in_progress[ticket.model] += ticket.places
        ticket.has_place = True

    def hold(self, ticket: Ticket, size: int) -> None:
        """Count a large request against the memory for all of them. A model's only one is always let in."""
        if size > SMALL_BYTES and size > ticket.held_bytes:
            total = self._held_bytes.total() + self.unread_bytes - ticket.held_bytes + size
            has_company = self._held_bytes[ticket.model] > ticket.held_bytes or self.is_full_of_unread
            if has_company and total > self._settings.max_queue_bytes:
                raise self._shed("too many large requests are in progress; try again shortly")
            self.set_held(ticket, size)

    def set_held(self, ticket: Ticket, size: int) -> None:
        self._held_bytes[ticket.model] += size - ticket.held_bytes
        ticket.held_bytes = size

    def leave(self, ticket: Ticket) -> None:
        self._open.remove(ticket)
        self.in_progress[ticket.model] -= ticket.places * ticket.has_place
        if ticket.held_bytes:
            self.set_held(ticket, 0)

    def current_ticket(self) -> Ticket:
        """For a hook, which runs in its request's task."""
        task = asyncio.current_task()
        return next(ticket for ticket in self._open if ticket.task is task)

    @property
    def is_strained(self) -> bool:
        """Whether any request was shed in the last second."""
        return perf_counter() < self._strained_until

    @property
    def is_full_of_unread(self) -> bool:
        return self.unread_bytes > self._settings.max_queue_bytes / 2

    def shed_for_room(self) -> Overloaded:
        return self._shed("the queue is full; try again shortly")

    def _shed(self, cause: str) -> Overloaded:
        self._strained_until = perf_counter() + 1
        return Overloaded(cause)

    def _sweep(self) -> None:
        """A timer for each request would slow them all."""
        now, deadline = perf_counter(), self._settings.deadline_seconds
        for ticket in self._open:
            if now - ticket.started > deadline:
                ticket.abandon(PastDeadline(f"no answer within the deadline of {deadline:g} s"))
            elif now - ticket.started > SWEEP_SECONDS:
                ticket.look_after(now)
        self._sweeping = asyncio.get_running_loop() if self._open else None
        if self._sweeping:
            self._sweeping.call_later(SWEEP_SECONDS, self._sweep)
