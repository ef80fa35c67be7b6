// The checks behind `scull conform`, on a chip that takes every call.
#include <cmath>
#include <set>

#include "scull/executor/devices.h"
#include "scull/framework/backward.h"
#include "scull/operators/operators.h"
#include "scull/tests/executor/chip/mock_chip.h"
#include "scull/tests/support/matchers.h"
#include "scull/tools/conform/model_check.h"
#include "scull/tools/conform/op_check.h"
#include "scull/tools/conform/sweeps.h"

namespace scull {
namespace {

using enum DType;
using Floats = std::vector<float>;

Tensor Noise(const Ints& dims, int seed) {
  const OpRecord unused{};
  return *ToTensor(OpTrial(unused, {{In(ToShape(dims))}}, kFloat32, 1, seed).operands()[0])
              .Cast(kFloat32);
}

// The floats that a sum or product writes; 0 for any other call.
int64_t SumCount(const ScullCall& call) {
  const auto& [conv, product, axis] = std::tie(call.as.conv, call.as.matmul, call.as.axis);
  switch (call.kernel) {
    case SCULL_CONV:
      return conv.batch * conv.height.output * conv.width.output * conv.out_channels;
    case SCULL_CONV_INPUT_GRAD:
      return conv.batch * conv.height.input * conv.width.input * conv.in_channels;
    case SCULL_MATMUL:
      return product.dtype == SCULL_FLOAT32 && product.batch.rank == 0 ? product.m * product.n : 0;
    case SCULL_REDUCE:
      return axis.dtype == SCULL_FLOAT32 && axis.op == SCULL_ADD ? axis.outer * axis.inner : 0;
    default:
      return 0;
  }
}

// The device "altered" is the mock, with what these members change.
class ConformChecksTest : public testing::Test {
 protected:
  ConformChecksTest() {
    static const absl::Status registered = [] {
      ScullChip table = MockChip::Table();
      table.compile = Compile;
      table.launch = Launch;
      return RegisterChip("altered", &table);
    }();
    EXPECT_OK(registered);
    current = this;
  }

  static OpRow Check(const std::string& op, DType dtype = kFloat32) {
    std::vector<OpRecord> records = OpRecords();
    std::ranges::move(FusedRecords(), std::back_inserter(records));
    OpRecord record = *std::ranges::find(records, op, &OpRecord::type);
    record.derivative = kNoGradient;
    return CheckOp(Judge(Options()), record, {dtype}).value().at(0);
  }

  static ExecutorOptions Options() { return {.threads = 1, .device = "altered"}; }

  static Trial RunOf(const Var& fetch, TensorMap feeds) {
    const ProgramPair programs = fetch.builder().Build().value();
    Scope scope;
    EXPECT_OK(Executor({.threads = 1}).Run(programs.startup, {}, {}, scope));
    feeds.merge(scope.GetAll().value());
    return {programs.main, {fetch.name()}, feeds};
  }

  // A bias before batch norm has a gradient that is all rounding, which Adam makes a full step.
  static Trial ResidualStep() {
    Builder builder(StandardOps());
    const auto block = [](const std::string& name, const Var& x) {
      return BatchNorm(name + ".norm", Conv2D(name, x, {.channels = 8, .kernel = 3, .padding = 1}));
    };
    Var x = MaxPool2D(Relu(block("stem", builder.Input("x", kFloat32, {"n", 3, 24, 24}))),
                      {.kernel = 2});
    for (const std::string name : {"one", "two"})
      x = Relu(x + block(name + ".b", Relu(block(name + ".a", x))));
    const Var logits = Linear("head", Dropout(GlobalAvgPool(x), 0.25), {.units = 5});
    const Var loss = SoftmaxCrossEntropy(logits, builder.Input("label", kInt64, {"n"}));
    Minimize(loss, Adam());
    return RunOf(loss, {{"x", Noise({6, 3, 24, 24}, 1)},
                        {"label", TensorOf({6}, {0, 1, 2, 3, 4, 0}, kInt64)}});
  }

  MockChip mock_;
  std::function<void(ScullCall&)> misread_ = [](ScullCall&) {};
  int skipped_kernel_ = -1;
  // Reductions add in order, and other sums come out up to 16 units in the last place higher.
  bool rounds_differently_ = false;
  std::map<ScullKernel*, ScullCall> calls_;

 private:
  static ScullError Compile(ScullDevice* device, const ScullCall* call, ScullKernel** kernel,
                            uint64_t* scratch_bytes) {
    ScullCall changed = *call;
    current->misread_(changed);
    const ScullError error = MockChip::Table().compile(device, &changed, kernel, scratch_bytes);
    current->calls_[*kernel] = changed;
    return error;
  }

