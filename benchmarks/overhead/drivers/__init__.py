"""One program for each Python contender. A peer's runs in its own environment, which has no tierdown."""
