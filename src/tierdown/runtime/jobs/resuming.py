"""What a stored job asks of the caller who resumes it, and what has come to bind it since its launch."""

import os

from tierdown.base.confinement import stricter
from tierdown.config.instructions import HostRules
from tierdown.config.launch.options import LaunchOptions
from tierdown.config.settings import Settings
from tierdown.decide import grants
from tierdown.decide.inputs import Definition, Parent
from tierdown.errors import Refused
from tierdown.ledger.job import Job
from tierdown.runtime.context import CallerCode
from tierdown.runtime.jobs.confining import protected_by


def require_able(job: Job, options: LaunchOptions, code: CallerCode) -> None:
    """Refuses a caller who lacks the run's own Python, or who may not do all that the child can."""
    read_only = options.read_only
    caller = options.parent if isinstance(options.parent, Parent) else None
    verify = options.verify
    if (
        set(job.functions) != set(code.functions)
        or job.verify_is_function != callable(verify)
        or isinstance(verify, str)
        or job.toolsets != code.count_toolsets()
        or (job.extras_only_read and not code.only_reads())
    ):
        needs = [*job.functions, *(["a verify function"] if job.verify_is_function else [])]
        needs += [f"{job.toolsets} toolsets or servers"] if job.toolsets else []
        raise Refused(
            "needs_caller_code",
            f"A resume keeps the run's tools and check. This run has {', '.join(needs) or 'none'} of the caller's "
            "Python; pass exactly that to Runtime.resume as `tools`, `mcp_servers` and `verify`.",
        )
    beyond = grants.beyond_caller([tool for tool in job.decision.tools if tool not in job.functions], caller, read_only)
    unallowed = (each for each in code.agents_servers if grants.why_no_server(each, Definition(""), caller, read_only))
    beyond += (f"the MCP server {server.name}" for server in unallowed)
    if beyond or ((job.verify or job.tests) and not grants.has_shell(caller, read_only)):
        raise Refused("not_allowed", f"The run uses {', '.join(beyond) or 'a check'}, which this caller may not use.")
    if not os.path.isdir(job.workspace):
        raise Refused("no_workspace", f"The run's workspace {job.workspace} is gone.")


def with_todays_rules(job: Job, host: HostRules, settings: Settings) -> Job:
    """Adds the rules that have been made since the launch. None is ever taken away."""
    sandbox = stricter(job.sandbox, settings.sandbox)
    return job._replace(
        deny_read=tuple(dict.fromkeys([*job.deny_read, *settings.deny_read, *host.deny_read])),
        deny_commands=tuple(dict.fromkeys([*job.deny_commands, *host.deny_commands])),
        protect=tuple(dict.fromkeys([*job.protect, *settings.protect, *host.protect, *protected_by(sandbox)])),
        sandbox=sandbox,
        sandbox_network=job.sandbox_network and settings.sandbox_network,
    )
