#!/usr/bin/env bash
# Runs the executor's tests, a busy Predictor and the server under ThreadSanitizer, in build-tsan/,
# with no suppression. It first shows that this set-up reports two planted races.
#
# The distribution's TBB is not instrumented, so its hand-overs would look like races. The same
# release is therefore built from Debian's source, into the cache folder.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

version=$(dpkg-query -W -f '${source:Version}' libtbb12)
readonly tbb=${XDG_CACHE_HOME:-$HOME/.cache}/scull/tbb-tsan-$version

build_tbb() {
  local work
  work=$(mktemp -d)
  mkdir -p "$work"/{lists/partial,sources}
  # apt gets the host's sources as source lists, and state of its own, so this needs no root.
  local file
  for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
    [[ -f $file ]] || continue
    sed 's/^deb /deb-src /; s/^Types:.*/Types: deb-src/' "$file" >"$work/sources/${file##*/}"
  done
  local apt=(apt-get -qq -o Dir::State="$work" -o Dir::Cache="$work" -o APT::Sandbox::User="$(id -un)"
    -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$work/sources")
  "${apt[@]}" update || true # One unreachable source fails it, although this may not need it.
  (cd "$work" && "${apt[@]}" source "onetbb=$version")
  cmake -S "$work"/onetbb-*/ -B "$work/build" -G Ninja -DCMAKE_BUILD_TYPE=RelWithDebInfo \
    -DTBB_SANITIZE=thread -DTBB_TEST=OFF -DTBB_STRICT=OFF -DTBB_ENABLE_IPO=OFF \
    -DCMAKE_LIBRARY_OUTPUT_DIRECTORY="$work/lib"
  cmake --build "$work/build" --target tbb
  mkdir -p "$tbb"
  find "$work" -name 'libtbb.so.12*' -exec cp -P -t "$tbb" {} +
  rm -rf "$work"
}

[[ -e $tbb/libtbb.so.12 ]] || build_tbb
cmake --preset tsan
cmake --build --preset tsan --target executor_test races_test serving_test

# Some kernels place memory where this sanitizer cannot follow, unless it is not randomised.
sanitized() {
  LD_LIBRARY_PATH=$tbb TSAN_OPTIONS=halt_on_error=1 setarch -R "build-tsan/bin/$1" --gtest_brief=1 \
    --gtest_filter="$2"
}

for planted in BetweenSteps InsideAKernel; do
  report=$(sanitized races_test "Planted.$planted" 2>&1) || true
  if [[ $report != *'SUMMARY: ThreadSanitizer: data race'*Join* ]]; then
    printf '%s\nraces: the race in Planted.%s went unreported\n' "$report" "$planted" >&2
    exit 1
  fi
done
sanitized races_test '-Planted.*'
sanitized executor_test '*'
sanitized serving_test '*'
echo "races: both planted races are reported, and nothing else" >&2
