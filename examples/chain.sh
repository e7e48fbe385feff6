#!/bin/sh
# Plan, implement, review. Each step is given the answers of those that it needs.
set -eu
tierdown batch chain.jsonl --dry-run
tierdown batch chain.jsonl --budget-cost 1
