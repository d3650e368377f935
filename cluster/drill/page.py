"""The report as one HTML file, with no script and nothing to fetch."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from html import escape
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cluster.drill.figures import FINDINGS, summary

Points = Sequence[tuple[float, float]]

MAX_EXAMPLES = 50
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 520, 220, 48, 14, 10, 26
COLOURS = ("#2a78c2", "#e08214", "#2f9e6b", "#b457b0", "#8c6d31", "#17a2b8", "#d6455d", "#7f7f7f")
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 1100px; margin: 2rem auto; padding: 0 1rem }
.passed { color: #2f9e6b } .failed { color: #d6455d }
.grid { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(420px, 100%), 1fr)); gap: 1.5rem }
table { border-collapse: collapse; width: 100%; align-self: start }
th, td { text-align: left; padding: .2rem 1rem .2rem 0; border-bottom: 1px solid #8883 }
th { font-weight: 500; opacity: .75 }
figure { margin: 0 } figcaption b { margin-right: .6rem } figcaption span { margin-right: .6rem; white-space: nowrap }
svg { width: 100% } svg text { font-size: 11px; fill: currentColor; opacity: .75 }
"""


def save(report: Mapping[str, Any], folder: Path, name: str) -> list[Path]:
    files = {
        folder / f"{name}.json": json.dumps(report, indent=2),
        folder / f"{name}.html": page(report, name),
    }
    for path, text in files.items():
        path.write_text(text, encoding="utf-8")
    return list(files)


def page(report: Mapping[str, Any], name: str) -> str:
    verdict = "passed" if report["passed"] else "failed"
    faults = [fault for fault in report["faults"] if fault["target"]]
    marks = [fault["at"] for fault in faults]
    end = max([report["seconds"], *marks, *(sample["at"] for sample in report["samples"])])

    def over_time(title: str, source: str, *keys: str) -> str:
        series = {key: [(row["at"], row[key]) for row in report[source] if key in row] for key in keys}
        return _plot(title, series, end, marks)

    recoveries: dict[str, list[tuple[float, float]]] = {}
    for fault in faults:
        if fault["recovery_seconds"] is not None:
            recoveries.setdefault(fault["kind"], []).append((fault["at"], fault["recovery_seconds"]))
    plots = [
        over_time("Messages a second", "timeline", "sent", "answered"),
        over_time("Latency, seconds", "timeline", "p50", "p90", "p99"),
        over_time("Entities awake", "samples", "awake"),
        over_time("Memory of all actors, MiB", "samples", "memory_mib"),
        _plot("Recovery, seconds", recoveries, end, (), joined=False),
    ]
    findings = [
        f"<h2>{label}</h2><ul>{''.join(f'<li>{escape(example)}</li>' for example in found[:MAX_EXAMPLES])}</ul>"
        for key, label in FINDINGS.items()
        if (found := report["findings"][key])
    ]
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{escape(name)}: {verdict}</title><style>{_STYLE}</style>
<h1>The drill <span class="{verdict}">{verdict}</span></h1>
<p>{escape(name)}, with populace {version("populace")}, ended {datetime.now(UTC):%Y-%m-%d %H:%M} UTC.</p>
<div class="grid">{_table(summary(report))}{_table(report["plan"].items())}</div>
<h2>Over time</h2>{"<p>Each red tick on the time axis is a fault.</p>" if marks else ""}
<div class="grid">{"".join(plots)}</div>
{"".join(findings)}
</html>
"""


def _table(rows: Iterable[tuple[str, object]]) -> str:
    cells = (f"<tr><th>{escape(label)}</th><td>{escape(str(value))}</td></tr>" for label, value in rows)
    return f"<table>{''.join(cells)}</table>"


def ticks(top: float) -> list[float]:
    """Round numbers from 0 to at least `top`."""
    top = top or 1
    power = 10 ** math.floor(math.log10(top / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 6 >= top)
    return [step * number for number in range(math.ceil(top / step) + 1)]


def _plot(
    title: str, series: Mapping[str, Points], end: float, marks: Sequence[float], joined: bool = True
) -> str:
    if not any(series.values()):
        return ""
    end, levels = max(end, 1), ticks(max(value for points in series.values() for _, value in points))
    floor = _HEIGHT - _BOTTOM

    def x(at: float) -> str:
        return f"{_LEFT + at / end * (_WIDTH - _LEFT - _RIGHT):.1f}"

    def y(value: float) -> str:
        return f"{floor - value / levels[-1] * (floor - _TOP):.1f}"

    parts, legend = [], []
    for level in levels:
        parts.append(f'<path d="M{x(0)} {y(level)}H{x(end)}" stroke="#8884"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{y(level)}" dy="4" text-anchor="end">{level:g}</text>')
    for at in ticks(end):
        if at <= end:
            parts.append(f'<text x="{x(at)}" y="{_HEIGHT - 4}" text-anchor="middle">{at:g} s</text>')
    parts += [f'<path d="M{x(at)} {floor}v7" stroke="#d6455d"/>' for at in marks]
    for number, (name, points) in enumerate(series.items()):
        colour = COLOURS[number % len(COLOURS)]
        legend.append(f'<span style="color:{colour}">● {escape(name)}</span>')
        if joined and len(points) > 1:
            path = " ".join(f"{x(at)},{y(value)}" for at, value in points)
            parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="1.6"/>')
        else:
            parts += [
                f'<circle cx="{x(at)}" cy="{y(value)}" r="3.5" fill="{colour}"/>' for at, value in points
            ]
    named = " ".join(legend) if len(series) > 1 or not joined else ""
    return (
        f"<figure><figcaption><b>{title}</b>{named}</figcaption>"
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{title}">{"".join(parts)}</svg></figure>'
    )
