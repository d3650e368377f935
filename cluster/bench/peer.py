"""An in-process framework as a subject: one process holds every conversation, and times its own turns."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psutil

from cluster.bench import turn
from cluster.bench.subject import Subject
from cluster.bench.work import Failed, Question, Timing, check

SCRIPTS = Path(__file__).with_name("peers")
ENVIRONMENT = {
    "AGNO_TELEMETRY": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "OPENAI_API_KEY": "unused",
}
"""With `PATH` and a private `HOME`, all that a peer gets: none of the user's keys, proxies or tracing."""
MAX_ANSWER_BYTES = 256 * 2**20


class Peer(Subject):
    """Its process starts with the first turn after a sleep, and speaks `peers/driver.py`'s protocol."""

    def __init__(self, python: Path, script: Path, model_url: str, folder: Path) -> None:
        super().__init__(store := folder / "store.db")
        self._command = (python, script, model_url, store)
        self._environ = ENVIRONMENT | {"PATH": os.defpath, "HOME": str(folder)}
        self._child: asyncio.subprocess.Process | None = None

    async def _ask(self, questions: Mapping[str, Sequence[Question]]) -> list[Timing]:
        pipe = asyncio.subprocess.PIPE
        self._child = child = self._child or await asyncio.create_subprocess_exec(
            *self._command, env=self._environ, stdin=pipe, stdout=pipe, limit=MAX_ANSWER_BYTES
        )
        assert child.stdin and child.stdout
        texts = {id: [question.text for question in asked] for id, asked in questions.items()}
        child.stdin.write(f"{json.dumps(texts)}\n".encode())
        if not (line := await child.stdout.readline()):
            raise Failed("its process ended; its error is above")
        answers, timings = json.loads(line), []
        for id, asked in questions.items():
            for question, (reply, *seconds) in zip(asked, answers[id], strict=True):
                check(question, reply)
                timings.append(Timing(*seconds))
        return timings

    async def sleep(self, id: str = "") -> None:
        if child := self._child:
            self._child = None
            with suppress(ProcessLookupError):
                child.kill()
            await child.communicate()

    async def settle(self) -> None:
        pass

    async def holder(self, id: str) -> psutil.Process:
        return self.processes()[0]

    def processes(self) -> list[psutil.Process]:
        return [psutil.Process(self._child.pid)] if self._child else []


def script_of(name: str) -> Path:
    return SCRIPTS / f"with_{name.replace('-', '_')}.py"


@asynccontextmanager
async def peer(python: Path, script: Path, model_url: str) -> AsyncIterator[Peer]:
    with turn.scratch() as folder:
        subject = Peer(python, script, model_url, Path(folder))
        try:
            yield subject
        finally:
            await subject.sleep()
