"""A conversation's children at a glance."""

from contextlib import closing

from tierdown.base.terminal import columns, counted, one_line
from tierdown.config.places import locate
from tierdown.hosts.hooks.folders import router_for
from tierdown.hosts.hooks.state.records import HostChild
from tierdown.hosts.hooks.state.sessions import Session
from tierdown.hosts.hooks.work.booking import Books
from tierdown.ledger import host_runs
from tierdown.ledger.cost import dollars
from tierdown.ledger.records import Run
from tierdown.ledger.store import Ledger

_FEWEST_FOR_ADVICE = 3


def status_line(session: Session) -> str | None:
    active = session.active_children()
    totals = session.totals
    relaunches = sum(child.task.run_id != child.own_run_id for child in active)  # whose tasks are in the totals
    children = totals.children + len(active) - relaunches
    if not children:
        return None
    parts = [counted(children, "child", "children")]
    checking = sum(child.phase == "checking" for child in active)
    doing = {"running": len(active) - checking, "being checked": checking}
    if active:
        parts[0] += f" ({', '.join(f'{count} {what}' for what, count in doing.items() if count)})"
    parts.append(f"{dollars(totals.cost + spent_by(active))} at list prices")
    if totals.saving:
        parts.append(f"{'saved' if totals.saving > 0 else 'lost'} {dollars(abs(totals.saving))}")
    if climbs := totals.climbs + relaunches + sum(_climbs(child) for child in active):
        parts.append(counted(climbs, "climb"))
    if totals.children >= _FEWEST_FOR_ADVICE and 2 * totals.climbs > totals.children:
        parts.append("many climbs: `tierdown usage` has advice")
    if totals.failed > relaunches:
        parts.append(f"{totals.failed - relaunches} failed")
    return " · ".join(parts)


def listing(session: Session) -> str:
    """A line for each task: its run's id, its outcome, its model, its cost and its description."""
    active = session.active_children()
    at_work = {child.task.run_id for child in active}
    with closing(Ledger(locate("/").state)) as ledger:
        runs = [
            ledger.get(each) for each in host_runs.of_session(ledger, session.host, session.id) if each not in at_work
        ]
    rows = [*map(_row_of_run, runs), *map(_row_of_child, active)]
    if not rows:
        return "This conversation has had no subagents."
    table = columns([["id", "outcome", "model", "cost", "task"], *rows])
    more = "`tierdown show ID` has the rest, and `tierdown undo ID` takes changes out."
    return f"{status_line(session)}\n{table}\n{more}"  # a host puts its own words before the first line


def _row_of_run(run: Run) -> list[str]:
    outcome: str = "verified" if run.verified else run.status
    if run.status == "failed" and run.error_code:
        outcome = f"failed ({run.error_code.replace('_', ' ')})"
    model = one_line(run.attempts[-1].at_work.model.partition("/")[2], 60)
    if run.climbed_from:
        model += " (climbed)"
    cost = "-" if run.cost is None else dollars(run.cost)
    description = run.task.partition("\n")[0] or run.decision.agent
    return [run.id, outcome, model, cost, one_line(description, 60)]


def _row_of_child(child: HostChild) -> list[str]:
    outcome = "being checked" if child.phase == "checking" else "running"
    model = child.option[0] if child.option else "-"
    description = child.launch.description if child.launch else ""
    no_id = "(none yet)"  # a dash would start a list in Markdown, which is how a host shows this
    return [no_id, outcome, one_line(model, 60), dollars(spent_by([child])), one_line(description or child.agent, 60)]


def spent_by(active: list[HostChild]) -> float:
    """US dollars so far, by children that are not in their session's totals yet."""
    if not active:
        return 0.0
    books = Books(router_for(active[0].workspace))
    return sum(attempt.cost or 0.0 for child in active for attempt in books.attempts(child))


def _climbs(child: HostChild) -> int:
    return sum(each.failure != "unavailable" for each in child.earlier)
