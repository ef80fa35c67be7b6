// Random nests of loops and branches give the same values and gradients as steps and unrolled.
#include <random>

#include "scull/framework/backward.h"
#include "scull/tests/executor/control/devices.h"

namespace scull {
namespace {

constexpr int64_t kRows = 3, kBodyWidth = 16;

// Every value is [kRows, kBodyWidth]. Conditions are on integers, which rounding cannot turn.
class RandomModel {
 public:
  explicit RandomModel(uint32_t seed) : random_(seed), builder_(StandardOps(), {.seed = seed}) {
    Vars sources;
    for (int i = 0; i < 3; ++i) sources.push_back(Input({kRows, kBodyWidth}));
    count_ = builder_.Input("count", DType::kInt64, {});
    feeds["count"] = Tensor::Scalar<int64_t>(seed % 5);
    const Var y = Control(Seen{sources, count_}, 2) + Control(Seen{sources, count_}, 1);
    fetches = {y.name()};
    Vars wanted = builder_.Parameters();
    wanted.insert(wanted.end(), inputs_.begin(), inputs_.end());
    for (const Var& gradient : Gradients(ReduceSum(Sin(y)), wanted)) {
      if (gradient) fetches.push_back(gradient.name());
    }
  }

  absl::StatusOr<ProgramPair> Build() const { return builder_.Build(); }

  TensorMap feeds;
  std::vector<std::string> fetches;

 private:
  // What a body can read.
  struct Seen {
    Vars values;
    Var counter;
  };

  int Below(int limit) { return static_cast<int>(random_() % limit); }
  Var Any(const Seen& seen) {
    // The latest values are the body's own.
    const int count = static_cast<int>(seen.values.size());
    return seen.values[count - 1 - Below(Below(3) == 0 ? count : std::min(count, 3))];
  }
  static Seen With(Seen seen, const Vars& more) {
    seen.values.insert(seen.values.end(), more.begin(), more.end());
    return seen;
  }

  Var Input(const Ints& dims) {
    const std::string name = Text("x", feeds.size());
    feeds[name] = RandomTensor(dims, random_());
    return inputs_.emplace_back(builder_.Input(name, DType::kFloat32, ToShape(dims)));
  }

  Var Operation(const Seen& seen, int depth) {
    const Var a = Any(seen), b = Any(seen);
    switch (Below(depth > 0 ? 9 : 7)) {
      case 0:
        return Tanh(a * b + 0.25);
      case 1:
        return Tanh(Linear(Text("fc", Below(3)), a, {.units = kBodyWidth}) + b);
      case 2:
        return Dropout(a, 0.25) * 0.75;
      case 3:
        return Softmax(a + b);
      case 4:
        return Sin(a + Cast(seen.counter, DType::kFloat32));
      case 5:
        return 0.5 * (Slice(a, 1, kBodyWidth - 1, kBodyWidth, -1) - b);
      case 6:
        return a;
      default:
        return Control(seen, depth - 1);
    }
  }

  Vars Body(Seen seen, int depth, size_t results) {
    for (int i = Below(4); i >= 0; --i) seen.values.push_back(Operation(seen, depth));
    Vars values(results);
    for (Var& value : values) value = Any(seen);
    return values;
  }

  // One turn, of a loop that carries a counter and two values, and stacks two.
  ScanValues Turn(const Seen& outer, const Vars& carried, const Vars& slices, int depth) {
    Seen seen = With(With(outer, slices), {carried[1], carried[2]});
    seen.counter = carried[0];
    const Vars next = Body(seen, depth, 4);
    return {{carried[0] + 1, next[0], next[1]}, {next[2], next[3]}};
  }

  // Some of the results are left unread.
  Var SomeOf(const Vars& carried, const Vars& outputs) {
    const Vars parts = {carried[1], carried[2], ReduceSum(outputs[0], {0}) * 0.1,
                        Squeeze(Slice(outputs[1], 0, 1, 1), 0)};
    const Var& first = parts[Below(4)];
    return 0.5 * (first + parts[Below(4)]);
  }

  Var Control(const Seen& seen, int depth) {
    const Vars first = {builder_.Scalar(0, DType::kInt64), Any(seen), Any(seen)};
    const int kind = Below(3);
    if (kind == 0) {
      const auto side = [&] { return Body(seen, depth, 2); };
      const Vars results = Cond(Equal(Remainder(seen.counter, 2), 0), side, side);
      return results[Below(2)];
    }
    if (kind == 1) {
      const WhileResult loop = While(
          first, [&](const Vars& carried) { return carried[0] < seen.counter; },
          [&](const Vars& carried) { return Turn(seen, carried, {}, depth); },
          {.most_turns = 3, .may_stop_unfinished = true});
      return SomeOf(loop.carried, loop.outputs);
    }
    // Only loops of more than 8 turns are sure to be steps.
    const Var sequence = Input({depth == 1 ? 2 : 9, kRows, kBodyWidth});
    const ScanValues loop = Scan(
        first, {sequence},
        [&](const Vars& carried, const Vars& slices) { return Turn(seen, carried, slices, depth); },
        {.reverse = Below(2) == 0});
    return SomeOf(loop.carried, loop.outputs);
  }

  std::mt19937 random_;
  Builder builder_;
  Var count_;
  Vars inputs_;
};

TEST(RandomBodies, AreTheSameAsStepsAndUnrolledAndOnAnyNumberOfThreads) {
  const std::vector<std::pair<std::string, PassOptions>> variants = PassVariants();
  int64_t loops = 0, branches = 0;
  for (uint32_t seed = 0; seed < 45; ++seed) {
    SCOPED_TRACE(Text("seed ", seed));
    const RandomModel model(seed);
    ASSERT_OK_AND_ASSIGN(const ProgramPair programs, model.Build());
    const Executor alone({.threads = 1});
    Scope first;
    ASSERT_OK(alone.Run(programs.startup, {}, {}, first));
    const auto run = [&](const Executor& executor) {
      Scope scope = first;
      return executor.Run(programs.main, model.feeds, model.fetches, scope);
    };
    ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> expected, run(UnrollingExecutor()));
    ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> stepped, run(alone));
    ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> shared, run(Executor({.threads = 3})));
    ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> tight,
                         run(Executor({.threads = 1, .arena_budget = 0})));
    const PassOptions& passes = variants[seed % variants.size()].second;
    ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> varied,
                         run(Executor({.threads = 1, .passes = passes})));
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(IsClose(stepped[i], expected[i], 1e-5)) << model.fetches[i];
      EXPECT_TRUE(IsClose(varied[i], expected[i], 1e-5)) << model.fetches[i];
      EXPECT_TRUE(IsClose(shared[i], stepped[i], 0)) << model.fetches[i];
      EXPECT_TRUE(IsClose(tight[i], stepped[i], 0)) << model.fetches[i];
    }
    const PlanSummary plan = alone.Compile(programs.main, model.feeds, model.fetches).value();
    loops += CountOf("loop", plan);
    branches += CountOf("branch", plan);
  }
  EXPECT_GT(loops, 60);
  EXPECT_GT(branches, 30);
}

}  // namespace
}  // namespace scull
