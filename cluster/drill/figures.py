"""A drill's result as JSON, and in a few lines."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from cluster.drill.exercise import Result
from cluster.drill.verdict import is_answered

MAX_POINTS = 120
MAX_EXAMPLES = 5
MIB = 2**20
FINDINGS = {
    "messages_lost": "Messages lost",
    "messages_doubled": "Messages answered twice",
    "effects_lost": "Effects lost",
    "effects_doubled": "Effects doubled",
    "stale_writes": "Stale writes",
}


def percentiles(values: Sequence[float]) -> dict[str, float]:
    """By nearest rank, so each is a value that was measured."""
    ordered, shares = sorted(values), {"p50": 0.5, "p90": 0.9, "p99": 0.99, "max": 1}
    return {
        name: round(ordered[math.ceil(share * len(ordered)) - 1], 3)
        for name, share in shares.items()
        if ordered
    }


def figures(result: Result) -> dict[str, Any]:
    """Latency counts from when a message was due, so a client that falls behind hides nothing."""
    traffic = [record for record in result.records if not record.message.is_probe]
    spans = [(record.message.due, record.ended or 0) for record in traffic if is_answered(record)]
    seconds = max((record.ended or record.message.due for record in traffic), default=0)
    recoveries = defaultdict(list)
    for strike in result.strikes:
        if strike.recovery_seconds is not None:
            recoveries[strike.kind].append(strike.recovery_seconds)
    unrecovered = sum(strike.recovery_seconds is None for strike in result.strikes)
    findings, samples = asdict(result.findings), [census for _, census in result.samples]
    return {
        "passed": not unrecovered and not any(findings.values()),
        "plan": result.plan.model_dump(),
        "sent": len(traffic),
        "answered": len(spans),
        "probes": len(result.records) - len(traffic),
        "seconds": round(seconds, 2),
        "answered_per_second": round(len(spans) / seconds, 2) if seconds else 0,
        "latency_seconds": percentiles([ended - due for due, ended in spans]),
        "wakes": sum(len({line.epoch for line in log}) for log in result.transcripts.values()),
        "peak_awake": max((census.awake for census in samples), default=None),
        "peak_memory_mib": max((census.memory_bytes // MIB for census in samples), default=None),
        "nodes": sorted({node for census in samples for node in census.nodes}),
        "effects": result.effects,
        "effects_interrupted": result.effects_interrupted,
        "findings": findings,
        "faults": [asdict(strike) for strike in result.strikes],
        "recovery_seconds": {
            kind: {"count": len(all), **percentiles(all)} for kind, all in recoveries.items()
        },
        "timeline": _timeline([record.message.due for record in traffic], spans, seconds),
        "samples": [
            {"at": round(at, 2), "awake": census.awake, "memory_mib": census.memory_bytes // MIB}
            for at, census in result.samples
        ],
    }


def _timeline(
    sent: Sequence[float], spans: Sequence[tuple[float, float]], end: float
) -> list[dict[str, Any]]:
    step = max(1, math.ceil(end / MAX_POINTS))
    arrivals, latencies = defaultdict[int, int](int), defaultdict[int, list[float]](list)
    for due in sent:
        arrivals[int(due // step)] += 1
    for due, ended in spans:
        latencies[int(ended // step)].append(ended - due)
    return [
        {"at": at * step, "sent": arrivals[at] / step, "answered": len(latencies[at]) / step}
        | percentiles(latencies[at])
        for at in range(int(end // step) + 1)
    ]


def summary(report: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Labels with their values, for the terminal and for the page."""
    answered = "{answered} of {sent} in {seconds:.1f} s, {answered_per_second:.1f} a second".format(**report)
    rows = [("Answered", answered), ("Latency", _in_seconds(report["latency_seconds"]))]
    rows.append(("Wakes", str(report["wakes"])))
    if report["samples"]:
        peak = f"{report['peak_awake']} awake, {report['peak_memory_mib']} MiB in all actors"
        rows += [("Peak", peak), ("Nodes with Entities", ", ".join(report["nodes"]))]
    rows.append(("Tool runs", "{effects}; {effects_interrupted} calls were interrupted".format(**report)))
    for kind, spread in report["recovery_seconds"].items():
        times = _in_seconds({name: spread[name] for name in ("p50", "max")})
        rows.append((f"Recovery: {kind}", f"{times}, of {spread['count']}"))
    for fault in report["faults"]:
        if fault["recovery_seconds"] is None:
            fate = f"no recovery from {fault['target']}" if fault["target"] else "found nothing to strike"
            rows.append((f"Fault: {fault['kind']}", f"at {fault['at']:.1f} s, {fate}"))
    return rows + [(label, str(len(report["findings"][key]))) for key, label in FINDINGS.items()]


def lines(report: Mapping[str, Any]) -> list[str]:
    rows = summary(report)
    width = max(len(label) for label, _ in rows)
    examples = []
    for found in report["findings"].values():
        examples += [f"  {example}" for example in found[:MAX_EXAMPLES]]
        if len(found) > MAX_EXAMPLES:
            examples.append(f"  and {len(found) - MAX_EXAMPLES} more")
    verdict = "The drill passed." if report["passed"] else "The drill FAILED."
    return [*(f"{label:{width}}  {value}" for label, value in rows), *examples, verdict]


def progress_line(result: Result) -> str:
    traffic = [record for record in result.records if not record.message.is_probe]
    line = f"{len(traffic)} of {result.plan.messages} sent, {sum(map(is_answered, traffic))} answered"
    if result.plan.faults:
        line += f", {len(result.strikes)} of {result.plan.faults} faults"
    if result.samples:
        at, census = result.samples[-1]
        line = f"{at:4.0f} s  {line}, {census.awake} awake, {census.memory_bytes // MIB} MiB"
    return line


def _in_seconds(spread: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:.2f} s" for name, value in spread.items()) or "none"
