#!/usr/bin/env bash
# Cross-compiles the device build for 64-bit Arm into build-aarch64/, and checks it under qemu-user:
# the kernels' tests, LeNet's first losses against those of a command built for this machine, a
# bundle, and the errors for the parts that it lacks.
#
# Usage: cmake/cross.sh [--sysroot-only | NATIVE_COMMAND]     (by default build/bin/scull)
set -euo pipefail

fail() {
  echo "cross: $*" >&2
  exit 1
}

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
readonly sysroot=${XDG_CACHE_HOME:-$HOME/.cache}/scull/sysroot-arm64
readonly build=$root/build-aarch64 steps=30 tolerance=1e-4

make_sysroot() {
  "$root/cmake/sysroot.sh" "$sysroot" libc6-dev libstdc++6 libprotobuf-dev libabsl-dev \
    libgoogle-glog-dev libgflags-dev libtbb-dev libhwy-dev libyaml-cpp-dev nlohmann-json3-dev \
    libxxhash-dev zlib1g-dev libzip-dev libutf8proc-dev libonig-dev libuchardet-dev libgtest-dev libgmock-dev
}

on_arm() { qemu-aarch64 -L "$sysroot" "$@"; }

# train FOLDER THREADS COMMAND...: prints each step's loss.
train() {
  local folder=$1 threads=$2
  shift 2
  "$@" train "$root/examples/lenet/lenet.yaml" run.model_dir="$folder" run.max_steps=$steps \
    run.log_steps=1 run.threads="$threads" data.eval=null data.validation=0.002 \
    >"$folder.log" 2>&1 || fail "LeNet did not train: $(tail -n 5 "$folder.log")"
  sed -n '/"split": *"train"/s/.*"loss": *\([^,}]*\).*/\1/p' "$folder/metrics.jsonl"
}

check_lenet() {
  local runs=$build/lenet
  rm -rf "$runs"
  mkdir "$runs"
  train "$runs/native" 2 "$native" >"$runs/native.losses"
  train "$runs/arm" 2 on_arm "$build/bin/scull" >"$runs/arm.losses"
  train "$runs/arm_alone" 1 on_arm "$build/bin/scull" >"$runs/arm_alone.losses"
  cmp "$runs"/{arm,arm_alone}/export/final/weights.safetensors ||
    fail "one thread and two give different weights"
  paste "$runs"/{native,arm}.losses | awk -v steps=$steps -v tolerance=$tolerance '
    NR == 1 { first = $2 }
    NF == 2 && $2 ~ /^[0-9]/ { ++count; last = $2; gap = $1 > $2 ? $1 - $2 : $2 - $1 }
    gap > worst { worst = gap }
    END {
      printf "cross: in %d steps the loss went from %.4f to %.4f, within %.1e of the native one\n",
             count, first, last, worst
      exit !(count == steps && last < first && worst <= tolerance)
    }' || fail "expected $steps falling losses within $tolerance; see $runs"
}

# The native command bundles its int8 LeNet with this build's kernels.
check_bundle() {
  local runs=$build/lenet images=/usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
  "$native" quantize "$runs/native/export/final" "$runs/int8" --calibration="$images" >/dev/null
  "$native" bundle "$runs/int8" "$runs/lenet" --only=class --cxx=aarch64-linux-gnu-g++ \
    --kernels="$build/lib/scull/libscull_bundle_kernels.a" >/dev/null
  aarch64-linux-gnu-gcc -static "$root/tests/package/classify.c" -I"$runs/lenet" -L"$runs/lenet" \
    -llenet -lstdc++ -lm -o "$runs/classify"
  gzip -dc "$images" >"$runs/images"
  truncate -s $((16 + 200 * 28 * 28)) "$runs/images"
  "$native" predict "$runs/int8" --input="$images" --output="$runs/native.csv"
  on_arm "$runs/classify" <"$runs/images" | cmp - <(sed -n 2,201p "$runs/native.csv" | cut -d, -f2) ||
    fail "the bundle's classes are not the native ones"
  echo "cross: an int8 bundle gives the native classes for 200 images"
}

# expect_refusal OPTION COMMAND...: the command fails, and names the option that this build lacks.
expect_refusal() {
  local message
  ! message=$("${@:2}" 2>&1) || fail "it succeeded without $1: ${*:2}"
  [[ $message == *"$1"* ]] || fail "the error does not name $1: $message"
}

check_missing_parts() {
  local scull=(on_arm "$build/bin/scull") runs=$build/lenet
  local model=$runs/arm/export/final
  mkdir -p "$runs"/photos/{a,b}
  printf '\x89PNG\r\n\x1A\n' | tee "$runs"/photos/{a,b}/{1,2}.png >/dev/null
  echo 'data: {train: photos/}' >"$runs/photos.yaml"
  "$native" convert "$model" "$runs/lenet.onnx" 2>/dev/null
  expect_refusal SCULL_WITH_IMAGE_CODECS "${scull[@]}" train "$runs/photos.yaml"
  expect_refusal SCULL_WITH_IMPORTERS "${scull[@]}" inspect "$runs/lenet.onnx"
  expect_refusal SCULL_WITH_IMPORTERS "${scull[@]}" convert "$model" "$runs/other.onnx"
  expect_refusal SCULL_WITH_OPENCL "${scull[@]}" devices --device=opencl
  OMPI_COMM_WORLD_SIZE=2 expect_refusal SCULL_WITH_MPI "${scull[@]}" train "$runs/photos.yaml"
}

if (($# > 1)) || [[ ${1:-} == -* && $1 != --sysroot-only ]]; then
  echo "Usage: $0 [--sysroot-only | NATIVE_COMMAND]" >&2
  exit 2
fi
if [[ ${1:-} == --sysroot-only ]]; then
  make_sysroot
  exit
fi
native=${1:-$root/build/bin/scull}
[[ -x $native ]] || fail "there is no $native to compare with; ./dev build makes one"
for program in aarch64-linux-gnu-g++:g++-aarch64-linux-gnu qemu-aarch64:qemu-user; do
  command -v "${program%:*}" >/dev/null || fail "there is no ${program%:*}; install ${program#*:}"
done

make_sysroot
cmake -S "$root" --preset aarch64 -DSCULL_BUILD_TESTS=ON
cmake --build "$build" --target kernels_test scull scull_c

on_arm "$build/bin/kernels_test" --gtest_brief=1 --gtest_output="json:$build/kernels_test.json"
grep -qi '"NEON[a-z0-9_]*": "ran"' "$build/kernels_test.json" || fail "no test ran on NEON"
check_lenet
check_bundle
check_missing_parts

for file in bin/scull lib/libscull.so; do
  aarch64-linux-gnu-strip -o "$build/stripped" "$build/$file"
  echo "cross: stripped, $file is $(stat -c %s "$build/stripped") bytes"
done
