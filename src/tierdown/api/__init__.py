"""What the commands, the hosts and Python programs call: `Router`, `Runtime`, `Runs` and the `subagent` tool."""
