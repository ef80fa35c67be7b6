#include "scull/tests/operators/harness.h"

#include <algorithm>
#include <cmath>

#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

constexpr double kFloat32Tolerance = 1e-5;
constexpr double kFloat64Tolerance = 1e-12;

// Never 0, so that values which cancel to nothing may keep their rounding errors.
double TypicalSize(const std::vector<double>& values) {
  double sum = 0;
  for (const double value : values) sum += std::isfinite(value) ? std::abs(value) : 0;
  return std::max(0.1, sum / static_cast<double>(values.size() + 1));
}

void ExpectTensor(const Tensor& actual, const Tensor& expected, double tolerance) {
  ASSERT_EQ(actual.dims(), expected.dims());
  const std::vector<double> got = DoublesOf(actual), wanted = DoublesOf(expected);
  const double typical = TypicalSize(wanted);
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    ASSERT_TRUE(std::isfinite(wanted[i]) &&
                std::abs(got[i] - wanted[i]) <= tolerance * (std::abs(wanted[i]) + typical))
        << Text("element ", i, " of ", actual, " is ", got[i], ", expected ", wanted[i]);
  }
}

}  // namespace

absl::StatusOr<TensorMap> Results(const Executor& executor, const Program& program,
                                  const TensorMap& values) {
  return Fetch(executor, program, values, ResultNames(program));
}

absl::StatusOr<TensorMap> Results(const Builder& builder, const TensorMap& values) {
  SCULL_ASSIGN_OR_RETURN(TensorMap all, FirstState(builder));
  for (const auto& [name, value] : values) all[name] = value;
  return Results(FastExecutor(), builder.Build()->main, all);
}

absl::StatusOr<TensorMap> FirstState(const Builder& builder) {
  SCULL_ASSIGN_OR_RETURN(const ProgramPair programs, builder.Build());
  Scope scope;
  SCULL_RETURN_IF_ERROR(FastExecutor().Run(programs.startup, {}, {}, scope).status());
  return scope.GetAll();
}

std::vector<std::string> KernelsOf(const Executor& executor, const Program& program,
                                   const TensorMap& values) {
  const absl::StatusOr<PlanSummary> plan =
      executor.Compile(program, OfKind(program, VarKind::kInput, values), ResultNames(program));
  EXPECT_OK(plan);
  std::vector<std::string> kernels;
  for (const StepSummary& step : plan.value_or(PlanSummary()).steps) kernels.push_back(step.kernel);
  return kernels;
}

const Executor& FastExecutor() {
  static const Executor executor({.threads = 1});
  return executor;
}

const Executor& LoweringExecutor() {
  static const Executor executor({.threads = 1, .passes = {.fast_kernels = false}});
  return executor;
}

void ExpectClose(const TensorMap& actual, const TensorMap& expected, double least_tolerance) {
  for (const auto& [name, wanted] : expected) {
    SCOPED_TRACE(name);
    ASSERT_TRUE(actual.contains(name));
    const DType dtype = actual.at(name).dtype();
    const double rounding = dtype == DType::kFloat32 ? kFloat32Tolerance : kFloat64Tolerance;
    ExpectTensor(actual.at(name), wanted, IsFloat(dtype) ? std::max(rounding, least_tolerance) : 0);
  }
}

void ExpectFiniteDifferences(const Program& program, const TensorMap& values) {
  constexpr double kStep = 1e-5, kTolerance = 1e-6;
  ASSERT_OK_AND_ASSIGN(const TensorMap results, Results(FastExecutor(), program, values));
  for (const auto& [name, gradient] : results) {
    if (!name.starts_with("d.") || gradient.dtype() != DType::kFloat64) continue;
    SCOPED_TRACE("finite differences of " + name);
    TensorMap moved = values;
    Tensor& source = moved.at(name.substr(2));
    source = *source.Cast(DType::kFloat64);
    std::vector<double> slopes(source.size());
    for (int64_t i = 0; i < source.size(); ++i) {
      const double centre = source.At(i);
      for (const double step : {kStep, -kStep}) {
        source.mutable_data<double>()[i] = centre + step;
        ASSERT_OK_AND_ASSIGN(const TensorMap run, Fetch(FastExecutor(), program, moved, {"loss"}));
        slopes[i] += run.at("loss").At(0) / (2 * step);
      }
      source.mutable_data<double>()[i] = centre;
    }
    ExpectTensor(gradient, TensorOf(source.dims(), slopes, DType::kFloat64), kTolerance);
  }
}

}  // namespace scull
