// The generic tests that each op's record drives.
#include <cstdint>
#include <set>

#include "absl/strings/str_replace.h"
#include "scull/framework/op_def.h"
#include "scull/framework/transforms.h"
#include "scull/operators/standard_ops.h"
#include "scull/tests/executor/cpu/kernels/harness.h"
#include "scull/tests/operators/harness.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/support/programs.h"
#include "scull/tools/conform/op_trial.h"

namespace scull {
namespace {

using enum DType;

std::multiset<std::string>& RecordedTypes() {
  static std::multiset<std::string> types;
  return types;
}

constexpr int64_t kAbsurdInts[] = {-1, 0, 7, int64_t{1} << 40, INT64_MAX, INT64_MIN};

std::vector<Ints> AbsurdLists(const Ints& list) {
  std::vector<Ints> lists = {{}, {1}, Ints(list.size() + 1, 1), Ints(20, 1)};
  for (const int64_t value : kAbsurdInts) {
    lists.emplace_back(std::max<size_t>(list.size(), 1), value);
    for (size_t i = 0; i < list.size(); ++i) lists.push_back(With(list, i, value));
  }
  return lists;
}

std::vector<Attr> AbsurdValues(const Attr& attr) {
  std::vector<Attr> values = {"", "nonsense", kNan, kInf, -0.5, Tensor()};
  values.insert(values.end(), std::begin(kAbsurdInts), std::end(kAbsurdInts));
  const Ints list = attr.kind() == AttrKind::kShape ? ToInts(attr.as<Shape>()) : attr.as<Ints>();
  if (attr.kind() == AttrKind::kShape || attr.kind() == AttrKind::kInts) {
    for (const Ints& changed : AbsurdLists(list)) values.emplace_back(changed);
  }
  return values;
}

std::vector<OpInput> WrongInputs(const OpInput& input) {
  const Ints dims = ToInts(Substitute(input.shape, {{"n", 3}}));
  std::vector<Ints> shapes = {{}, {2}, {2, 2}, Ints(dims.size() + 1, 2), Ints(9, 2), Ints(17, 1)};
  for (size_t i = 0; i < dims.size(); ++i) {
    for (const int64_t size : Ints{0, 1, dims[i] + 1}) shapes.push_back(With(dims, i, size));
  }
  std::vector<OpInput> inputs;
  for (const Ints& shape : shapes) inputs.emplace_back(input).shape = ToShape(shape);
  for (const DType dtype : {kFloat64, kBool, kUInt8, kInt64}) {
    inputs.emplace_back(input).dtype = dtype;
  }
  return inputs;
}

class OpTest : public testing::Test {
 public:
  explicit OpTest(OpRecord record) : record_(std::move(record)) {}

  void TestBody() override {
    def_ = StandardOps().Find(record_.type);
    ASSERT_NE(def_, nullptr);
    ASSERT_FALSE(record_.cases.empty());
    ASSERT_EQ(def_->gradient() != nullptr, record_.derivative == kDifferentiable);
    ASSERT_EQ(def_->stops_gradient(), record_.derivative == kStopsGradient);
    ASSERT_EQ(def_->test_form() != nullptr, record_.test_reference != nullptr);
    for (size_t i = 0; i < record_.cases.size() && !HasFailure(); ++i) {
      SCOPED_TRACE(Text("case ", i));
      const OpCase& op_case = record_.cases[i];
      CheckValuesInEveryType(op_case);
      CheckGradients(op_case);
      CheckFastKernel(op_case);
      CheckBatches(op_case);
      CheckViews(op_case);
      CheckRoundTrips(op_case);
      CheckTestForm(op_case);
    }
    CheckWrongOperands(record_.cases.front());
    CheckWrongOperands(record_.cases.back());
  }

 private:
  bool TakesType(DType dtype) const { return Includes(record_.takes, dtype); }
  DType UsualType() const { return TakesType(kFloat32) ? kFloat32 : kInt32; }

  void ExpectOutputs(const TensorMap& results, const Arrays& outputs) const {
    ASSERT_GE(std::ssize(outputs), def_->least_outputs());
    ASSERT_FALSE(results.contains(Text("y", outputs.size())));
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::string name = def_->writes_state() ? "next.y" : Text("y", i);
      EXPECT_STREQ(DTypeName(results.at(name).dtype()), DTypeName(outputs[i].dtype)) << name;
      ExpectClose(results, {{name, ToTensor(outputs[i])}});
    }
  }

  // On every vector target: the outputs against the reference, and the rest against `expected`.
  void ExpectRight(const OpTrial& trial, Form form, const Executor& executor = FastExecutor(),
                   const TensorMap& expected = {}) const {
    ASSERT_OK_AND_ASSIGN(const auto built, trial.Build(form));
    const Arrays outputs = record_.reference(trial.operands(), trial.attrs());
    cpu::ForEachTarget([&] {
      ASSERT_OK_AND_ASSIGN(const TensorMap results, Results(executor, built.program, built.values));
      ExpectOutputs(results, outputs);
      ExpectClose(results, expected);
    });
  }

