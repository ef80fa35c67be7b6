// Seeded random programs, with each pass on and off and on several thread counts.
#include <algorithm>
#include <numeric>

#include "scull/operators/operators.h"
#include "scull/tests/executor/chip/mock_chip.h"
#include "scull/tests/support/programs.h"

namespace scull {
namespace {

// Grows a pool of rank-4 values by random ops, takes gradients, and writes state from all of it.
class RandomProgram {
 public:
  // `largest` bounds the sizes: small programs fuse and fold, and large ones use threads.
  RandomProgram(uint32_t seed, int64_t largest)
      : random_(seed), builder_(StandardOps(), {.seed = seed}) {
    const Ints dims = {Between(1, largest), Between(1, largest), Between(2, largest),
                       Between(2, largest)};
    feeds["x"] = RandomTensor(dims, seed);
    pool_ = {builder_.Input("x", DType::kFloat32, {"batch", dims[1], dims[2], dims[3]})};
    pool_[0] = Reshape(pool_[0], ToShape(dims));
    for (int i = 0; i < 14; ++i) pool_.push_back(Grow(Recent()));

    Var loss = ReduceMean(Square(pool_.back() * Weight(pool_.back().shape())));
    loss = loss + ReduceMean(Sin(Recent()));
    const std::vector<ParameterGradient> gradients = AppendBackward(loss);
    ApplyGradients(loss, gradients, Momentum({.learning_rate = 0.1}));
    for (int i = 0; i < 2; ++i) WriteTangledState(Recent());
    fetches = NamesOf({loss, Recent(), Recent(), gradients[0].gradient, gradients[0].parameter});
    programs = builder_.Build().value();
  }

  // The fetches of two runs, and the state after them.
  std::vector<Tensor> Results(const ExecutorOptions& options) const {
    const Executor executor(options);
    Scope scope;
    EXPECT_OK(executor.Run(programs.startup, {}, {}, scope));
    std::vector<Tensor> results;
    for (int run = 0; run < 2; ++run) {
      const auto fetched = executor.Run(programs.main, feeds, fetches, scope);
      EXPECT_OK(fetched);
      if (fetched.ok()) results.insert(results.end(), fetched->begin(), fetched->end());
    }
    const TensorMap state = scope.GetAll().value();
    for (const auto& [name, value] : state) results.push_back(value);
    return results;
  }

  ProgramPair programs;
  TensorMap feeds;
  std::vector<std::string> fetches;

 private:
  int64_t Between(int64_t low, int64_t high) { return low + random_() % (high - low + 1); }
  std::string NewName() { return Text("v", names_++); }
  Var Recent() { return pool_.end()[-Between(1, std::min<int64_t>(4, std::ssize(pool_)))]; }
  Var Weight(const Shape& shape) {
    return builder_.Parameter(NewName(), ToInts(shape), UniformInit());
  }

  // A value that broadcasts with x: from the pool if it has one, so that branches join again.
  Var Partner(const Var& x) {
    for (int tries = 0; tries < 4; ++tries) {
      Var other = pool_[Between(0, std::ssize(pool_) - 1)];
      const auto both = BroadcastShapes(x.shape(), other.shape());
      if (both.ok() && *both == x.shape()) return other;
    }
    Shape shape = x.shape();
    for (Dim& dim : shape) dim = Between(0, 1) == 0 ? 1 : dim;
    return Weight(shape);
  }

  Var Grow(const Var& x) {
    const Ints dims = ToInts(x.shape());
    const int64_t axis = Between(0, 3);
    const int64_t some = Between(1, dims[axis]);
    const Var partner = Partner(x);
    Ints order = {0, 1, 2, 3};
    for (int i = 3; i > 0; --i) std::swap(order[i], order[Between(0, i)]);
    switch (Between(0, 19)) {
      case 0:
        return Tanh(x);
      case 1:
        return Relu(x + 0.123);
      case 2:
        return x + partner;
      case 3:
        return Tanh(x * partner);
      case 4:
        return Where(partner > 0.123, x, Sin(x));
      case 5:
        return Transpose(x, order);
      case 6:
        return Reshape(x, {dims[order[0]], dims[order[1]], dims[order[2]], dims[order[3]]});
      case 7:
        return Slice(x, axis, dims[axis] - some, some);
      case 8:
        return Slice(x, axis, dims[axis] - 1, (dims[axis] + 1) / 2, -2);
      case 9:
        return x - ReduceMean(x, {order[0], order[1]}, true) * 0.5;
      case 10:
        return BroadcastTo(ReduceMax(x, {axis}, true), x.shape());
      case 11:
        return Tanh(Matmul(x, partner * 0.2 + x * 0.1, {.transpose_b = true}));
      case 12:
        return Linear(NewName(), x, {.units = Between(1, 9)});
      case 13:
        return Conv2D(
            NewName(), x,
            {.channels = Between(1, 9), .kernel = 3, .stride = Between(1, 2), .padding = 1});
      case 14:
        return MaxPool2D(x + Weight(x.shape()), {.kernel = 2, .pad_mode = "same"});
      case 15:
        return AvgPool2D(x, {.kernel = 3, .stride = 1, .padding = 1, .count_padding = false});
      case 16:
        return Dropout(x, 0.3);
      case 17:
        return Softmax(x, {.axis = axis});
      case 18:
        return x +
               Cast(Iota(builder_, x.shape(), axis), DType::kFloat32) * Exp(builder_.Scalar(-3));
      default:
        return Tanh(CumSum(
            Gather(x, Remainder(Iota(builder_, {some + 1}, 0) * 2, dims[axis]), {axis}), order[0]));
    }
  }

