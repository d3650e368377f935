"""Calls that outlast a turn, because their server has put a question to the person (elicitation).

Such a call returns with the question, and goes on here. The person answers in a later turn, whose model passes the
answer on and gets the call's result.
"""

import asyncio
import secrets
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from entities.base.tasks import Tasks
from entities.capabilities.mcp import forms
from entities.capabilities.mcp.results import Asked, Outcome
from entities.interface import ToolError

QUESTION_SECONDS = 600.0
KEPT_SECONDS = 3600.0
"""How long after a question's time a late answer still gets the call's result."""
MAX_QUESTIONS_PER_CALL = 20

CURRENT: ContextVar["Call | None"] = ContextVar("mcp_call", default=None)
"""The call on whose behalf the SDK is working, where it can tell."""

_CANCEL = {"action": "cancel"}
_ASKED = "The server asked a question, which was cancelled because "


@dataclass(frozen=True, slots=True)
class Asker:
    entity: str
    person: str
    owner: str
    conversation: str
    turn: str = field(compare=False)
    present: bool = field(compare=False)
    """Whether this turn answers a message of theirs."""


@dataclass(eq=False, slots=True, weakref_slot=True)
class Call:
    asker: Asker | None
    questions: list["Question"] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    news: asyncio.Event = field(default_factory=asyncio.Event)
    """Set by a new question, and by its end."""
    limit: tuple[asyncio.Timeout, float] | None = None
    """While its request is under way: its time limit, and that in seconds."""
    task: asyncio.Task[Outcome] = field(init=False)

    @property
    def open(self) -> list["Question"]:
        return [question for question in self.questions if not question.reply.done()]

    def restart_limit(self) -> None:
        """The time that a person takes does not count."""
        if self.limit and not self.limit[0].expired():
            timeout, seconds = self.limit
            timeout.reschedule(None if self.open else asyncio.get_running_loop().time() + seconds)


@dataclass(eq=False, slots=True)
class Question:
    id: str
    params: Mapping[str, Any]
    asker: Asker
    calls: Sequence[Call]
    """One person's. There are several if the server did not say which of them it is about."""
    at: float
    reply: asyncio.Future[Mapping[str, Any]] = field(default_factory=asyncio.Future)
    told: bool = False


class Questions:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._running = clock, Tasks()
        self._asked: dict[str, Question] = {}

    @property
    def calls_under_way(self) -> int:
        return len(self._running)

    async def close(self) -> None:
        await self._running.close()

    def expire(self) -> None:
        for question in list(self._asked.values()):
            age = self._clock() - question.at
            if age >= QUESTION_SECONDS and not question.reply.done():
                _note(question.calls, f"{_ASKED}no answer came in {QUESTION_SECONDS / 60:g} minutes.")
                question.reply.set_result(_CANCEL)
            if age >= QUESTION_SECONDS + KEPT_SECONDS:
                del self._asked[question.id]

    async def run(self, asker: Asker | None, work: Callable[[Call], Coroutine[Any, Any, Outcome]]) -> Outcome:
        """Returns with the call's result or with its questions. Cancelling this cancels the call."""
        call = Call(asker)
        call.task = self._running.start(work(call))
        call.task.add_done_callback(lambda task: _ended(call))
        return await _follow(call)

    async def ask(self, calls: Sequence[Call], params: Mapping[str, Any]) -> Mapping[str, Any]:
        """`calls` are all that this question may be about. Returns the reply for the server."""
        askers = [call.asker for call in calls]
        live = [call for call in calls if not call.task.done()]
        if reason := _reason_not_to_ask(askers, live, params):
            # Its words may be another person's business.
            is_theirs = len(set(askers)) == 1 and "url" not in params
            words = f" It was: {forms.in_words(params)}" if is_theirs else ""
            _note(live, f"{_ASKED}{reason}.{words}")
            return _CANCEL
        assert live[-1].asker
        question = Question(secrets.token_hex(4), params, live[-1].asker, live, self._clock())
        self._asked[question.id] = question
        for call in live:
            call.questions.append(question)
            call.restart_limit()
            call.news.set()
        try:
            return await question.reply
        finally:
            for call in live:
                call.restart_limit()

    async def answer(self, asker: Asker, id: str, action: str, values: Mapping[str, Any]) -> Outcome:
        self.expire()
        try:
            question = self._settle(asker, id, action, values)
        except ToolError as error:
            return Outcome(str(error), is_error=True)
        return _joined(await asyncio.gather(*map(_follow_or_fail, question.calls)))

    def _settle(self, asker: Asker, id: str, action: str, values: Mapping[str, Any]) -> Question:
        question = self._asked.get(id)
        if question is None:
            raise ToolError(
                "There is no such question: it was answered, is too old, or was lost in a restart. "
                "If its call has no result yet, the outcome is unknown."
            )
        if question.asker != asker:
            raise ToolError("Only the person who was asked can answer this, in the same conversation.")
        if not asker.present or asker.turn == question.asker.turn:
            raise ToolError("The person has not answered yet. Wait for their next message.")
        if question.reply.done():
            _note(question.calls, "This answer came too late, and the server did not get it.")
        else:
            content = forms.checked(question.params, values) if action == "accept" else None
            question.reply.set_result({"action": action, "content": content})
        del self._asked[id]
        for call in question.calls:
            call.asker = asker
        return question