  // The gradients of the same case in float64, which no fast kernel takes.
  TensorMap ExactGradients(const OpTrial& float64_trial) const {
    if (record_.derivative == kNoGradient) return {};
    const absl::StatusOr<OpTrial::Built> built = float64_trial.Build();
    const absl::StatusOr<TensorMap> results =
        built.ok() ? Results(FastExecutor(), built->program, built->values) : built.status();
    EXPECT_OK(results);
    TensorMap gradients = results.value_or(TensorMap());
    std::erase_if(gradients, [](const auto& entry) { return !entry.first.starts_with("d."); });
    return gradients;
  }

  // An op on 16-bit floats rounds once. The ops of a body or a function each round, so those are
  // held to four roundings of their largest result.
  void ExpectRoundedFloat32Results(const OpCase& op_case, DType half) const {
    ASSERT_OK_AND_ASSIGN(auto narrow, OpTrial(record_, op_case, half).Build());
    ASSERT_OK_AND_ASSIGN(const auto wide, OpTrial(record_, op_case, kFloat32).Build());
    for (auto& [name, value] : narrow.values)
      value = *value.Cast(narrow.program.FindVar(name)->type.dtype);
    ASSERT_OK_AND_ASSIGN(const TensorMap results,
                         Results(FastExecutor(), narrow.program, narrow.values));
    ASSERT_OK_AND_ASSIGN(const TensorMap exact,
                         Results(FastExecutor(), wide.program, narrow.values));
    const double rounding = half == DType::kBFloat16 ? 0x1p-8 : 0x1p-11;
    for (const auto& [name, result] : results) {
      if (name.starts_with("d.")) continue;
      const Tensor expected = *exact.at(name).Cast(result.dtype());
      if (record_.bodies || record_.function) {
        EXPECT_TRUE(IsClose(result, expected, 4 * rounding)) << name;
      } else {
        EXPECT_THAT(DoublesOf(result),
                    testing::Pointwise(testing::NanSensitiveDoubleEq(), DoublesOf(expected)))
            << name;
      }
    }
  }

  void CheckValuesInEveryType(const OpCase& op_case) const {
    const bool varies = std::ranges::any_of(op_case.inputs, [](auto& x) { return !x.dtype; });
    for (int i = 0; i < (varies ? kDTypeCount : 1); ++i) {
      const auto dtype = static_cast<DType>(i);
      SCOPED_TRACE(DTypeName(dtype));
      const OpTrial trial(record_, op_case, dtype);
      if (IsHalf(dtype) && TakesType(dtype)) {
        ExpectRoundedFloat32Results(op_case, dtype);
      } else if (TakesType(dtype) || !varies) {
        ExpectRight(trial, Form::kPlain);
      } else {
        EXPECT_ERROR(trial.Build(), record_.type, DTypeName(dtype));
      }
    }
  }

  void CheckGradients(const OpCase& op_case) const {
    const OpTrial trial(record_, op_case, kFloat64, 2);
    if (record_.derivative == kStopsGradient) {
      EXPECT_THAT(DoublesOf(ExactGradients(trial).at("d.x0")), testing::Each(0));
    } else if (record_.derivative == kDifferentiable && op_case.smooth) {
      ASSERT_OK_AND_ASSIGN(const auto built, trial.Build());
      ExpectFiniteDifferences(built.program, built.values);
    }
  }

  // CheckBatches holds the fast kernel to the same values as this holds the decomposition.
  void CheckFastKernel(const OpCase& op_case) const {
    if (!def_->decomposition()) return;
    SCOPED_TRACE("fast kernels off");
    const OpTrial trial(record_, op_case, UsualType());
    ExpectRight(trial, Form::kPlain, LoweringExecutor(),
                ExactGradients({record_, op_case, kFloat64}));
    ASSERT_OK_AND_ASSIGN(const auto built, trial.Build());
    const auto runs = [&](const Executor& executor, const std::string& kernel) {
      return std::ranges::count(KernelsOf(executor, built.program, built.values), kernel) > 0;
    };
    EXPECT_FALSE(runs(LoweringExecutor(), record_.type));
    EXPECT_EQ(runs(FastExecutor(), record_.type),
              record_.has_fast_kernel && record_.has_fast_kernel(trial.operands(), trial.attrs()));
    EXPECT_TRUE(op_case.kernel.empty() || runs(FastExecutor(), op_case.kernel)) << op_case.kernel;
  }

  void CheckBatches(const OpCase& op_case) const {
    for (const int64_t batch : {3, 1, 0}) {
      SCOPED_TRACE(Text("a symbolic batch of ", batch));
      ExpectRight({record_, op_case, UsualType(), batch}, Form::kSymbolic, FastExecutor(),
                  ExactGradients({record_, op_case, kFloat64, batch}));
    }
  }

