// What a loop or a branch promises when it runs as a step: its size, its work, its checks, and how
// it meets chips, ranks and mixed precision.
#include "scull/framework/backward.h"
#include "scull/operators/ranks.h"
#include "scull/tests/executor/chip/mock_chip.h"
#include "scull/tests/executor/control/devices.h"

namespace scull {
namespace {

constexpr int64_t kWidth = 32;

class ControlStepsTest : public testing::Test {
 protected:
  ControlStepsTest() {
    cpu_->before_launch = [this](const KernelDef* kernel, const cpu::Workspace&) {
      ++launches_[kernel->name];
      return absl::OkStatus();
    };
  }

  static Var Cell(const Var& h, const char* name = "fc") {
    return Tanh(Linear(name, h, {.units = h.dim(-1).value()}));
  }
  // A recurrence over x, which is [length, rows, width].
  static ScanValues Recur(const Var& x, const std::function<Var(const Var&)>& cell) {
    return Scan({ReduceMax(x, {0})}, {x}, [&](const Vars& h, const Vars& slice) {
      const Var next = cell(h[0] + slice[0]);
      return ScanValues{{next}, {next}};
    });
  }
  static ScanValues Recur(const Var& x) {
    return Recur(x, [](const Var& h) { return Cell(h); });
  }
  // Applies the cell `count` times.
  WhileResult Repeat(const Var& h, int64_t bound, const std::function<Var(const Var&)>& cell) {
    return While(
        {builder_.Scalar(0, DType::kInt64), h}, [&](const Vars& now) { return now[0] < count_; },
        [&](const Vars& now) {
          const Var next = cell(now[1]);
          return ScanValues{{now[0] + 1, next}, {next}};
        },
        {.most_turns = bound});
  }

  static TensorMap Feeds(int64_t length, int64_t count = 0, int64_t rows = 4) {
    return {{"x", RandomTensor({length, rows, kWidth}, 1)}, {"count", Tensor::Scalar(count)}};
  }
  void Start() {
    const absl::StatusOr<ProgramPair> built = builder_.Build();
    ASSERT_OK(built);
    main_ = built->main;
    ASSERT_OK(Executor({.threads = 1}).Run(built->startup, {}, {}, scope_));
  }
  // On a copy of the state.
  absl::StatusOr<std::vector<Tensor>> Run(const Executor& executor, const TensorMap& feeds,
                                          const Vars& fetches) {
    launches_.clear();
    Scope scope = scope_;
    return executor.Run(main_, feeds, NamesOf(fetches), scope);
  }
  PlanSummary PlanOf(const Executor& executor, const TensorMap& feeds, const Vars& fetches) const {
    return executor.Compile(main_, feeds, NamesOf(fetches)).value();
  }
  void ExpectAsUnrolled(const Executor& executor, const TensorMap& feeds, const Vars& fetches,
                        double tolerance = 1e-5) {
    ASSERT_OK_AND_ASSIGN(const auto expected, Run(UnrollingExecutor(), feeds, fetches));
    ASSERT_OK_AND_ASSIGN(const auto actual, Run(executor, feeds, fetches));
    for (size_t i = 0; i < fetches.size(); ++i)
      EXPECT_TRUE(IsClose(actual[i], expected[i], tolerance)) << i;
  }
  Vars WithGradients(const Var& y) {
    Vars results = Gradients(ReduceSum(Sin(y)), builder_.Parameters());
    results.push_back(y);
    return results;
  }

