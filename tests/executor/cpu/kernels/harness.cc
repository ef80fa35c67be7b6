#include "scull/tests/executor/cpu/kernels/harness.h"

#include <algorithm>
#include <random>

#include "gtest/gtest.h"
#include "scull/executor/cpu/kernels/support/targets.h"

namespace scull::cpu {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kGuardBytes = 1024;
constexpr uint8_t kPoison = 0xff;

void RunBackwards(void* context, int64_t tasks, Parallel::Body body, const void* closure) {
  const int workers = static_cast<const Parallel*>(context)->workers;
  for (int64_t task = tasks - 1; task >= 0; --task) {
    body(closure, task, static_cast<int>(task % workers));
  }
}

}  // namespace

void ForEachTarget(const std::function<void()>& test) {
  for (const VectorTarget& target : VectorTargets()) {
    SCOPED_TRACE(target.name);
    testing::Test::RecordProperty(target.name, "ran");  // For --gtest_output.
    UseVectorTarget(target.id);
    test();
  }
  UseVectorTarget(0);
}

TestWorkspace::TestWorkspace(size_t scratch_bytes, int workers)
    : memory_(scratch_bytes + kAlignment + kGuardBytes, kPoison), scratch_bytes_(scratch_bytes) {
  const size_t misalignment = reinterpret_cast<uintptr_t>(memory_.data()) % kAlignment;
  workspace_.scratch = memory_.data() + (kAlignment - misalignment);
  workspace_.parallel = {.workers = workers, .run = RunBackwards, .context = &workspace_.parallel};
}

TestWorkspace::~TestWorkspace() {
  const uint8_t* guard = static_cast<const uint8_t*>(workspace_.scratch) + scratch_bytes_;
  EXPECT_EQ(std::count(guard, guard + kGuardBytes, kPoison), kGuardBytes)
      << "the kernel wrote past its scratch";
}

std::vector<float> RandomFloats(int64_t count, uint32_t seed) {
  std::mt19937 generator(seed);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(generator() >> 8) * 0x1p-23F - 1;
  return values;
}

}  // namespace scull::cpu
