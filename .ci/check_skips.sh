#!/usr/bin/env bash
# Usage: check_skips.sh RESULTS EXPECTED
# Fails if a test in RESULTS, which is ctest's JUnit file, did not run and is not listed in EXPECTED.
# A test skips when something that it needs is missing, and would otherwise pass for a green one.
set -euo pipefail

results=$1 expected=$2
if ! grep -q '<testcase ' "$results"; then
  echo "$results lists no tests" >&2
  exit 1
fi
skipped=$(sed -nE 's/.*<testcase name="([^"]*)".* status="(notrun|disabled)".*/\1/p' "$results")
unexpected=$(grep -vxFf "$expected" <<<"$skipped" || true)
if [[ -n $unexpected ]]; then
  echo "These tests were skipped, and $expected does not list them:" >&2
  echo "$unexpected" >&2
  exit 1
fi
