"""The benchmark's verdicts and its checks of the work. No figure is asserted."""

import argparse
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks.overhead import earlier, report, work
from benchmarks.overhead.figures import Figure
from benchmarks.overhead.rig import Broken, Rig, rig_in


def test_the_verdict_is_against_the_best_peers_median():
    figure = Figure("CPU", "ms", [11, 12, 90], {"slow": [1, 40, 41], "quick": [9, 10, 99]}, must=1.2, aim=1)
    row = report.tables([figure], unstreamed={"quick"}).splitlines()[2]
    assert "quick (does not stream): 10.0 ms (9.0 to 99.0) | 1.20 | 1.2 x: met | 1 x: **missed** |" in row


def test_a_lost_child_is_a_miss_whatever_the_memory():
    figure = Figure("Memory", "MiB", [100], {}, must=400, aim=150)
    assert figure.meets(figure.aim)
    assert not figure._replace(failure="1 child lost").meets(figure.must)


def test_growth_over_the_earlier_commit_is_a_miss_whatever_the_peer():
    figure = Figure("CPU", "ms", [11], {"peer": [20]}, must=1, aim=None, earlier=[10, 10, 99])
    slower = figure._replace(ours=[12])
    assert figure.passes and not slower.passes
    assert report.tables([slower], ()).endswith(": 1.20 **missed** |")
    assert report.summary([slower], ()).endswith("| CPU | 12.0 ms | 0.60 of peer |")


def test_two_commits_take_turns_sample_by_sample(tmp_path):
    def measure(rig):
        peers = ["peer"] if rig.python.name == "new" else []
        order.extend(name for name in rig.interleaved([rig.python.name, *peers]))
        return []

    order, options = [], argparse.Namespace(rounds=2)
    rigs = tuple(Rig(tmp_path, options, "http://127.0.0.1:1", Path(name)) for name in ("new", "old"))
    earlier.by_turns(SimpleNamespace(measure=measure), rigs)
    assert order == ["new", "old", "peer", "peer", "new", "old"]


def test_publishing_replaces_only_the_marked_block(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(original := report.PAGE.read_text())
    report.publish("a stale table", page)
    report.publish("a fresh table", page)
    before, after = page.read_text().split("a fresh table")
    assert original.startswith(before) and original.endswith(after)


def test_a_child_that_does_not_return_the_file_is_not_measured(tmp_path):
    with rig_in(tmp_path, argparse.Namespace(profile=None)) as rig:
        (outcome,) = rig.drive("tierdown", [rig.batch(3)])
        assert outcome.answered == 3 and not rig.unstreamed
        (rig.workspace / work.FILE).write_text("Something else.")
        with pytest.raises(Broken, match="answered 0, not 3"):
            rig.drive("tierdown", [rig.batch(3)])
