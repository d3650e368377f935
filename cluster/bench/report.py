"""Samples as medians, spreads and ratios, held against the targets."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from statistics import median
from typing import Any

from cluster.bench.measures import EARLY_TURNS, Sizes, percentile
from cluster.bench.run import OURS, PEERS, POSTGRES, SHARED, SHARED_POSTGRES

Samples = Mapping[str, Mapping[str, Sequence[float]]]

LABELS = {
    "turns_a_second": "Turns a second, {entities} at once",
    "late_ms": "Turn {turns}, ms",
    "early_ms": "Turns 1 to {early}, ms",
    "wake_ms": "Wake on a spare (a peer: start) to reply, ms",
    "cold_ms": "Wake with no spare to reply, ms",
    "conversation_cpu_ms": "CPU a turn, one conversation, ms",
    "crowd_cpu_ms": "CPU a turn, {entities} at once, ms",
    "crowd_harness_cpu_ms": "The client's and model's CPU besides, ms",
    "paced_ms": "Paced at {pace_ms} ms, {entities} at once: turn, ms",
    "paced_first_text_ms": "Paced: first text, ms",
    "paced_cpu_ms": "Paced: CPU a turn, ms",
    "throng_turns_a_second": "Paced, {throng} at once: turns a second",
    "wake_over_warm": "The slowest wake, over a warm turn",
    "sleepers_a_second": "Sleepers answered a second, {sleepers} messaged at once",
    "sleepers_over_awake": "That rate, over theirs when awake",
    "resident_mib": "Memory for each further Entity, with {residents} awake, MiB",
    "idle_percent": "Idle CPU with nobody awake, % of a core",
    "residents_idle_percent": "Idle CPU that {residents} awake add, % of a core",
    "waiter_cpu_ms": "The bridge's CPU for each of {waiters} who wait on one Entity, ms",
    "waiter_growth": "That, over what each of a tenth as many takes",
    "private_mib": "Private memory after {turns} turns, MiB",
    "crowd_mib": "Private memory of all processes, {entities} awake, MiB",
    "long_peak_mib": "Peak private memory over {long_turns} turns, MiB",
    "long_growth": "Peak memory, last quarter over second",
    "store_kib_a_turn": "Store, KiB a turn",
    "store_growth": "Store growth, second half over first",
    "alone_p99_ms": "p99 alone, ms",
    "burn_p99_ms": "p99 beside a CPU burner, ms",
    "flood_p99_ms": "p99 beside 50 MB results, ms",
    "burn_slowdown": "p99 beside a CPU burner, over p99 alone",
    "flood_slowdown": "p99 beside 50 MB results, over p99 alone",
}
MORE_IS_BETTER = {"turns_a_second", "throng_turns_a_second", "sleepers_a_second", "sleepers_over_awake"}


@dataclass(frozen=True, slots=True)
class Target:
    figure: str
    limit: float
    against: str | None = None
    """The peers' figure. With it, the limit is on the ratio to the best of them."""
    subject: str = OURS


TARGETS = (
    Target("turns_a_second", 1.8, "turns_a_second"),
    Target("turns_a_second", 1, "turns_a_second", POSTGRES),
    Target("turns_a_second", 2.5, "turns_a_second", SHARED),
    Target("turns_a_second", 1.5, "turns_a_second", SHARED_POSTGRES),
    Target("paced_cpu_ms", 1.5, "paced_cpu_ms"),
    Target("paced_cpu_ms", 1, "paced_cpu_ms", SHARED),
    Target("paced_first_text_ms", 1, "paced_first_text_ms"),
    Target("paced_first_text_ms", 1, "paced_first_text_ms", SHARED),
    Target("throng_turns_a_second", 1.5, "throng_turns_a_second", SHARED),
    Target("sleepers_a_second", 100, subject=SHARED),
    Target("sleepers_over_awake", 0.7, subject=SHARED),
    Target("wake_over_warm", 2, subject=SHARED),
    Target("resident_mib", 0.25, subject=SHARED),
    Target("residents_idle_percent", 5, subject=SHARED),
    Target("idle_percent", 6),
    Target("idle_percent", 6, subject=SHARED),
    Target("waiter_growth", 1.5),
    Target("late_ms", 1 / 3, "late_ms"),
    Target("early_ms", 1, "early_ms"),
    Target("wake_ms", 0.1, "wake_ms"),
    Target("cold_ms", 1, "wake_ms"),
    Target("private_mib", 65),
    Target("long_peak_mib", 65),
    Target("long_growth", 1.02),
    Target("store_growth", 1.25),  # linear growth gives 1, and quadratic 3
    Target("burn_slowdown", 2),
    Target("flood_slowdown", 2),
)


