"""A conversation as the model reads it: a pure function of the events since its checkpoint."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from entities.base.attachments import Attachment
from entities.base.events import (
    Briefed,
    Compacted,
    Event,
    Inherited,
    Noticed,
    Received,
    Replied,
    ToolFinished,
    TurnEnded,
)
from entities.base.messages import AssistantMessage, Memo, Message, ToolMessage, UserMessage
from entities.base.output import mark_untrusted
from entities.services.progress import Progress

BYTES_PER_TOKEN = 4
IMAGE_TOKENS = 1500
KEPT_FILES = 30
NOTES = re.compile(r"\A<notes>\n.*?\n</notes>\n?", re.DOTALL)
_NOTES_TAG = re.compile(r"<(?=\s*/?\s*notes\s*>)", re.IGNORECASE)


def estimate_tokens(text: str) -> int:
    return len(text.encode(errors="replace")) // BYTES_PER_TOKEN + 4


@dataclass(frozen=True, slots=True)
class Passage:
    """Messages that stay or go together: a person's message, or a reply with the results of its calls."""

    seq: int
    turn: str
    messages: tuple[Message, ...]
    tokens: int
    can_lead: bool = True
    """Whether a summary may end just before it. A note is about what precedes it, and can't."""
    notes: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, event: Event, *messages: Message, can_lead: bool = True) -> "Passage":
        return cls(event.seq, event.turn, messages, sum(map(_tokens, messages)), can_lead)


