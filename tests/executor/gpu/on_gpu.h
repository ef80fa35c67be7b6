// Runs the same thing on a GPU back end and on the CPU. The tests of this folder are built into one
// program for each back end, whose own folder defines kGpu and the fixture.
#pragma once

#include <string>
#include <vector>

#include "scull/operators/operators.h"
#include "scull/tests/support/programs.h"

namespace scull {

// The name of the device.
extern const std::string kGpu;

// Keeps every cache in the build folder.
class Gpu : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;
};

// Whether Oclgrind, which is about a thousand times slower than a device, runs the kernels.
bool IsSimulated();

// Only checks may stay on the CPU.
void ExpectAllOnGpu(const PlanSummary& plan);

// Gathers results into one program.
class Comparison {
 public:
  Var Input(const Tensor& value);
  // Seeded floats in [-1, 1), or whole numbers in [low, high).
  Var Floats(const Ints& dims);
  Var Integers(const Ints& dims, int64_t low, int64_t high, DType dtype = DType::kInt64);

  // A tolerance is relative to each element's size, or to `floor` if that is larger. With none, the
  // bits must be equal, except that any NaN matches another.
  void Add(const std::string& label, const Var& result, double tolerance = 0, double floor = 1);
  // Also the gradients for `inputs`, from a random one for `result`.
  void AddWithGradients(const std::string& label, const Var& result, const Vars& inputs,
                        double tolerance);

  // Compares the results of two runs. The GPU must have run each of `kernels`. The precision is the
  // GPU's; the CPU's is float32.
  void Check(const std::vector<std::string>& kernels,
             RunPrecision precision = RunPrecision::kFloat32);

  Builder builder{StandardOps()};

 private:
  struct Result {
    std::string label;
    double tolerance, floor;
  };

  TensorMap feeds_;
  Vars fetches_;
  std::vector<Result> results_;
};

}  // namespace scull