  void CheckViews(const OpCase& op_case) const {
    for (const Form form : {Form::kTransposed, Form::kSliced, Form::kBroadcast}) {
      SCOPED_TRACE(Text("operands in form ", static_cast<int>(form)));
      OpTrial trial(record_, op_case, UsualType()), exact(record_, op_case, kFloat64);
      if (form == Form::kBroadcast) {
        trial.RepeatAlongAnAxis();
        exact.RepeatAlongAnAxis();
      }
      ExpectRight(trial, form, FastExecutor(), ExactGradients(exact));
    }
  }

  void CheckRoundTrips(const OpCase& op_case) const {
    const OpTrial trial(record_, op_case, UsualType());
    ASSERT_OK_AND_ASSIGN(const auto built, trial.Build(Form::kSymbolic));
    for (const ProgramFormat format : {ProgramFormat::kText, ProgramFormat::kBinary}) {
      const std::string bytes = SerializeProgram(built.program, format);
      ASSERT_OK_AND_ASSIGN(const Program read, ParseProgram(bytes, StandardOps()));
      EXPECT_EQ(SerializeProgram(read, format), bytes);
      // A new executor cannot have the original's plan in its cache.
      ASSERT_OK_AND_ASSIGN(const TensorMap results,
                           Results(Executor({.threads = 1}), read, built.values));
      ExpectOutputs(results, record_.reference(trial.operands(), trial.attrs()));
    }
  }

  void CheckTestForm(const OpCase& op_case) const {
    if (!record_.test_reference) return;
    const OpTrial trial(record_, op_case, UsualType());
    ASSERT_OK_AND_ASSIGN(const auto built, trial.Build(Form::kSymbolic));
    ASSERT_OK_AND_ASSIGN(const Program test, CloneForTest(built.program));
    ASSERT_OK_AND_ASSIGN(const TensorMap results, Results(FastExecutor(), test, built.values));
    ExpectOutputs(results, record_.test_reference(trial.operands(), trial.attrs()));
  }

  // What the builder accepts must run, in the same way with and without fast kernels.
  void ExpectRefusedOrHandled(const OpCase& op_case) const {
    const absl::StatusOr<OpTrial::Built> built = OpTrial(record_, op_case, UsualType()).Build();
    if (!built.ok()) {
      EXPECT_THAT(Text(built.status().message()),
                  testing::AnyOf(testing::HasSubstr(record_.type), testing::HasSubstr("axes")));
      return;
    }
    const auto fast = Results(FastExecutor(), built->program, built->values);
    const auto lowered = Results(LoweringExecutor(), built->program, built->values);
    if (fast.ok() && lowered.ok()) return ExpectClose(*fast, *lowered);
    const bool too_many_axes = IsErrorWith(fast.status(), {"axes"});
    if (record_.type == "linear_cross_entropy" && !too_many_axes) {
      // Its decomposition leaves the check of labels to an inner op, which the error then names.
      EXPECT_EQ(absl::StrReplaceAll(fast.status().ToString(),
                                    {{"entropy':", "entropy.softmax_cross_entropy.check':"}}),
                lowered.status().ToString());
    } else if (record_.checks_values || too_many_axes) {
      EXPECT_EQ(fast.status(), lowered.status());
    } else {
      ADD_FAILURE() << fast.status() << "; lowered: " << lowered.status();
    }
  }

  void CheckWrongOperands(const OpCase& op_case) const {
    const OpTrial right(record_, op_case, UsualType());
    for (size_t count = 0; count < 8; ++count) {
      SCOPED_TRACE(Text(count, " inputs"));
      OpCase changed = op_case;
      changed.inputs.resize(count, op_case.inputs.empty() ? OpInput() : op_case.inputs.back());
      ExpectRefusedOrHandled(changed);
    }
    for (size_t i = 0; i < op_case.inputs.size(); ++i) {
      for (const OpInput& input : WrongInputs(op_case.inputs[i])) {
        SCOPED_TRACE(Text("input ", i, " as ", input.dtype.value_or(UsualType()), input.shape));
        OpCase changed = op_case;
        changed.inputs[i] = input;
        ExpectRefusedOrHandled(changed);
      }
    }
    ASSERT_OK_AND_ASSIGN(const Attrs attrs, def_->CompleteAttrs(right.attrs()));
    EXPECT_ERROR(def_->CompleteAttrs(attrs.With("colour", 1)), "unknown attribute 'colour'");
    for (const auto& [name, attr] : attrs.values()) {
      for (const Attr& value : AbsurdValues(attr)) {
        SCOPED_TRACE(Text(name, " = ", value));
        ExpectRefusedOrHandled({op_case.inputs, attrs.With(name, value)});
      }
    }
  }

  OpRecord record_;
  const OpDef* def_ = nullptr;
};

TEST(OpRecordsTest, EveryOpHasOneRecord) {
  for (const std::string& type : StandardOps().Names()) {
    EXPECT_EQ(RecordedTypes().count(type), 1) << "op '" << type << "': see op_record.h";
  }
}

const bool kRegistered = [] {
  for (const OpRecord& record : OpRecords()) {
    RecordedTypes().insert(record.type);
    testing::RegisterTest("OpTest", record.type.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                          [record] { return new OpTest(record); });
  }
  return true;
}();

}  // namespace
}  // namespace scull