class History:
    def __init__(self) -> None:
        self.seq = 0
        self.summary: UserMessage | None = None
        self.passages: list[Passage] = []
        self.tokens = 0
        """An estimate for all of `messages`."""
        self.notes: dict[str, str] = {}
        """The latest note of each title that is in `messages`."""
        self.files: dict[str, Attachment] = {}
        """The latest that people attached, by name."""
        self.memo: Memo = {}
        self.progress: Progress | None = None
        """Of the turn under way, if any."""
        self.counted_tokens = 0
        """What the provider counted for the last request and its reply, plus an estimate for what came since."""
        self.rewrites = 0
        self._by_operators: dict[str, bool] = {}
        """For each turn."""
        self._messages: list[Message] = []
        self._turn_starts: dict[str, int] = {}
        self._reply: Replied | None = None
        self._notices: list[Noticed] = []

    def messages(self) -> list[Message]:
        """Always valid for a provider: a reply joins the history only once all its calls have results."""
        return self._messages.copy()

    @property
    def has_others_words(self) -> bool:
        """Whether it may hold a message from anyone but an Operator or a member."""
        return self.summary is not None or not all(
            self._by_operators.get(each.turn, True) for each in self.passages
        )

    def take_texts(self, reread: "History") -> None:
        """Follow a change to the stored events. A turn under way keeps its `Progress`, to which it holds references."""
        progress, rewrites = self.progress, self.rewrites + 1
        vars(self).update(vars(reread), progress=progress, rewrites=rewrites)
        if progress and reread.progress:
            progress.received, progress.said = reread.progress.received, reread.progress.said
            for id, state in progress.calls.items():
                state.result = reread.progress.calls[id].result

    def checkpoint(self, keep_from: int) -> int:
        """Where loading must start after a compaction: turns are replayed whole, from their first event."""
        needed = {passage.turn for passage in self.passages if passage.seq >= keep_from}
        needed |= {self.progress.received.turn} if self.progress else set()
        return min([keep_from, *(seq for turn, seq in self._turn_starts.items() if turn in needed)])

    def apply(self, event: Event) -> None:
        self.seq = event.seq
        if isinstance(event, Received):
            self.progress = Progress(event)
            self._turn_starts[event.turn] = event.seq
            if event.role not in ("operator", "member") and event.owner != event.person:
                self._by_operators[event.turn] = False
        elif isinstance(event, Noticed):
            self._notices.append(event)
        elif self.progress and self.progress.received.turn == event.turn:
            self.progress.apply(event)
        elif not isinstance(event, Compacted | Inherited):
            return  # the end of a turn that never began

        match event:
            case Received():
                self._add(Passage.of(event, _from_person(event)))
                for file in event.files:
                    self.files.pop(file.name, None)
                    self.files = dict([*self.files.items(), (file.name, file)][-KEPT_FILES:])
            case Briefed():
                self._brief(event)
            case Replied():
                self._reply = event
                self.counted_tokens = event.usage.input_tokens
            case Compacted():
                start = self.checkpoint(event.keep_from)
                self._turn_starts = {turn: seq for turn, seq in self._turn_starts.items() if seq >= start}
                self.summary = UserMessage(event.summary) if event.summary else None
                self.files = self.files if event.summary else {}
                self._rewrite([passage for passage in self.passages if passage.seq >= event.keep_from])
                self.counted_tokens = 0
            case TurnEnded():
                self._close(event)
            case Inherited(role="assistant"):
                spoken = AssistantMessage(event.text, event.calls, event.opaque)
                self._add(Passage.of(event, spoken, *map(_from_tool, event.results)))
            case Inherited():
                told = UserMessage(event.text, event.images)
                self._add(Passage.of(event, told, can_lead=event.role == "user"))
        self._settle(event)

    def _add(self, passage: Passage) -> None:
        self.passages.append(passage)
        self._messages += passage.messages
        self.tokens += passage.tokens
        self.counted_tokens += passage.tokens
        self.notes |= passage.notes

    def _brief(self, event: Briefed) -> None:
        """Notes stand before the message that they came with. Later ones follow what the model has seen."""
        assert self.progress
        lines = (f"{title}: {text or '(no longer applies)'}" for title, text in event.notes.items())
        block = f"<notes>\n{_NOTES_TAG.sub('&lt;', chr(10).join(lines))}\n</notes>"
        last = self.passages[-1] if self.passages else None
        if last and last.seq == self.progress.received.seq and not last.notes and not self.progress.steps:
            (message,) = self.passages.pop().messages
            self._messages.pop()
            self.tokens -= last.tokens
            self.counted_tokens -= last.tokens
            passage = Passage.of(self.progress.received, replace(message, text=f"{block}\n{message.text}"))
        else:
            passage = Passage.of(event, UserMessage(block), can_lead=False)
        self._add(replace(passage, notes=event.notes))

    def _rewrite(self, passages: list[Passage]) -> None:
        head: list[Message] = [self.summary] if self.summary else []
        self.passages = passages
        self.notes = {title: text for passage in passages for title, text in passage.notes.items()}
        self._messages = head + [message for passage in passages for message in passage.messages]
        self.tokens = sum(map(_tokens, head)) + sum(passage.tokens for passage in passages)

    def _settle(self, latest: Event) -> None:
        if self._reply and self.progress:
            results = [state.result for state in self.progress.calls.values() if state.result]
            if len(results) < len(self.progress.calls):
                return
            reply, self._reply = self._reply, None
            if reply.text.strip() or reply.calls:
                spoken = AssistantMessage(reply.text, reply.calls, reply.opaque)
                self._add(Passage.of(reply, spoken, *map(_from_tool, results)))
        if self.progress is None:  # in mid-turn, a notice would pass for the message to answer
            for notice in self._notices:
                text = f"[This was sent to the conversation on your behalf]\n{notice.text}"
                self._note(latest, text + "".join(map(_from_file, notice.files)))
            self._notices.clear()

    def _close(self, end: TurnEnded) -> None:
        assert self.progress
        received, used = self.progress.received, self.progress.tools_used
        self.progress = self._reply = None
        if end.withheld:
            kept = received.seq if end.keeps_message else None
            self._rewrite([each for each in self.passages if each.turn != end.turn or each.seq == kept])
            ran = f" In it you called: {', '.join(dict.fromkeys(used))}." if used else ""
            self._note(end, f"[A turn failed here, and its content is left out.{ran}]")
            self.counted_tokens = 0
            return
        if end.status == "cancelled":
            self._note(end, "[The person stopped that turn. Do not go on with it unless asked.]")

    def _note(self, event: Event, text: str) -> None:
        self._add(Passage.of(event, UserMessage(text), can_lead=False))


def _from_person(event: Received) -> UserMessage:
    text = _NOTES_TAG.sub("&lt;", event.text + "".join(map(_from_file, event.files)))
    if event.stamp:
        return UserMessage(f"{text}\n\n{event.stamp}", event.images)
    return UserMessage(f"{event.name}: {text}" if event.name else text, event.images)


def _from_file(file: Attachment) -> str:
    if file.voice_seconds is not None:
        return f"\n[Voice note] {file.text}" if file.text else "\n[A voice note, which you can't hear]"
    label = f"\n[Attached: {file.name}, {file.media_type}, {file.size} bytes, id {file.id}]"
    if file.unread:
        return f"{label}\n[You can't see what is in it. {file.unread}]"
    return f"{label}\n{mark_untrusted(file.text)}" if file.text else label


def _from_tool(result: ToolFinished) -> ToolMessage:
    return ToolMessage(result.call_id, result.tool, result.text, result.images, result.is_error)


def _tokens(message: Message) -> int:
    if isinstance(message, AssistantMessage):
        return estimate_tokens(message.text + "".join(call.name + call.arguments for call in message.calls))
    return estimate_tokens(message.text) + IMAGE_TOKENS * len(message.images)
