"""The manual's plot: what a turn takes as its conversation grows."""

from statistics import median

from cluster.bench.report import Samples
from cluster.drill.page import COLOURS, ticks

TURNS_A_POINT = 10
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _FLOOR = 720, 340, 52, 590, 44, 296


def curves(samples: Samples, turns: int) -> dict[str, list[tuple[float, float]]]:
    """Each point is the median of some turns, over all rounds."""
    spans = [range(at, min(at + TURNS_A_POINT, turns)) for at in range(0, turns, TURNS_A_POINT)]
    return {
        name: [(median(span) + 1, median(ms for at in span for ms in each[at::turns])) for span in spans]
        for name, found in samples.items()
        if (each := found.get("each_turn_ms"))
    }


def svg(samples: Samples, turns: int) -> str | None:
    if not (lines := curves(samples, turns)):
        return None
    levels = ticks(max(ms for points in lines.values() for _, ms in points))

    def x(turn: float) -> str:
        return f"{_LEFT + turn / turns * (_RIGHT - _LEFT):.1f}"

    def y(ms: float) -> str:
        return f"{_FLOOR - ms / levels[-1] * (_FLOOR - _TOP):.1f}"

    parts = [
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="#fff"/>',
        f'<text x="{_LEFT}" y="24" font-weight="bold">Milliseconds a turn, with the whole history sent</text>',
        f'<text x="{x(turns / 2)}" y="{_HEIGHT - 8}" text-anchor="middle">Turn of the conversation</text>',
    ]
    for level in levels:
        parts.append(f'<path d="M{_LEFT} {y(level)}H{_RIGHT}" stroke="#ddd"/>')
        parts.append(f'<text x="{_LEFT - 8}" y="{y(level)}" dy="4" text-anchor="end">{level:g}</text>')
    for turn in (turn for turn in ticks(turns) if turn <= turns):
        parts.append(f'<text x="{x(turn)}" y="{_FLOOR + 18}" text-anchor="middle">{turn:g}</text>')
    for number, ((name, points), colour) in enumerate(zip(lines.items(), COLOURS, strict=False)):
        path = " ".join(f"{x(turn)},{y(ms)}" for turn, ms in points)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts.append(f'<text x="{_RIGHT + 14}" y="{_TOP + 4 + 20 * number}" fill="{colour}">● {name}</text>')
    font = 'font-family="sans-serif" font-size="13"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" {font}>'
    return "\n".join([head, *parts, "</svg>\n"])
