from xml.etree import ElementTree

import pytest

from cluster.bench import plot, report
from cluster.bench.__main__ import parse
from cluster.bench.measures import Sizes
from cluster.bench.peer import script_of
from cluster.bench.run import PEERS


def test_targets_are_held_against_the_best_peer_at_each():
    samples = {
        "populace": {"turns_a_second": [80, 90, 700], "late_ms": [20], "cold_ms": [900], "private_mib": [66]},
        "postgres": {"turns_a_second": [500], "late_ms": [1]},
        "agno": {"turns_a_second": [60], "late_ms": [90], "wake_ms": [1000]},
        "langgraph": {"turns_a_second": [20], "late_ms": [50], "wake_ms": [3000]},
    }
    summary = report.summarise(samples, Sizes())
    judged = {
        row["label"]: (row["value"], row["best_peer"], row["met"])
        for row in summary["targets"]
        if row["met"] is not None
    }
    assert judged == {
        "Turns a second, 32 at once": (1.5, "agno", False),
        "Turns a second, 32 at once (postgres)": (500 / 60, "agno", True),
        "Turn 200, ms": (0.4, "langgraph", False),
        "Wake with no spare to reply, ms": (0.9, "agno", True),
        "Private memory after 200 turns, MiB": (66, None, False),
    }
    text = report.tables(summary)
    assert "90 (80 to 700)" in text and "0.4 × langgraph" in text
    assert (text.count("MISSED"), text.count("not measured")) == (3, 22)


def test_a_run_that_measured_nothing_meets_nothing():
    assert report.tables(report.summarise({"populace": {}}, Sizes())).count("not measured") == 27
    assert plot.svg({"populace": {}}, 200) is None


def test_the_plot_pools_the_same_turns_of_every_round():
    samples = {"populace": {"each_turn_ms": [10] * 10 + [30] * 5 + [20] * 10 + [50] * 5}, "agno": {}}
    assert plot.curves(samples, 15) == {"populace": [(5.5, 15), (13, 40)]}
    assert len(ElementTree.fromstring(plot.svg(samples, 15)).findall("{*}polyline")) == 1


def test_rounds_alternate_and_a_cold_wake_brings_the_peers_start():
    given = parse(["--subjects", "populace", "agno", "--measures", "cold", "crowd"])
    ours, theirs = ("populace", ["crowd"]), ("agno", ["wake", "crowd"])
    visits = [(visit.subject, visit.measures) for visit in given.visits]
    assert visits == [ours, theirs, theirs, ours, ("populace", ["cold"])]
    assert parse(["--measures", "long"]).peers == []
    assert parse([]).peers == list(PEERS) and all(script_of(name).exists() for name in PEERS)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--subjects postgres", "go together"),
        ("--database-url dbname=x", "looks like"),
        ("--turns 2", "at least 3"),
        ("--subjects agno --measures long", "only for"),
    ],
)
def test_flags_that_make_no_run_are_refused(flags, message, capsys):
    with pytest.raises(SystemExit):
        parse(flags.split())
    assert message in capsys.readouterr().err