  static ScullError Launch(ScullDevice* device, ScullKernel* kernel, const ScullOperands* on) {
    const ScullChip mock = MockChip::Table();
    const ScullCall& call = current->calls_.at(kernel);
    if (call.kernel == current->skipped_kernel_) return nullptr;
    const ScullError error = mock.launch(device, kernel, on);
    if (!current->rounds_differently_ || SumCount(call) == 0) return error;
    const auto read = [&](ScullPlace place, int64_t count) {
      Floats values(count);
      mock.read(device, values.data(), place, count * sizeof(float));
      return values;
    };
    Floats sums = read(on->outputs[0], SumCount(call));
    for (size_t i = 0; i < sums.size(); ++i)
      sums[i] += std::abs(sums[i]) * 0x1p-24F * static_cast<float>(16 - i % 13);
    if (const ScullAxis& axis = call.as.axis; call.kernel == SCULL_REDUCE) {
      const Floats terms = read(on->inputs[0], axis.outer * axis.length * axis.inner);
      std::ranges::fill(sums, 0);
      for (int64_t i = 0; i < std::ssize(terms); ++i)
        sums[i / (axis.length * axis.inner) * axis.inner + i % axis.inner] += terms[i];
    }
    return mock.write(device, on->outputs[0], sums.data(), sums.size() * sizeof(float));
  }

