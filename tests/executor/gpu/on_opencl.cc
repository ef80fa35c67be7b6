#include "scull/tests/executor/gpu/on_opencl.h"

#include <cstdlib>
#include <cstring>
#include <set>

#include "scull/framework/backward.h"
#include "scull/tests/support/opencl_environment.h"

// PoCL and its compiler leak, which LeakSanitizer would blame on the test.
extern "C" const char* __lsan_default_suppressions() {
  return "leak:libpocl\nleak:libLLVM\nleak:libclang-cpp";
}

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

void OpenCl::SetUp() {
  if (!SCULL_HAS_OPENCL) GTEST_SKIP() << "Scull was built without its OpenCL plug-in";
  // A test that runs another in a new process may have chosen a folder for it.
  UseTestOpenCl();
}

bool IsSimulated() { return std::getenv("OCLGRIND_CHECK_API") != nullptr; }

void ExpectAllOnOpenCl(const PlanSummary& plan) {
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

void Comparison::Check(const std::vector<std::string>& kernels) {
  ASSERT_OK_AND_ASSIGN(const ProgramPair programs, builder.Build());
  const std::vector<std::string> names = NamesOf(fetches_);
  const Executor cpu({.passes = {.winograd = false}}), opencl({.device = "opencl"});
  ASSERT_OK_AND_ASSIGN(const PlanSummary plan, opencl.Compile(programs.main, feeds_, names));
  ExpectAllOnOpenCl(plan);
  std::set<std::string> used;
  for (const StepSummary& step : plan.steps) used.insert(step.kernel);
  EXPECT_THAT(used, testing::IsSupersetOf(kernels));

  Scope cpu_scope, opencl_scope;
  ASSERT_OK(cpu.Run(programs.startup, {}, {}, cpu_scope));
  ASSERT_OK(cpu.Run(programs.startup, {}, {}, opencl_scope));
  // The second run shows what the first wrote to state, and finds its leftovers in the scratch.
  for (int run = 0; run < (IsSimulated() ? 1 : 2); ++run) {
    ASSERT_OK_AND_ASSIGN(const auto expected, cpu.Run(programs.main, feeds_, names, cpu_scope));
    ASSERT_OK_AND_ASSIGN(const auto actual, opencl.Run(programs.main, feeds_, names, opencl_scope));
    for (size_t i = 0; i < names.size(); ++i) {
      const auto& [label, tolerance, floor] = results_[i];
      EXPECT_TRUE(Agrees(actual[i], expected[i], tolerance, floor)) << label << ", run " << run;
    }
  }
}

}  // namespace scull

// PoCL and its LLVM leak in this process too.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" int __lsan_is_turned_off() { return 1; }