  Builder builder_{StandardOps()};
  const Var x_ = builder_.Input("x", DType::kFloat32, {"length", "rows", kWidth});
  const Var count_ = builder_.Input("count", DType::kInt64, {});
  Program main_;
  Scope scope_;
  std::map<std::string, int64_t> launches_;
  std::shared_ptr<WatchedCpu> cpu_ = std::make_shared<WatchedCpu>();
  const Executor watched_{{.threads = 1}, cpu_};
};

TEST_F(ControlStepsTest, APlanDoesNotGrowWithTheLengthAndStoresOnlyWhatIsRead) {
  const ScanValues loop = Recur(x_);
  const Vars trained = WithGradients(loop.carried[0]);
  Start();
  EXPECT_EQ(PlanOf(watched_, Feeds(3000), trained).steps.size(),
            PlanOf(watched_, Feeds(20), trained).steps.size());
  constexpr size_t kSequenceBytes = sizeof(float) * 3000 * 4 * kWidth;
  EXPECT_LT(PlanOf(watched_, Feeds(3000), loop.carried).arena_bytes, kSequenceBytes / 10);
  // Training keeps the history of the carried value, and not the stacked output too.
  EXPECT_LT(PlanOf(watched_, Feeds(3000), trained).arena_bytes, kSequenceBytes * 11 / 10);
  EXPECT_EQ(CountOf("loop", PlanOf(watched_, Feeds(8), trained)), 0);
  for (const int64_t rows : {4, 0}) ExpectAsUnrolled(watched_, Feeds(20, 0, rows), trained);
}

TEST_F(ControlStepsTest, WeightsArePackedOnceForAllTurnsAndFollowTheirState) {
  const Vars y = Recur(x_).outputs;
  Start();
  ExpectAsUnrolled(watched_, Feeds(50, 0, 64), y);
  EXPECT_EQ(launches_["pack"], 1);
  EXPECT_EQ(launches_["matmul"], 50);
  const int allocations = cpu_->allocations;
  scope_.Set("fc.weight", Floats({kWidth, kWidth}, std::vector<float>(kWidth * kWidth, 0.01F)));
  ExpectAsUnrolled(watched_, Feeds(50, 0, 64), y);
  EXPECT_EQ(cpu_->allocations, allocations);
}

TEST_F(ControlStepsTest, AWhileWorksOnlyForItsTurnsForwardAndBackward) {
  const WhileResult loop = Repeat(ReduceMax(x_, {0}), 1000, [](const Var& h) { return Cell(h); });
  const Vars trained = WithGradients(loop.carried[1]);
  Start();
  for (const int64_t count : {0, 1, 7}) {
    ASSERT_OK(Run(watched_, Feeds(2, count), loop.carried));
    EXPECT_EQ(launches_["matmul"], count);
    // A backward turn repeats the product, and then has two of its own.
    ASSERT_OK(Run(watched_, Feeds(2, count), trained));
    EXPECT_EQ(launches_["matmul"], 4 * count);
  }
}

TEST_F(ControlStepsTest, RowsAfterTheEndAreZeroWhateverAnEarlierRunLeft) {
  const WhileResult loop = Repeat(ReduceMax(x_, {0}), 12, [](const Var& h) { return Cell(h); });
  const Vars fetches = WithGradients(loop.outputs[0] * 2);
  Start();
  for (const int64_t count : {12, 3, 0}) ExpectAsUnrolled(watched_, Feeds(2, count), fetches);
}

TEST_F(ControlStepsTest, TheSideThatIsNotChosenDoesNotRun) {
  const Vars y = Cond(
      count_ > 0, [&]() -> Vars { return {Cell(x_)}; }, [&]() -> Vars { return {Softmax(x_)}; });
  const Vars trained = WithGradients(y[0]);
  const Var scalar = ReduceSum(x_);
  const Vars cheap =
      Cond(count_ > 0, [&]() -> Vars { return {scalar * 2}; }, [&]() -> Vars { return {-scalar}; });
  Start();
  for (const int64_t count : {0, 1}) {
    ExpectAsUnrolled(watched_, Feeds(5, count), trained);
    EXPECT_EQ(launches_.contains("matmul"), count == 1);
    EXPECT_EQ(launches_.contains("softmax"), count == 0);
  }
  EXPECT_EQ(CountOf("branch", PlanOf(watched_, Feeds(5), cheap)), 0);
}

TEST_F(ControlStepsTest, BodiesOfOneSizeAreNotTakenForEachOther) {
  const Var first = ReduceMax(x_, {0});
  const auto repeat = [&](Var (*function)(const Arg&)) {
    return Scan({first}, {x_},
                [&](const Vars& h, const Vars&) { return ScanValues{{function(h[0])}}; })
        .carried[0];
  };
  const Vars y = {repeat(Sin), repeat(Cos)};
  Start();
  ExpectAsUnrolled(watched_, Feeds(10), y);
}

TEST_F(ControlStepsTest, ALoopOverConstantsAndFrozenStateRuns) {
  const Var steps = builder_.Constant(RandomTensor({10, 2, kWidth}, 3));
  const Vars y = {Recur(steps).carried[0],
                  Recur(steps, [](const Var& h) { return Sin(h); }).outputs[0]};
  Start();
  ExpectAsUnrolled(watched_, Feeds(1), y);
}

TEST_F(ControlStepsTest, ABodyMayHaveMoreOperandsThanAKernel) {
  const Var y = Recur(x_, [](Var h) {
                  for (int i = 0; i < 20; ++i) h = h * 0.5 + Cell(h, Text("fc", i).c_str()) * 0.3;
                  return h;
                }).outputs[0];
  const Vars trained = WithGradients(y);
  ASSERT_EQ(trained.size(), 41);
  Start();
  ExpectAsUnrolled(watched_, Feeds(9), trained);
  ExpectAsUnrolled(Executor({.threads = 2, .precision = RunPrecision::kBFloat16}), Feeds(9, 0, 96),
                   trained, 0.03);
}

TEST_F(ControlStepsTest, LargeTurnsGiveTheSameBitsOnAnyNumberOfThreads) {
  const Vars trained = WithGradients(Recur(x_).outputs[0]);
  Start();
  ASSERT_OK_AND_ASSIGN(const auto alone, Run(watched_, Feeds(10, 0, 2000), trained));
  ASSERT_OK_AND_ASSIGN(const auto shared,
                       Run(Executor({.threads = 4}), Feeds(10, 0, 2000), trained));
  for (size_t i = 0; i < alone.size(); ++i) EXPECT_TRUE(IsClose(shared[i], alone[i], 0));
}

TEST_F(ControlStepsTest, RandomValuesHaveTheBitsOfTheUnrolledLoop) {
  const Vars y = Scan({}, {x_}, [](const Vars&, const Vars& slice) {
                   return ScanValues{{}, {Dropout(slice[0], 0.5)}};
                 }).outputs;
  Start();
  ExpectAsUnrolled(watched_, Feeds(30), y, 0);
}

// The counter's write needs nothing of the loop, so only the gate holds it back.
TEST_F(ControlStepsTest, ACheckThatFailsInALateTurnLeavesTheStateAndNamesItsOp) {
  const Var runs = builder_.State("runs", {}, ConstantInit(0));
  builder_.Assign(runs, runs + 1);
  const ScanValues loop = Scan(
      {ReduceMax(x_, {0})}, {Iota(builder_, {x_.dim(0)}, 0)}, [&](const Vars& h, const Vars& turn) {
        const auto checked = [&]() -> Vars {
          const auto in_scope = builder_.InScope("late");
          return {Checked(Cell(h[0]), turn[0] < count_, "turn {0} is too late", {turn[0]})};
        };
        return ScanValues{Cond(turn[0] > 3, checked, [&] { return h; })};
      });
  Start();
  for (const int threads : {1, 4}) {
    const Executor executor({.threads = threads});
    const uint64_t version = scope_.Version("runs");
    EXPECT_ERROR(executor.Run(main_, Feeds(300, 299), NamesOf(loop.carried), scope_), "op 'scan'",
                 "in turn 299", "op 'late.check'", "turn 299 is too late");
    ASSERT_OK(scope_.status());
    EXPECT_EQ(scope_.Version("runs"), version);
    ASSERT_OK(executor.Run(main_, Feeds(300, 300), NamesOf(loop.carried), scope_));
  }
  EXPECT_EQ(scope_.Get("runs")->At(0), 2);
}

TEST_F(ControlStepsTest, ProfileTimesALoopAsOneStep) {
  const Vars y = Recur(x_).carried;
  Start();
  const Executor executor({.threads = 2, .predicted_workers = {4}});
  ASSERT_OK_AND_ASSIGN(const PlanSummary plan,
                       executor.Profile(main_, Feeds(100), NamesOf(y), scope_, 2));
  const auto loop = std::ranges::find(plan.steps, "loop", &StepSummary::kernel);
  ASSERT_NE(loop, plan.steps.end());
  EXPECT_GT(loop->seconds, 0);
  EXPECT_GE(loop->flops, 100 * 2 * 4 * kWidth * kWidth);
  EXPECT_GT(plan.predictions.at(0).seconds, 0);
}

TEST_F(ControlStepsTest, AChipGetsScansUnrolledAndLeavesALongWhileToTheCpu) {
  const Var before = Recur(x_, [](const Var& h) { return Cell(h, "before"); }).carried[0];
  const WhileResult loop = Repeat(before, 40, [](const Var& h) { return Cell(h); });
  const Var loss = ReduceSum(Square(Cell(loop.carried[1], "after")));
  Minimize(loss, Sgd({.learning_rate = 0.01}));
  const MockChip chip;
  Start();
  const Executor on_chip({.threads = 2, .device = "mock"});
  const PlanSummary plan = PlanOf(on_chip, Feeds(12), {loss});
  EXPECT_EQ(CountOf("loop", plan), 2);
  EXPECT_GT(plan.bytes_from_device, 0);
  Scope chips = scope_, own = scope_;
  for (const int64_t count : {5, 41, 0, 9}) {
    const auto actual = on_chip.Run(main_, Feeds(12, count), {loss.name()}, chips);
    const auto expected = watched_.Run(main_, Feeds(12, count), {loss.name()}, own);
    ASSERT_EQ(actual.status(), expected.status());
    EXPECT_EQ(actual.ok(), count <= 40);
    EXPECT_TRUE(IsClose(*chips.Get("fc.weight"), *own.Get("fc.weight"), 1e-5));
  }
}

// It stands for another rank with the same values.
struct DoublingRanks final : Communicator {
  int rank() const override { return 0; }
  int size() const override { return 2; }
  int threads() const override { return 1; }
  absl::Status AllReduce(void* data, int64_t count, DType dtype) override {
    if (dtype != DType::kFloat32) return {};
    for (float& value : std::span(static_cast<float*>(data), count)) value *= 2;
    ++sums;
    return {};
  }
  absl::Status Broadcast(std::span<std::byte>, int) override { return {}; }
  void Abandon() override {}

  int sums = 0;
};

TEST_F(ControlStepsTest, EveryRankMakesEachAllReduceOfABody) {
  const auto summed = [](const Var& h) { return AllReduce(h); };
  const Var scanned = Scan({builder_.Scalar(1)}, {x_}, [&](const Vars& h, const Vars&) {
                        return ScanValues{{summed(h[0])}};
                      }).carried[0];
  const Var y = Repeat(scanned, 12, summed).carried[1];
  Start();
  const auto ranks = std::make_shared<DoublingRanks>();
  ASSERT_OK_AND_ASSIGN(const auto results,
                       Run(Executor({.threads = 1, .ranks = ranks}), Feeds(10, 3), {y}));
  EXPECT_EQ(results[0].At(0), 1 << 13);
  EXPECT_EQ(ranks->sums, 10 + 12);
  EXPECT_EQ(Run(watched_, Feeds(10, 3), {y})->at(0).At(0), 1);

  const Var endless = Repeat(y, 1'000'000, summed).carried[1];
  Start();
  EXPECT_ERROR(Run(Executor({.threads = 1, .ranks = ranks}), Feeds(10, 3), {endless}), "while",
               "all_reduce in a body");
}

}  // namespace
}  // namespace scull
