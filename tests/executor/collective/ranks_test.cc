// A plan's all-reduces, against a communicator that stands for a twin of this rank.
#include "scull/operators/ranks.h"

#include <algorithm>

#include "scull/executor/executor.h"
#include "scull/executor/runtime/thread_count.h"
#include "scull/operators/operators.h"
#include "scull/tests/support/programs.h"

namespace scull {
namespace {

struct Twin final : Communicator {
  int rank() const override { return 0; }
  int size() const override { return 2; }
  int threads() const override { return 1; }
  absl::Status AllReduce(void* data, int64_t count, DType dtype) override {
    counts.push_back(count);
    EXPECT_FALSE(IsHalf(dtype));
    VisitDType(dtype, [&]<typename T>(T) {
      for (T& value : std::span(static_cast<T*>(data), count))
        value = static_cast<T>(value + value + (std::is_integral_v<T> && refuses ? 1 : 0));
    });
    return {};
  }
  absl::Status Broadcast(std::span<std::byte>, int) override { return {}; }
  void Abandon() override { abandoned = true; }

  Ints counts;
  bool refuses = false, abandoned = false;
};

class AllReduceTest : public testing::Test {
 protected:
  AllReduceTest() {
    Builder builder(StandardOps(), {.ranks = 2});
    Var x = builder.Input("x", DType::kFloat32, {"batch", 600});
    for (const char* name : {"first", "second", "third"}) x = Tanh(Linear(name, x, {.units = 600}));
    const Var penalty = 0.5 * ReduceSum(Square(builder.Find("third.bias")));
    const Var loss =
        SoftmaxCrossEntropy(x, builder.Input("label", DType::kInt64, {"batch"})) + penalty;
    builder.Name("own_loss", loss);
    Minimize(loss, Sgd());
    programs_ = builder.Build().value();
    EXPECT_OK(executor_.Run(programs_.startup, {}, {}, scope_));
  }
  static TensorMap Rows(int64_t rows, int64_t label = 1) {
    return {{"x", *Tensor::FromValues({rows, 600}, std::vector<float>(rows * 600, 0.5F))},
            {"label", *Tensor::FromValues({rows}, Ints(rows, label))}};
  }
  absl::StatusOr<std::vector<Tensor>> Step(const TensorMap& rows) {
    twin_->counts.clear();
    return executor_.Run(programs_.main, rows, {"own_loss", kWholeLossName}, scope_);
  }

  std::shared_ptr<Twin> twin_ = std::make_shared<Twin>();
  Executor executor_{{.threads = 2, .ranks = twin_}};
  ProgramPair programs_;
  Scope scope_;
};

// Each rank may have a budget of its own.
TEST_F(AllReduceTest, AnArenaBudgetChangesNeitherTheCallsNorTheResult) {
  Scope scope = scope_;
  ASSERT_OK(Step(Rows(1200)));
  const Ints calls = std::exchange(twin_->counts, {});
  const Executor tight({.threads = 2, .ranks = twin_, .arena_budget = 0});
  ASSERT_OK(tight.Run(programs_.main, Rows(1200), {"own_loss", kWholeLossName}, scope));
  EXPECT_EQ(twin_->counts, calls);
  EXPECT_TRUE(*scope.GetAll() == *scope_.GetAll());
}

TEST_F(AllReduceTest, TheCallsAreTheSameForAnyRowsAndAfterARefusal) {
  ASSERT_OK_AND_ASSIGN(const auto losses, Step(Rows(40)));
  EXPECT_NEAR(losses[1].At(0), losses[0].At(0), 1e-5);  // The penalty counts once.
  const Ints calls = twin_->counts;
  EXPECT_EQ(std::ranges::count(calls, 600 * 600), 3);
  ASSERT_OK(Step(Rows(0)));
  EXPECT_EQ(twin_->counts, calls);

  const TensorMap before = *scope_.GetAll();
  EXPECT_ERROR(Step(Rows(3, 600)), "600");
  EXPECT_EQ(twin_->counts, calls);
  twin_->refuses = true;
  EXPECT_EQ(Step(Rows(3)).status().code(), kRefusedElsewhere);
  EXPECT_EQ(*scope_.GetAll(), before);
  EXPECT_FALSE(twin_->abandoned);
  EXPECT_ERROR(Step({}), "is not fed");
  EXPECT_TRUE(twin_->abandoned);
}

TEST_F(AllReduceTest, BucketsAreSentDuringTheBackwardPassAndReceivedAfterIt) {
  ASSERT_OK_AND_ASSIGN(const PlanSummary plan, executor_.Compile(programs_.main, Rows(40), {}));
  std::string large;
  for (const StepSummary& step : plan.steps) {
    if (step.kernel == "matmul" ||
        (step.bytes > 1e6 && (step.kernel == "send" || step.kernel == "receive")))
      large += step.kernel[0];
  }
  EXPECT_EQ(large, "mmmmmsmmsmsrrr");
}

TEST(ShareOfCpusTest, FitsTheQuotaAndTheOtherRanks) {
  EXPECT_EQ(ShareOfCpus(std::vector(64, 1), 2, 1), 2);
  EXPECT_EQ(ShareOfCpus(std::vector(64, 2), 2, 2), 1);
  EXPECT_EQ(ShareOfCpus(std::vector(63, 3), std::nullopt, 3), 21);
  EXPECT_EQ(ShareOfCpus(std::vector(16, 1), std::nullopt, 4), 16);  // Each is bound to its own.
  EXPECT_EQ(ShareOfCpus(std::vector(2, 4), 2, 4), 1);
}

TEST(AllReduceOfHalves, SumsInFloat32) {
  Builder builder(StandardOps());
  const Var sum = AllReduce(builder.Input("x", DType::kBFloat16, {2}));
  const TensorMap feeds = {
      {"x", *Tensor::FromValues<float>({2}, {1.5, -3})->Cast(DType::kBFloat16)}};
  ASSERT_OK_AND_ASSIGN(const ProgramPair programs, builder.Build());
  const Executor executor({.threads = 1, .ranks = std::make_shared<Twin>()});
  ASSERT_OK_AND_ASSIGN(const auto sums, executor.Run(programs.main, feeds, {sum.name()}, Scope()));
  EXPECT_TRUE(sums[0] == *Tensor::FromValues<float>({2}, {3, -6})->Cast(DType::kBFloat16));
}

}  // namespace
}  // namespace scull
