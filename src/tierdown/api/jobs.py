"""The steps from a launch's options to a job. Every refusal comes before anything is stored or called."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from tierdown.api.routing import Router
from tierdown.api.runs import require_text
from tierdown.base.terminal import listed
from tierdown.config.attendance import is_attended
from tierdown.config.instructions import HostRules
from tierdown.config.launch.options import LaunchOptions
from tierdown.decide.grants import writes
from tierdown.decide.inputs import Parent
from tierdown.decide.models.catalogue import Catalogue
from tierdown.engines.contract import Engine
from tierdown.errors import Refused
from tierdown.ledger.job import Job
from tierdown.runtime.context import CallerCode
from tierdown.runtime.jobs import confining, extras, resuming, safeguards
from tierdown.runtime.jobs.draft import Draft
from tierdown.runtime.limits import with_limits
from tierdown.workspace.isolation.branch import Target, target_for

_REVIEWER = "reviewer"


class Prepared(NamedTuple):
    job: Job
    code: CallerCode

    def having(self, **fields: Any) -> "Prepared":
        return self._replace(job=self.job._replace(**fields))


def prepare(
    task: str,
    options: LaunchOptions,
    *,
    router: Router,
    engine: Engine,
    catalogue: Catalogue,
    redact: Callable[[str], str],
    unavailable: frozenset[str],
) -> Prepared:
    task = require_text(task, "task")
    parent = _parent_of(options, router)
    definition = router.definition(options.agent)
    branch = _branch_of(options, router)
    if branch:
        options = options._replace(isolate=True)
    draft = Draft(
        task,
        options,
        definition,
        parent=parent,
        places=router.places,
        settings=router.settings,
        project_folders=router.project_folders,
        engine=engine,
        redact=redact,
    )
    if draft.safeguards.standing and not is_attended(options.attended):
        safeguards.require_answered(router.packages_tests, router.places)
    request = draft.request()
    decision = router.decide(request, definition, parent, catalogue, obstacle=engine.obstacle, unavailable=unavailable)
    job = draft.job(decision, catalogue)
    if branch:
        job = _on_the_branch(job, branch)
    confining.require_confinable(job, router.places, router.settings)
    # A child that never leaves the server of --base-url is reviewed there, so that its work is sent nowhere else.
    last_model = decision.plan[-1].model
    climbs_to_the_parent = bool(options.plan and parent and last_model == parent.model)
    has_one_model = bool(options.base_url or router.base_url) and not climbs_to_the_parent

    def reviewer(**named: Any) -> Job:
        asked = LaunchOptions(agent=_REVIEWER, parent=parent, read_only=True, review=False, host=options.host, **named)
        return prepare(
            task, asked, router=router, engine=engine, catalogue=catalogue, redact=redact, unavailable=unavailable
        ).job

    if draft.safeguards.review:
        job = job._replace(review=reviewer(model=last_model if has_one_model else None))
    if writes(decision.tools) and parent and not has_one_model:
        with suppress(Refused):  # with no reviewer, a doubt goes back to the child, and then stands
            job = job._replace(reviewer=reviewer(thinking=parent.thinking, strategy="ladder"))
    for each in filter(None, (job.review, job.reviewer)):
        job = job._replace(models={**job.models, **each.models})
    return Prepared(with_limits(job, options, router.settings), draft.code)


def _branch_of(options: LaunchOptions, router: Router) -> Target | None:
    if options.branch is None:
        return None
    if options.isolate is False:
        raise Refused("usage", "`branch` needs a worktree. Leave out `branch`, or the option that turns `isolate` off.")
    if isinstance(options.branch, Target):
        return options.branch
    return target_for(router.places.workspace, options.branch)


def _on_the_branch(job: Job, branch: Target) -> Job:
    warnings = job.warnings
    if branch.unseen:
        unseen = f"The child starts from a commit, so it does not see what is uncommitted: {listed(branch.unseen, 5)}."
        warnings = (*warnings, unseen)
    return job._replace(isolate=True, branch=(branch.name, branch.start), warnings=warnings)


def _parent_of(options: LaunchOptions, router: Router) -> Parent | None:
    if isinstance(options.parent, Parent):
        return options.parent._replace(thinking=options.parent_thinking or options.parent.thinking)
    return router.parent(options.parent, options.parent_thinking)


def prepare_resume(job: Job, options: LaunchOptions, *, router: Router, engine: Engine, model: str) -> Prepared:
    """Nothing is decided again, but the new caller must be able to do all that the child can."""
    code = extras.caller_code(options)._replace(agents_servers=extras.servers_again(job, router.definition))
    resuming.require_able(job, options, code)
    router.require_runnable(job.models[model], engine.obstacle)
    job = resuming.with_todays_rules(job, options.host or HostRules(), router.settings)
    confining.require_confinable(job, router.places, router.settings)
    if job.sandbox:
        code = code._replace(agents_servers=())
    return Prepared(with_limits(job, options, router.settings), code)