  static inline ConformChecksTest* current = nullptr;
};

TEST_F(ConformChecksTest, AChipThatRoundsDifferentlyPassesEveryOp) {
  rounds_differently_ = true;
  const Judge judge(Options());
  for (const auto& records : {OpRecords(), FusedRecords()}) {
    for (const OpRecord& record : records) {
      const DType dtype = Includes(record.takes, kFloat32) ? kFloat32 : kInt64;
      ASSERT_OK_AND_ASSIGN(const std::vector<OpRow> rows, CheckOp(judge, record, {dtype}));
      EXPECT_EQ(rows.size(), record.derivative == kDifferentiable ? 2 : 1) << record.type;
      for (const OpRow& row : rows) EXPECT_EQ(row.result, "pass") << row.op << row.gradient;
    }
  }
}

TEST_F(ConformChecksTest, EachKindOfCallThatWritesNothingFailsItsOp) {
  const char* ops[] = {"fused_update",    "reduce_max",       "cumsum",
                       "argsort",         "matmul",           "gather",
                       "scatter",         "unfold",           "fold",
                       "assign_rows",     "concat",           "conv",
                       "conv_input_grad", "conv_filter_grad", "max_pool",
                       "max_pool_grad",   "avg_pool",         "avg_pool_grad"};
  static_assert(std::size(ops) == SCULL_AVG_POOL_GRAD + 1);
  for (skipped_kernel_ = 0; skipped_kernel_ < std::ssize(ops); ++skipped_kernel_)
    EXPECT_EQ(Check(ops[skipped_kernel_]).result, "fail") << ops[skipped_kernel_];
}

TEST_F(ConformChecksTest, TheUpdateIsOneMapWithThreeOutputs) {
  std::set<int> output_counts;
  misread_ = [&](ScullCall& call) { output_counts.insert(call.as.map.output_count); };
  EXPECT_EQ(Check("fused_update").result, "pass");
  EXPECT_THAT(output_counts, testing::Contains(3));
}

TEST_F(ConformChecksTest, AFaultAtSizeIsShrunkToItsThreshold) {
  misread_ = [](ScullCall& call) {  // Forgets the last term of a long row.
    ScullAxis& axis = call.as.axis;
    if (call.kernel == SCULL_REDUCE && axis.outer == 1 && axis.length > 2048) --axis.length;
  };
  const OpRow row = Check("reduce_sum");
  ASSERT_TRUE(row.smallest_failure);
  EXPECT_EQ(row.smallest_failure->operands, "float32[1, 2049, 1]");
}

TEST_F(ConformChecksTest, AnOpThatRunsInPartOnTheChipSaysSo) {
  mock_.TakeOnly({SCULL_MAP});
  const OpRow row = Check("log_softmax");
  EXPECT_EQ(row.result, "fallback");
  EXPECT_EQ(row.note, "only map ran on the chip: the mock declines it");
}

TEST(CompareTest, SomeThingsMustBeExact) {
  const auto differs = [](const Tensor& actual, const Tensor& wanted,
                          Closeness rule = Closeness::kRounded) {
    const TensorMap expected = {{"y", wanted}};
    return Compare({{"y", actual}}, expected, rule, {}, [&](const TensorMap&) { return expected; })
        .mismatch.has_value();
  };
  const auto with_one = [](double value) { return TensorOf({2}, {1, value}); };
  constexpr int64_t kLarge = int64_t{1} << 60;
  EXPECT_TRUE(differs(Tensor::Scalar(kLarge + 1), Tensor::Scalar(kLarge)));
  EXPECT_FALSE(differs(with_one(1.00001), with_one(1)));
  EXPECT_TRUE(differs(with_one(1.0002), with_one(1)));
  EXPECT_TRUE(differs(with_one(1.00001), with_one(1), ClosenessFor("hash_to_uniform")));
  EXPECT_FALSE(differs(with_one(0), with_one(1e-9)));
  EXPECT_TRUE(differs(with_one(0), with_one(1e-9), ClosenessFor("dropout")));
  for (const Closeness rule : {Closeness::kRounded, Closeness::kBuildsUp}) {
    EXPECT_FALSE(differs(with_one(-kNan), with_one(kNan), rule));
    EXPECT_TRUE(differs(with_one(kNan), with_one(0), rule));
    EXPECT_TRUE(differs(with_one(0), with_one(kNan), rule));
    EXPECT_TRUE(differs(with_one(3e38), with_one(kInf), rule));
    EXPECT_TRUE(differs(with_one(-kInf), with_one(kInf), rule));
    EXPECT_TRUE(differs(Tensor::Scalar(kLarge + 1), Tensor::Scalar(kLarge), rule));
  }
}

TEST_F(ConformChecksTest, RoundingInAResidualNetIsNotBlamed) {
  rounds_differently_ = true;
  ASSERT_OK_AND_ASSIGN(const ModelVerdict found, CheckModel(Options(), ResidualStep()));
  EXPECT_FALSE(found.verdict.failed()) << found.verdict.mismatch.value_or(Mismatch()).result;
  EXPECT_GT(found.ops_on_chip, 100);
  EXPECT_GT(found.largest_error, 0);
}

TEST_F(ConformChecksTest, AReluThatFlipsIsNotBlamed) {
  rounds_differently_ = true;
  Builder builder(StandardOps());
  const Var w = builder.Input("w", kFloat32, {9, 7});
  const Var product = Matmul(builder.Input("x", kFloat32, {5, 9}), w);
  const Var loss = ReduceSum(Relu(product - builder.Input("edge", kFloat32, {5, 7})));
  Trial run = RunOf(Gradients(loss, {w})[0], {{"x", Noise({5, 9}, 1)}, {"w", Noise({9, 7}, 2)}});
  const auto on = [&](const ExecutorOptions& options, const std::string& name) {
    return Fetch(Executor(options), run.program, run.values, {name}).value().at(name);
  };
  const double first = on({}, product.name()).At(0);
  run.values["edge"] = Noise({5, 7}, 3);
  run.values["edge"].mutable_data<float>()[0] = std::nextafter(static_cast<float>(first), INFINITY);
  ASSERT_GT(std::abs(on(Options(), run.fetches[0]).At(0) - on({}, run.fetches[0]).At(0)), 0.01);
  ASSERT_OK_AND_ASSIGN(const ModelVerdict found, CheckModel(Options(), run));
  EXPECT_FALSE(found.verdict.failed());
}

TEST_F(ConformChecksTest, TheFirstWrongOpMayBeInTheBackwardPass) {
  skipped_kernel_ = SCULL_CONV_FILTER_GRAD;
  ASSERT_OK_AND_ASSIGN(const ModelVerdict found, CheckModel(Options(), ResidualStep()));
  ASSERT_TRUE(found.op);
  EXPECT_EQ(found.op->type, "conv_filter_grad");
  EXPECT_THAT(found.op->scope, testing::StartsWith("two.b."));
}

TEST_F(ConformChecksTest, AFaultOnlyInFusedMapsIsReportedAsSuch) {
  misread_ = [](ScullCall& call) {  // The update's square root, in a map with several outputs.
    if (call.kernel != SCULL_MAP || call.as.map.output_count < 3 || call.as.map.input_count < 6)
      return;
    for (ScullInstruction& instruction : call.as.map.instructions) {
      if (instruction.op == SCULL_SQRT) instruction.op = SCULL_ABS;
    }
  };
  ASSERT_OK_AND_ASSIGN(const ModelVerdict found, CheckModel(Options(), ResidualStep()));
  EXPECT_FALSE(found.op);
  ASSERT_TRUE(found.verdict.mismatch);
  EXPECT_TRUE(found.is_right_unfused);
}

}  // namespace
}  // namespace scull
