"""What happened and what it cost: the report, its advice, and eval."""
