"""`PreToolUse` hooks that step Claude Code's and Codex's own subagents down."""
