// Runs a kernel as the executor would, on every vector target and with several worker counts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "scull/executor/cpu/kernels/support/parallel.h"

namespace scull::cpu {

// Calls `test` once on each vector target of this machine.
void ForEachTarget(const std::function<void()>& test);

// Scratch full of NaN patterns, and a parallel-for that runs its tasks backwards on rotating
// workers, so that a dependence on either shows. Fails the test on a write past the scratch.
class TestWorkspace {
 public:
  TestWorkspace(size_t scratch_bytes, int workers);
  TestWorkspace(const TestWorkspace&) = delete;
  TestWorkspace& operator=(const TestWorkspace&) = delete;
  ~TestWorkspace();

  const Workspace& get() const { return workspace_; }

 private:
  std::vector<uint8_t> memory_;
  size_t scratch_bytes_;
  Workspace workspace_;
};

// Seeded values in [-1, 1).
std::vector<float> RandomFloats(int64_t count, uint32_t seed);

}  // namespace scull::cpu
