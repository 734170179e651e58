#!/usr/bin/env bash
# Runs the README's test command word for word in a clone of the last commit, so with no extra.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone -q "$(dirname "$0")/.." "$work"
cd "$work"

command=$(grep -m1 '^python3 .*pytest' README.md)
echo "$command"
env -u ROBOTMEM_TEST_POSTGRES -u ROBOTMEM_TESTS_MUST_ALL_RUN sh -c "$command"
