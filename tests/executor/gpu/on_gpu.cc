#include "scull/tests/executor/gpu/on_gpu.h"

#include <cstdlib>
#include <cstring>
#include <set>

#include "scull/framework/backward.h"

namespace scull {
namespace {

testing::AssertionResult Agrees(const Tensor& actual, const Tensor& expected, double tolerance,
                                double floor) {
  if (actual == expected) return testing::AssertionSuccess();
  if (actual.dtype() != expected.dtype() || actual.dims() != expected.dims())
    return testing::AssertionFailure() << ToString(actual) << " is not " << ToString(expected);
  const std::vector<double> got = ValuesOf(actual), wanted = ValuesOf(expected);
  const size_t size = SizeOf(actual.dtype());
  for (size_t i = 0; i < got.size(); ++i) {
    const double allowed = tolerance * std::max(floor, std::abs(wanted[i]));
    if (std::memcmp(actual.bytes() + i * size, expected.bytes() + i * size, size) == 0 ||
        (std::isnan(got[i]) && std::isnan(wanted[i])) ||
        (tolerance > 0 && std::isfinite(wanted[i]) && std::abs(got[i] - wanted[i]) <= allowed)) {
      continue;
    }
    return testing::AssertionFailure()
           << "element " << i << " of " << ToString(actual) << " is " << got[i] << ", not "
           << wanted[i] << ": off by " << got[i] - wanted[i];
  }
  return testing::AssertionSuccess();
}

}  // namespace

bool IsSimulated() { return std::getenv("OCLGRIND_CHECK_API") != nullptr; }

void ExpectAllOnGpu(const PlanSummary& plan) {
  EXPECT_FALSE(plan.steps.empty());
  for (const StepSummary& step : plan.steps) {
    EXPECT_TRUE(step.device != "cpu" || step.kernel == "check")
        << step.kernel << " " << step.name << " is on the CPU: " << step.reason;
  }
}

Var Comparison::Input(const Tensor& value) {
  const std::string name = Text("input", feeds_.size());
  feeds_[name] = value;
  return builder.Input(name, value.dtype(), Shape(value.dims().begin(), value.dims().end()));
}

Var Comparison::Floats(const Ints& dims) { return Input(RandomTensor(dims, feeds_.size())); }

Var Comparison::Integers(const Ints& dims, int64_t low, int64_t high, DType dtype) {
  std::mt19937_64 generator(feeds_.size());
  std::vector<int64_t> values(ElementCount(dims));
  for (int64_t& value : values) value = low + static_cast<int64_t>(generator() % (high - low));
  return Input(Tensor::FromValues(dims, values)->Cast(dtype).value());
}

void Comparison::Add(const std::string& label, const Var& result, double tolerance, double floor) {
  fetches_.push_back(result);
  results_.push_back({label, tolerance, floor});
}

void Comparison::AddWithGradients(const std::string& label, const Var& result, const Vars& inputs,
                                  double tolerance) {
  ASSERT_OK(builder.status());
  Add(label, result, tolerance);
  Ints dims;
  for (const Dim& dim : result.shape()) dims.push_back(dim.value());
  for (int i = 0; const Var& gradient : Pullback(builder, {result}, {Floats(dims)}, inputs))
    Add(Text(label, ", gradient ", i++), gradient, tolerance);
}

void Comparison::Check(const std::vector<std::string>& kernels, RunPrecision precision) {
  ASSERT_OK_AND_ASSIGN(const ProgramPair programs, builder.Build());
  const std::vector<std::string> names = NamesOf(fetches_);
  const Executor cpu({.passes = {.winograd = false}}),
      gpu({.device = kGpu, .precision = precision});
  ASSERT_OK_AND_ASSIGN(const PlanSummary plan, gpu.Compile(programs.main, feeds_, names));
  ExpectAllOnGpu(plan);
  std::set<std::string> used;
  for (const StepSummary& step : plan.steps) used.insert(step.kernel);
  EXPECT_THAT(used, testing::IsSupersetOf(kernels));

  Scope cpu_scope, gpu_scope;
  ASSERT_OK(cpu.Run(programs.startup, {}, {}, cpu_scope));
  ASSERT_OK(cpu.Run(programs.startup, {}, {}, gpu_scope));
  // The second run shows what the first wrote to state, and finds its leftovers in the scratch.
  for (int run = 0; run < (IsSimulated() ? 1 : 2); ++run) {
    ASSERT_OK_AND_ASSIGN(const auto expected, cpu.Run(programs.main, feeds_, names, cpu_scope));
    ASSERT_OK_AND_ASSIGN(const auto actual, gpu.Run(programs.main, feeds_, names, gpu_scope));
    for (size_t i = 0; i < names.size(); ++i) {
      const auto& [label, tolerance, floor] = results_[i];
      EXPECT_TRUE(Agrees(actual[i], expected[i], tolerance, floor)) << label << ", run " << run;
    }
  }
}

}  // namespace scull