def summarise(samples: Samples, sizes: Sizes) -> dict[str, Any]:
    early = min(EARLY_TURNS, sizes.turns)
    labels = {figure: label.format(early=early, **asdict(sizes)) for figure, label in LABELS.items()}
    figures = {}
    for figure, label in labels.items():
        if of := {name: _spread(found[figure]) for name, found in samples.items() if found.get(figure)}:
            ratio, best = _against_best(samples, figure, figure)
            figures[figure] = {"label": label, "subjects": of, "ratio": ratio, "best_peer": best}
    return {"figures": figures, "targets": [_verdict(t, labels[t.figure], samples) for t in TARGETS]}


def _spread(values: Sequence[float]) -> dict[str, float]:
    low, high = percentile(values, 0.1), percentile(values, 0.9)
    return {"median": median(values), "p10": low, "p90": high, "n": len(values)}


def _against_best(
    samples: Samples, own: str, theirs: str, subject: str = OURS
) -> tuple[float | None, str | None]:
    """populace's median over the best peer's, and who that is."""
    peers = {name: median(found) for name in PEERS if (found := samples.get(name, {}).get(theirs))}
    if not peers or not (ours := samples.get(subject, {}).get(own)):
        return None, None
    best = (max if own in MORE_IS_BETTER else min)(peers, key=peers.__getitem__)
    return (median(ours) / peers[best], best) if peers[best] else (None, None)


def _verdict(target: Target, label: str, samples: Samples) -> dict[str, Any]:
    """`met` is None for what the run did not measure."""
    own, at_least = samples.get(target.subject, {}).get(target.figure), target.figure in MORE_IS_BETTER
    value, best = median(own) if own else None, None
    if target.against:
        value, best = _against_best(samples, target.figure, target.against, target.subject)
    met = None if value is None else value >= target.limit if at_least else value <= target.limit
    wanted = f"at {'least' if at_least else 'most'} {target.limit:.3g}"
    wanted += " × the best peer" if target.against else ""
    label += f" ({target.subject})" * (target.subject != OURS)
    return {"label": label, "target": wanted, "value": value, "best_peer": best, "met": met}


def tables(summary: Mapping[str, Any]) -> str:
    """In Markdown, so that they can go into the manual as they are."""
    figures = summary["figures"].values()
    names = list(dict.fromkeys(name for figure in figures for name in figure["subjects"]))
    measured = [["Median (10th to 90th percentile)", *names, f"{OURS} is"]]
    for figure in figures:
        cells = (_cell(figure["subjects"].get(name)) for name in names)
        measured.append([figure["label"], *cells, _ratio(figure["ratio"], figure["best_peer"])])
    if not any(figure["best_peer"] for figure in figures):
        measured = [row[:-1] for row in measured]
    judged = [["Measure", "Target", OURS, "Verdict"]]
    for row in summary["targets"]:
        if row["met"] is None:
            judged.append([row["label"], row["target"], "", "not measured"])
        else:
            value = _ratio(row["value"], row["best_peer"]) or _number(row["value"])
            judged.append([row["label"], row["target"], value, "met" if row["met"] else "MISSED"])
    return f"{_table(measured)}\n\n{_table(judged)}"


def _number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def _ratio(value: float, peer: str | None) -> str:
    return f"{_number(value)} × {peer}" if peer else ""


def _cell(spread: Mapping[str, float] | None) -> str:
    if not spread:
        return ""
    middle, low, high = (_number(spread[key]) for key in ("median", "p10", "p90"))
    return f"{middle} ({low} to {high})" if spread["n"] > 1 else middle


def _table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    ruled = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in ruled)
