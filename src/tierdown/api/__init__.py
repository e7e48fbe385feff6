"""What every front calls, and the only place where the parts are wired together."""
