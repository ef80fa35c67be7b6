#!/usr/bin/env bash
# Runs .ci/check_skips.sh on what the real ctest, whose path is the argument, reports.
set -euo pipefail

ctest=$1
check=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)/.ci/check_skips.sh
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

cat >CTestTestfile.cmake <<'END'
add_test(Suite.Passes true)
add_test(Suite.Skips sh -c "exit 77")
set_tests_properties(Suite.Skips PROPERTIES SKIP_RETURN_CODE 77)
END
"$ctest" --output-junit "$folder/results.xml" >/dev/null

echo Suite.Skips >expected
"$check" results.xml expected

echo Suite.Other >expected
if "$check" results.xml expected 2>complaint; then
  echo "an unexpected skip was accepted" >&2
  exit 1
fi
grep -qx Suite.Skips complaint
