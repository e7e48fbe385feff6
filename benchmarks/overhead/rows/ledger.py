"""`ls`, `show` and a launch on a full ledger, against one that holds only the run that `show` needs.

`report` reads every run, so it is measured against a ledger with a tenth as many.
"""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.overhead import work
from benchmarks.overhead.figures import Figure
from benchmarks.overhead.rig import TIERDOWN, WARM_LAUNCHES, Broken, Rig

ROWS = ("ledger", "report")
_FRESH = {"seq": "n", "id": "lower(hex(randomblob(6)))", "ticket": "n", "created_at": "created_at + n * 1e-6"}


def fill(home: Path, count: int) -> str:
    """Copy the ledger's one real run, history and all, until there are `count`. Returns the id of one in the middle."""
    (path,) = home.rglob("ledger.sqlite")
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA journal_mode = OFF")  # or the whole is written twice; tierdown switches WAL back on
        db.execute("CREATE TEMP TABLE copies (n INTEGER PRIMARY KEY)")
        db.executemany("INSERT INTO copies VALUES (?)", ((n,) for n in range(2, count + 1)))
        for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            columns = [column[1] for column in db.execute(f"PRAGMA table_info({table})")]
            if table == "runs" or "run" in columns:
                fresh = _FRESH if table == "runs" else {"seq": "NULL", "run": "n"}
                values = ", ".join(fresh.get(column, column) for column in columns)
                db.execute(f"CREATE TEMP TABLE original_{table} AS SELECT * FROM {table}")
                db.execute(f"INSERT INTO {table} SELECT {values} FROM copies CROSS JOIN original_{table}")
        db.commit()
        os.sync()  # or the disk would still be writing the copies while the launches are timed
        return db.execute("SELECT id FROM runs WHERE seq = ?", (count // 2 + 1,)).fetchone()[0]


def measure(rig: Rig) -> Iterator[Figure]:
    if rig.wants("ledger"):
        yield from _single_runs(rig)
    if rig.wants("report"):
        yield _report(rig)


def _report(rig: Rig) -> Figure:
    many, few = rig.options.stored, max(1, rig.options.stored // 10)
    homes, samples = {many: rig.home(), few: rig.home()}, defaultdict(list)
    for count, home in homes.items():
        rig.run_command(home)
        fill(home, count)
    for count in rig.interleaved(list(homes)):
        cpu_ms, output = rig.process(rig.command, "report", env=rig.env(homes[count]))
        if not output.startswith(f"{count:,} run"):
            raise Broken(f"`report` printed {output[:300]!r}")
        samples[count].append(cpu_ms)
    return Figure(f"CPU of `report` on {many:,} runs", "ms", samples[many], {f"{few:,} runs": samples[few]}, 12, None)


def _single_runs(rig: Rig) -> Iterator[Figure]:
    count, homes, run_ids = rig.options.stored, {"full": rig.home(), "empty": rig.home()}, {}
    for name, home in homes.items():
        rig.run_command(home)
        run_ids[name] = fill(home, count if name == "full" else 1)
    samples = defaultdict(list)
    for name in rig.interleaved(list(homes), quick=True):
        for command, expected in ((["ls"], "completed"), (["show", run_ids[name]], work.CONTENT)):
            cpu_ms, output = rig.process(rig.command, *command, env=rig.env(homes[name]))
            if expected not in output:
                raise Broken(f"`{command[0]}` printed {output[:300]!r}")
            samples[f"CPU of `{command[0]}`", name].append(cpu_ms)
    for name in rig.interleaved(list(homes)):
        home = homes[name] if name == "full" else rig.home()
        outcomes = rig.drive(TIERDOWN, [rig.batch() for _ in range(1 + WARM_LAUNCHES)], home)
        samples["Warm launch", name] += [outcome.launch_ms for outcome in outcomes[1:]]
    for what in dict.fromkeys(what for what, _ in samples):
        floor = {"an empty ledger": samples[what, "empty"]}
        yield Figure(f"{what} with {count:,} runs stored", "ms", samples[what, "full"], floor, 1.5, 1)
