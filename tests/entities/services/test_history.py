from dataclasses import replace

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from entities.base.events import (
    Compacted,
    Noticed,
    Received,
    Replied,
    ToolFinished,
    TurnEnded,
    decode,
    encode,
)
from entities.base.messages import ToolCall, ToolMessage, UserMessage
from entities.services.history import History
from entities.turn import compaction

texts = st.text(max_size=30)


class Conversation(RuleBasedStateMachine):
    """Any order of events that a turn can write."""

    def __init__(self):
        super().__init__()
        self.history, self.log, self.checkpoint, self.turn = History(), [], 0, ""

    def write(self, event, turn=None):
        event = replace(event, seq=len(self.log) + 1, turn=turn or self.turn)
        self.log.append(encode(event))
        self.history.apply(event)

    def between_steps(self):
        return self.history.progress and not self.history.progress.open_calls

    @precondition(lambda self: not self.history.progress)
    @rule(text=texts, context=st.none() | texts)
    def receive(self, text, context):
        self.turn = f"turn{len(self.log)}"
        self.write(Received(text=text, context=context, person="p"))

    @precondition(between_steps)
    @rule(text=texts, count=st.integers(0, 3))
    def reply(self, text, count):
        self.write(
            Replied(text=text, calls=tuple(ToolCall(f"c{index}", "t", "{}") for index in range(count)))
        )

    @precondition(lambda self: self.history.progress and self.history.progress.open_calls)
    @rule(data=st.data(), text=texts)
    def finish_a_call(self, data, text):
        state = data.draw(st.sampled_from(self.history.progress.open_calls))
        self.write(ToolFinished(call_id=state.call.id, tool="t", text=text))

    @precondition(between_steps)
    @rule(status=st.sampled_from(["done", "failed", "cancelled"]), withheld=st.booleans())
    def end(self, status, withheld):
        self.write(TurnEnded(status=status, withheld=withheld))

    @rule(text=texts)
    def notice(self, text):
        self.write(Noticed(text=text), "notice")

    @rule()
    def cancel_a_queued_message(self):
        self.write(TurnEnded(status="cancelled"), "queued")

    @precondition(between_steps)
    @rule(kept_tokens=st.integers(0, 60), notice_meanwhile=st.booleans())
    def compact(self, kept_tokens, notice_meanwhile):
        kept = self.history.passages[compaction.split(self.history, kept_tokens) :]
        keep_from = kept[0].seq if kept else self.history.seq + 1
        if notice_meanwhile:
            self.notice("meanwhile")
        self.checkpoint = self.history.checkpoint(keep_from)
        self.write(Compacted(summary=f"summary {len(self.log)}", keep_from=keep_from))

    @invariant()
    def each_call_is_followed_by_its_result(self):
        messages, owed = self.history.messages(), []
        assert not messages or isinstance(messages[0], UserMessage)
        for message in messages:
            if isinstance(message, ToolMessage):
                assert message.call_id == owed.pop(0)
            else:
                assert owed == []
                owed = [call.id for call in getattr(message, "calls", ())]
        assert owed == []

    @invariant()
    def a_notice_never_follows_the_message_being_answered(self):
        if progress := self.history.progress:
            later = [passage for passage in self.history.passages if passage.seq > progress.received.seq]
            assert all(passage.can_lead for passage in later)

    @invariant()
    def loading_from_the_checkpoint_gives_the_same(self):
        loaded = History()
        for body in self.log[max(self.checkpoint - 1, 0) :]:
            loaded.apply(decode(body))
        assert loaded.messages() == self.history.messages()
        assert loaded.progress == self.history.progress


TestConversation = Conversation.TestCase
