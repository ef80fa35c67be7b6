// Derivatives of the first three orders through every op that has a record.
//
// The value h0 is a curved function of the op's outputs. Each later h is the derivative of the one
// before it along a direction of its own, so it can be compared with a difference of that one.
#include <cmath>
#include <random>

#include "scull/framework/backward.h"
#include "scull/framework/op_def.h"
#include "scull/framework/primitives.h"
#include "scull/framework/transforms.h"
#include "scull/operators/standard_ops.h"
#include "scull/tests/operators/harness.h"
#include "scull/tests/support/matchers.h"
#include "scull/tools/conform/op_trial.h"

namespace scull {
namespace {

constexpr int kOrders = 3;

struct Derivatives {
  Program program;
  TensorMap values;
  std::vector<std::string> sources;  // The inputs that the directions move.
};

std::string DirectionName(int order, const std::string& source) {
  return Text("direction", order, ".", source);
}

// Each "h" is asked for as a model would ask. "trained" is h2 again, from a backward pass.
absl::StatusOr<Derivatives> BuildDerivatives(const OpTrial& trial, DType dtype) {
  SCULL_ASSIGN_OR_RETURN(const OpTrial::Built built, trial.Build());
  std::vector<std::string> outputs = ResultNames(built.program);
  std::erase_if(outputs, [](const std::string& name) { return name.starts_with("d."); });
  SCULL_ASSIGN_OR_RETURN(const Program forward, Prune(built.program, outputs));
  Builder builder(StandardOps());
  const NamedVars vars = builder.Append({.main = forward});
  Derivatives result{.values = built.values};
  std::mt19937 random(7);
  const auto noise = [&](const std::string& name, const Var& like) {
    std::vector<double> elements(ElementCount(ToInts(like.shape())));
    for (double& element : elements) element = static_cast<double>(random() % 2048) / 1024 - 1;
    result.values[name] = TensorOf(ToInts(like.shape()), elements);
    return builder.Input(name, like.dtype(), like.shape());
  };
  const auto total = [](const Var& x) { return ReduceSum(Cast(x, DType::kFloat64)); };

  Var h = builder.Scalar(0, DType::kFloat64);
  for (const std::string& name : outputs) {
    const Var& y = vars.at(name);
    if (IsFloat(y.dtype())) h = h + total(Sin(0.25 * y + noise("phase." + name, y)));
  }
  builder.Name("h0", h);
  Vars sources;
  for (const VarDesc& input : forward.VarsOfKind(VarKind::kInput)) {
    if (input.type.dtype != dtype) continue;
    sources.push_back(vars.at(input.name));
    result.sources.push_back(input.name);
  }
  for (int order = 1; order <= kOrders; ++order) {
    for (const Var& source : sources) noise(DirectionName(order, source.name()), source);
    const auto derivative = [&] {
      const Vars gradients = Gradients(h, sources);
      Var sum = builder.Scalar(0, DType::kFloat64);
      for (size_t i = 0; i < sources.size(); ++i) {
        const Var direction = builder.Find(DirectionName(order, sources[i].name()));
        if (gradients[i]) sum = sum + total(gradients[i] * direction);
      }
      return sum;
    };
    if (order == 2) {
      const auto in_role = builder.InRole(Role::kBackward);
      builder.Name("trained", derivative());
    }
    h = builder.Name(Text("h", order), derivative());
  }
  SCULL_ASSIGN_OR_RETURN(const ProgramPair programs, builder.Build());
  result.program = programs.main;
  return result;
}

TensorMap Moved(const Derivatives& built, int order, double step) {
  TensorMap values = built.values;
  for (const std::string& source : built.sources) {
    const Tensor& direction = values.at(DirectionName(order, source));
    std::vector<double> elements = DoublesOf(values.at(source));
    for (int64_t i = 0; i < direction.size(); ++i) elements[i] += step * direction.At(i);
    values[source] = TensorOf(direction.dims(), elements, DType::kFloat64);
  }
  return values;
}

void ExpectDifferences(const Derivatives& built, const Program& program) {
  constexpr double kStep = 1e-6, kTolerance = 1e-6;
  std::vector<std::string> names;
  for (int order = 0; order <= kOrders; ++order) names.push_back(Text("h", order));
  ASSERT_OK_AND_ASSIGN(const TensorMap exact, Fetch(FastExecutor(), program, built.values, names));
  for (int order = 1; order <= kOrders; ++order) {
    double slope = 0;
    for (const double step : {kStep, -kStep}) {
      ASSERT_OK_AND_ASSIGN(const TensorMap moved,
                           Fetch(FastExecutor(), program, Moved(built, order, step), names));
      slope += moved.at(names[order - 1]).At(0) / (2 * step);
    }
    EXPECT_NEAR(exact.at(names[order]).At(0), slope, kTolerance * (1 + std::abs(slope)))
        << "derivative " << order;
  }
}

class HigherDerivativesTest : public testing::Test {
 public:
  explicit HigherDerivativesTest(OpRecord record) : record_(std::move(record)) {}

  void TestBody() override {
    for (size_t i = 0; i < record_.cases.size() && !HasFailure(); ++i) {
      SCOPED_TRACE(Text("case ", i));
      if (record_.cases[i].smooth) Check(record_.cases[i]);
    }
  }

 private:
  void Check(const OpCase& op_case) const {
    ASSERT_OK_AND_ASSIGN(const Derivatives wide,
                         BuildDerivatives({record_, op_case, DType::kFloat64, 2}, DType::kFloat64));
    ExpectDifferences(wide, wide.program);
    if (record_.test_reference) {
      SCOPED_TRACE("cloned for test");
      ASSERT_OK_AND_ASSIGN(const Program test, CloneForTest(wide.program));
      ExpectDifferences(wide, test);
    }
    ASSERT_OK_AND_ASSIGN(const TensorMap exact,
                         Fetch(FastExecutor(), wide.program, wide.values, {"h2", "trained"}));
    ExpectClose(exact, {{"trained", exact.at("h2")}}, 1e-9);

    // Only float32 runs in the fast kernels.
    ASSERT_OK_AND_ASSIGN(const Derivatives narrow,
                         BuildDerivatives({record_, op_case, DType::kFloat32, 2}, DType::kFloat32));
    if (narrow.sources != wide.sources) return;
    ASSERT_OK_AND_ASSIGN(const TensorMap fast,
                         Fetch(FastExecutor(), narrow.program, narrow.values, {"trained"}));
    const double expected = exact.at("h2").At(0);
    EXPECT_NEAR(fast.at("trained").At(0), expected, 1e-3 * (1 + std::abs(expected)));
  }

  OpRecord record_;
};

const bool kOrdersRegistered = [] {
  for (const OpRecord& record : OpRecords()) {
    const OpDef* def = StandardOps().Find(record.type);
    if (!Includes(record.takes, DType::kFloat64) || record.cases.front().inputs.empty() ||
        def == nullptr || def->stops_gradient() || def->writes_state()) {
      continue;
    }
    testing::RegisterTest("HigherDerivativesTest", record.type.c_str(), nullptr, nullptr, __FILE__,
                          __LINE__, [record] { return new HigherDerivativesTest(record); });
  }
  return true;
}();

}  // namespace
}  // namespace scull
