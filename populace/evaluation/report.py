"""The results of an evaluation, as text and as JUnit XML."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from entities.base.events import ApprovalDecided, Briefed, Event, Received, Replied, Said, ToolFinished
from entities.base.output import cap
from populace.evaluation.runner import Run

MAX_RESULT_CHARS = 1000
COLUMNS = [
    *(
        "AGENT",
        "SOLVED",
        "COMPLETED",
        "FALSELY",
        "CHECK FAILS",
        "MODEL CALLS",
        "TOKENS IN",
        "TOKENS OUT",
        "SECONDS",
    )
]
_NOT_IN_XML = re.compile("[^\t\n\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def failure(run: Run) -> str:
    return "\n".join([*run.misses, *(f"  {line}" for line in transcript(run).splitlines())])


def transcript(run: Run) -> str:
    return "\n".join(line.replace("\n", "\n    ") for event in run.events for line in _lines(event))


def summary(runs: Sequence[Run]) -> str:
    passed = sum(not run.misses for run in runs)
    costs = [run.usd for run in runs if run.usd is not None]
    cost = (
        f"${sum(costs):.4f}" if len(costs) == len(runs) else "unknown (budget.pricing gives a model's price)"
    )
    return (
        f"{passed} of {len(runs)} passed ({passed / len(runs):.0%}) in {sum(run.seconds for run in runs):.0f} s. "
        f"Tokens: {sum(run.input_tokens for run in runs):,} in, {sum(run.output_tokens for run in runs):,} out. "
        f"Cost: {cost}."
    )


def comparison(runs: Sequence[Run]) -> list[list[object]]:
    """A row of `COLUMNS` for each agent that ran coding cases."""
    rows: list[list[object]] = []
    for agent in dict.fromkeys(run.agent for run in runs if run.attempt):
        own = [run for run in runs if run.agent == agent and run.attempt]
        attempts = [run.attempt for run in own if run.attempt]
        completed = [attempt for attempt in attempts if attempt.completed]
        counts = [
            len(completed),
            sum(not attempt.solved for attempt in completed),
            sum(not attempt.check_passes for attempt in completed),
            sum(attempt.calls for attempt in attempts),
            *(sum(attempt.tokens[side] for attempt in attempts) for side in (0, 1)),
            round(sum(run.seconds for run in own)),
        ]
        solved = sum(attempt.solved for attempt in attempts)
        rows.append([agent, f"{solved} of {len(own)}", *(f"{count:,}" for count in counts)])
    return rows


def write_junit(runs: Sequence[Run], path: Path) -> None:
    root = Element("testsuites", _totals(runs))
    for file in dict.fromkeys(run.file for run in runs):
        own = [run for run in runs if run.file == file]
        suite = SubElement(root, "testsuite", _totals(own), name=_legal(file))
        for run in own:
            names = {"classname": _legal(file), "name": _legal(run.name)}
            case = SubElement(suite, "testcase", names, time=f"{run.seconds:.3f}")
            if run.misses:
                SubElement(case, "failure", message=_legal(run.misses[0])).text = _legal(
                    "\n".join(run.misses)
                )
            SubElement(case, "system-out").text = _legal(transcript(run))
    indent(root)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def _totals(runs: Sequence[Run]) -> dict[str, str]:
    failures, seconds = sum(bool(run.misses) for run in runs), sum(run.seconds for run in runs)
    return {"tests": str(len(runs)), "failures": str(failures), "errors": "0", "time": f"{seconds:.3f}"}


def _legal(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text)


def _lines(event: Event) -> Iterator[str]:
    match event:
        case Received() if event.text:
            yield f"> {event.text} {event.stamp}"
        case Briefed():
            yield from (f"  [{title}: {cap(text, MAX_RESULT_CHARS)}]" for title, text in event.notes.items())
        case Replied() | Said():
            yield from [f"< {event.text}"] * bool(event.text.strip())
            yield from (f"  → {call.name} {call.arguments}" for call in getattr(event, "calls", ()))
        case ToolFinished():
            yield f"  {'✗' if event.is_error else '✓'} {cap(event.text, MAX_RESULT_CHARS)}"
        case ApprovalDecided():
            yield f"  [The call needed approval, and was {event.decision}.]"
