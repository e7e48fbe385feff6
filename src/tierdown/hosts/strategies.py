"""What each strategy would do under a parent of the user's, for `install` and `doctor`."""

from tierdown.api.routing import Router
from tierdown.decide.decision import Decision
from tierdown.decide.hosts import HostCall, rewrite
from tierdown.decide.inputs import STRATEGIES, Definition, Parent, Request
from tierdown.errors import Refused
from tierdown.hosts.crossing import Seat, usual_parents
from tierdown.hosts.protocol import load_host

_USUAL_EFFORT = "high"  # a host tells its effort only at a launch


def compare(router: Router, seat: Seat) -> tuple[str, str] | None:
    """Both strategies' plans for a worker in words, and how to switch. None if the parent is refused."""
    effort = (router.settings.parent_thinking if seat.model == router.settings.parent else None) or _USUAL_EFFORT
    model_id, sentences = seat.model.partition("/")[2], []
    try:
        offer = load_host(seat.host).offer(router, model_id) if seat.host else None
        for strategy in STRATEGIES:
            if offer:  # a host's own subagent has no check
                policy = router.policy._replace(strategy=strategy)
                decision = rewrite(HostCall("worker", model_id, effort), offer, router.catalogue, policy, {}).decision
            else:
                request = Request(strategy=strategy, checked=True)
                decision = router.decide(request, Definition("worker"), Parent(seat.model, effort))
            sentences.append(
                f"`{strategy}`{' (in use)' if strategy == router.settings.strategy else ''} {_plan(decision)}."
            )
    except Refused:
        return None
    other = next(strategy for strategy in STRATEGIES if strategy != router.settings.strategy)
    lead = f"For a worker{'' if offer else ' with a check'} under {seat.model} at {effort}:"
    return " ".join([lead, *sentences]), f"To switch, run: tierdown config set strategy {other}"


def _plan(decision: Decision) -> str:
    if lacking := next((reason.detail for reason in decision.reasons if reason.kind == "no_evidence"), None):
        return f"follows the ladder, since {lacking}; `tierdown eval --options auto` measures your own tasks"
    plan, expected = f"tries {', then '.join(step.option for step in decision.plan)}", decision.evidence
    if expected is None or expected.cost_ratio is None:
        return plan
    return (
        f"{plan}: about {expected.cost_ratio:.0%} of the parent's cost per passed task, with {expected.pass_rate:.0%} "
        f"passed against its {expected.parent_pass_rate:.0%}, by {expected.source}"
    )


def install_steps(host: str) -> list[str]:
    try:
        router = Router(remember=False)
    except Refused:  # which `crossing` reports
        return []
    return list(
        dict.fromkeys(" ".join(found) for seat in usual_parents(router, host) if (found := compare(router, seat)))
    )