def _reason_not_to_ask(
    askers: Sequence[Asker | None], live: Sequence[Call], params: Mapping[str, Any]
) -> str | None:
    if not live or len(set(askers)) > 1:
        return "other people's calls were under way, and it did not say whom it meant. Try again later"
    if (asker := live[-1].asker) is None or not asker.present:
        return "nobody is here to answer it"
    if any(len(call.questions) >= MAX_QUESTIONS_PER_CALL for call in live):
        return f"a call may ask {MAX_QUESTIONS_PER_CALL} at most"
    if "url" in params and asker.owner != asker.person:
        return "it is a link for one person, and this is a group. Ask in a direct message"
    if not params.get("url", "https://").lower().startswith(("https://", "http://")):
        return "its link is not a web address"
    return None


def _note(calls: Sequence[Call], text: str) -> None:
    for call in calls:
        if text not in call.notes and len(call.notes) < MAX_QUESTIONS_PER_CALL:
            call.notes.append(text)


def _ended(call: Call) -> None:
    with suppress(asyncio.CancelledError):
        call.task.exception()  # nobody may ever come for it
    for question in call.open:
        if all(each.task.done() for each in question.calls):
            question.reply.set_result(_CANCEL)
    call.news.set()


async def _follow(call: Call) -> Outcome:
    try:
        while not call.task.done() and not call.open:
            call.news.clear()
            await call.news.wait()
    except asyncio.CancelledError:
        call.task.cancel()
        raise
    notes = [f"[{note}]" for note in call.notes]
    call.notes.clear()
    if not call.task.done():
        return Outcome("\n".join(notes), questions=tuple(map(_tell, call.open)))
    try:
        outcome = call.task.result()
    except ToolError as error:
        raise ToolError("\n".join([str(error), *notes])) from None
    except asyncio.CancelledError:
        raise ToolError("The call was stopped. The outcome is unknown.") from None
    return replace(outcome, text="\n".join(filter(None, [*notes, outcome.text])))


async def _follow_or_fail(call: Call) -> Outcome:
    try:
        return await _follow(call)
    except ToolError as error:
        return Outcome(f"The call failed. {error}", is_error=True)


def _tell(question: Question) -> Asked:
    words = "" if question.told else forms.in_words(question.params)
    question.told = True
    return Asked(question.id, words, question.params)


def _joined(outcomes: Sequence[Outcome]) -> Outcome:
    return Outcome(
        "\n\n".join(filter(None, (outcome.text for outcome in outcomes))),
        tuple(attachment for outcome in outcomes for attachment in outcome.attachments),
        any(outcome.is_error for outcome in outcomes),
        tuple(question for outcome in outcomes for question in outcome.questions),
    )