  // Two states that read each other, one of them reversed and one under a condition.
  void WriteTangledState(const Var& x) {
    const Var a = builder_.State(NewName(), ToInts(x.shape()), UniformInit());
    const Var b = builder_.State(NewName(), ToInts(x.shape()), UniformInit());
    const Var shared = b + x;
    builder_.Assign(a, shared * Slice(a, 3, a.dim(3) - 1, a.dim(3), -1));
    builder_.Assign(b, Between(0, 1) == 0 ? a : a - shared, ReduceMean(a) > 0);
  }

  std::mt19937 random_;
  Builder builder_;
  Vars pool_;
  int names_ = 0;
};

TEST(RandomPrograms, AgreeWithinRoundingWithEachPassOnAndOff) {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    const RandomProgram program(seed, 6);
    const std::vector<Tensor> expected =
        program.Results({.threads = 1, .passes = PassVariants().back().second});
    for (const auto& [name, passes] : PassVariants()) {
      const std::vector<Tensor> results = program.Results({.threads = 1, .passes = passes});
      ASSERT_EQ(results.size(), expected.size());
      for (size_t i = 0; i < results.size(); ++i) {
        ASSERT_TRUE(IsClose(results[i], expected[i], 2e-5))
            << "seed " << seed << ", " << name << ", result " << i;
      }
    }
  }
}

TEST(RandomPrograms, AgreeWithinRoundingWhateverAChipTakes) {
  for (uint32_t seed = 200; seed < 320; ++seed) {
    const RandomProgram program(seed, seed % 8 == 0 ? 20 : 6);
    const std::vector<Tensor> expected = program.Results({.threads = 1});
    MockChip chip;
    // Every kind, or a random set of kinds; and maps by their length, which scatters the steps.
    const uint32_t kinds = seed % 4 == 0 ? UINT32_MAX : std::mt19937(seed)();
    chip.takes = [=](const ScullCall& call) {
      if (call.kernel == SCULL_MAP && seed % 4 == 1) return call.as.map.instruction_count % 3 != 0;
      return (kinds >> call.kernel & 1) != 0;
    };
    chip.largest_allocation = seed % 3 == 0 ? 40000 : 0;
    PassOptions passes = PassVariants()[seed % 7 * (seed % 2)].second;
    passes.spare_copies = seed % 5 == 0;
    const std::vector<Tensor> results =
        program.Results({.threads = 3, .device = "mock", .passes = passes});
    ASSERT_EQ(results.size(), expected.size());
    for (size_t i = 0; i < results.size(); ++i)
      ASSERT_TRUE(IsClose(results[i], expected[i], 2e-5)) << "seed " << seed << ", result " << i;
    if (kinds == UINT32_MAX) {
      EXPECT_GT(chip.counts["run"], 0);
    }
  }
}

TEST(RandomPrograms, HaveTheSameBitsUnderAnyArenaBudget) {
  int recomputing = 0;
  for (uint32_t seed = 400; seed < 440; ++seed) {
    const RandomProgram program(seed, seed % 4 == 0 ? 24 : 8);
    ExecutorOptions options{.threads = static_cast<int>(1 + seed % 3),
                            .passes = PassVariants()[seed % 7 * (seed % 2)].second};
    const auto plan = [&] {
      return *Executor(options).Compile(program.programs.main, program.feeds, program.fetches);
    };
    const std::vector<Tensor> expected = program.Results(options);
    const size_t whole = plan().arena_bytes;
    options.arena_budget = whole * (seed % 5) / 5;
    ASSERT_TRUE(program.Results(options) == expected) << "seed " << seed;
    const PlanSummary smaller = plan();
    if (std::ranges::none_of(smaller.steps, &StepSummary::is_recomputed)) continue;
    EXPECT_LT(smaller.arena_bytes, whole) << "seed " << seed;
    ++recomputing;
  }
  EXPECT_GE(recomputing, 20);
}

TEST(RandomPrograms, HaveTheSameBitsOnAnyThreadCount) {
  for (uint32_t seed = 100; seed < 120; ++seed) {
    const RandomProgram program(seed, 28);
    const std::vector<Tensor> expected = program.Results({.threads = 1});
    for (const int threads : {2, 8}) {
      ASSERT_TRUE(program.Results({.threads = threads}) == expected)
          << "seed " << seed << ", " << threads << " threads";
    }
  }
}

}  // namespace
}  // namespace scull
