// Models with several optimizers, which update together or in turn.
#include <cmath>
#include <thread>

#include "scull/estimator/estimator.h"
#include "scull/estimator/trainer.h"
#include "scull/io/in_memory_dataset.h"
#include "scull/tests/support/programs.h"
#include "scull/tests/support/temp_dir.h"
#include "scull/tests/support/thread_rank.h"

namespace scull {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pointwise;

// The rows sin(first), sin(first + 1) and so on.
TensorMap RowsFrom(int64_t first, int64_t count) {
  std::vector<double> x(count);
  for (int64_t i = 0; i < count; ++i) x[i] = std::sin(static_cast<double>(first + i));
  return {{"x", *Tensor::FromValues({count}, x)}};
}

// A GAN with a gradient penalty, in float64, whose critic "c" and generator "g" have two weights.
struct Gan {
  ModelSpec operator()(const Features& in, Mode mode) const {
    Builder builder = in.builder();
    const auto weights = [&](const char* name, const std::vector<double>& first) {
      const Initializer init = TensorInit(*Tensor::FromValues({2}, first));
      return Unstack(builder.Parameter(name, {2}, init, DType::kFloat64), 0);
    };
    const Vars g = weights("g", {0.5, -0.3}), c = weights("c", {0.8, 0.2});
    const auto critic = [&](const Var& v) { return Tanh(v * c[0] + c[1]); };
    const Var x = in["x"], fake = x * x * g[0] + g[1], mix = 0.5 * (x + fake);
    const Var slope = Gradients(ReduceSum(critic(mix)), {mix})[0];
    ModelSpec spec{.predictions = {{"fake", fake}}, .loss = ReduceMean(critic(x) - critic(fake))};
    if (mode != Mode::kTrain) return spec;
    if (!turns.empty()) TakeTurns(builder, turns);
    Minimize(ReduceMean(critic(fake) - critic(x) + penalty * Square(slope - 1)),
             Adam({.learning_rate = ExponentialDecay({.rate = 0.1, .gamma = 0.9}),
                   .beta1 = 0.5,
                   .beta2 = 0.9}),
             {.parameters = ParametersMatching(builder, "c"),
              .accumulate = accumulate,
              .clip_norm = 0.3,
              .name = critic_name});
    Minimize(ReduceMean(generator_scale * -critic(fake)),
             Adam({.learning_rate = ExponentialDecay({.rate = generator_rate, .gamma = 0.5})}),
             {.parameters = ParametersMatching(builder, generator_pattern),
              .accumulate = generator_accumulate.value_or(accumulate),
              .clip_value = 0.4,
              .average_decay = average_decay,
              .name = generator_name});
    return spec;
  }

  std::vector<Turn> turns = {{"critic", 2}, {"generator", 1}};
  std::string critic_name = "critic", generator_name = "generator", generator_pattern = "g";
  int64_t accumulate = 1;
  std::optional<int64_t> generator_accumulate;
  std::optional<double> average_decay;
  double penalty = 1, generator_scale = 1, generator_rate = 0.05;
};

// PyTorch's "c" and "g" after nine batches of four rows, with torch.optim.Adam, ExponentialLR,
// clip_grad_norm_ and clip_grad_value_.
const std::vector<double> kTogether = {1.1665945505768833, -0.37398137613556137, 0.5997498998072348,
                                       -0.20019531499511736};
const std::vector<double> kInTurn = {1.081627226919195, -0.26108515461865117, 0.5874999978125,
                                     -0.21250000218750015};

void ExpectWeights(const TensorMap& state, const std::vector<double>& expected) {
  std::vector<double> values = ValuesOf(state.at("c"));
  for (const double value : ValuesOf(state.at("g"))) values.push_back(value);
  EXPECT_THAT(values, Pointwise(DoubleNear(1e-10), expected));
}

absl::StatusOr<Trainer> Trained(const Gan& gan, int64_t steps = 9) {
  SCULL_ASSIGN_OR_RETURN(Trainer trainer, Trainer::Create(gan, RowsFrom(0, 4)));
  const int64_t rows = 4 / gan.accumulate;
  for (int64_t first = 0; trainer.step() < steps; first += rows)
    SCULL_RETURN_IF_ERROR(trainer.Step(RowsFrom(first, rows)).status());
  return trainer;
}

TEST(SeveralOptimizersTest, TogetherTheyMatchPyTorchWithOrWithoutNames) {
  for (const Gan& gan :
       {Gan{.turns = {}}, Gan{.turns = {}, .critic_name = "", .generator_name = ""}}) {
    ASSERT_OK_AND_ASSIGN(const Trainer trainer, Trained(gan));
    ExpectWeights(*trainer.GetWeights(), kTogether);
    EXPECT_THAT(trainer.warnings(), testing::IsEmpty());
  }
}

TEST(SeveralOptimizersTest, InTurnTheyMatchPyTorchAlsoWithAccumulation) {
  for (const int64_t accumulate : {1, 2}) {
    ASSERT_OK_AND_ASSIGN(const Trainer trainer, Trained({.accumulate = accumulate}));
    ExpectWeights(*trainer.GetWeights(), kInTurn);
    EXPECT_EQ(trainer.GetWeight(StepNameOf("critic"))->At(0), 6);
    EXPECT_EQ(trainer.GetWeight(StepNameOf("generator"))->At(0), 3);
  }
}

TEST(SeveralOptimizersTest, TheWholeProgramTakesTheSameTurnsOnAnExecutor) {
  for (const int64_t accumulate : {1, 2}) {
    ASSERT_OK_AND_ASSIGN(const Trainer trainer, Trained({.accumulate = accumulate}, 0));
    Scope scope(trainer.ToCheckpoint()->tensors);
    for (int64_t first = 0; first < 36; first += 4 / accumulate) {
      ASSERT_OK(trainer.executor().Run(trainer.program(Mode::kTrain),
                                       RowsFrom(first, 4 / accumulate), {}, scope));
    }
    ExpectWeights(*scope.GetAll(), kInTurn);
  }
}

TEST(SeveralOptimizersTest, AnOptimizerThatWaitsIsNotComputed) {
  const auto steps_in_turn = [](const Gan& gan, int64_t step) {
    return Trained(gan, step)->Compile(RowsFrom(0, 4))->steps.size();
  };
  const size_t both = steps_in_turn({.turns = {}}, 0);
  EXPECT_LT(steps_in_turn({}, 0), both);
  EXPECT_LT(steps_in_turn({}, 2), steps_in_turn({}, 0));
  EXPECT_EQ(steps_in_turn({.average_decay = 0.5}, 0), steps_in_turn({}, 0));
}

TEST(SeveralOptimizersTest, ALayerThatOnlyAWaitingOptimizerUsesKeepsItsStatistics) {
  const auto tasks = [](const Features& in, Mode mode) {
    const Var x = Cast(Unsqueeze(in["x"], 1), DType::kFloat32);
    const ModelSpec spec{.loss = ReduceMean(x)};
    if (mode != Mode::kTrain) return spec;
    TakeTurns(in.builder(), {{"a"}, {"b"}});
    for (const char* name : {"a", "b"})
      Minimize(ReduceMean(Exp(BatchNorm(name, x))), Sgd(), {.name = name});
    return spec;
  };
  ASSERT_OK_AND_ASSIGN(Trainer trainer, Trainer::Create(tasks, RowsFrom(0, 4)));
  EXPECT_THAT(trainer.warnings(), testing::IsEmpty());
  ASSERT_OK(trainer.Step(RowsFrom(0, 4)));
  EXPECT_NE(trainer.GetWeight("a.running_mean")->At(0), 0);
  EXPECT_EQ(trainer.GetWeight("b.running_mean")->At(0), 0);
  ASSERT_OK(trainer.Step(RowsFrom(0, 4)));
  EXPECT_EQ(*trainer.GetWeight("b.running_mean"), *trainer.GetWeight("a.running_mean"));
}

TEST(SeveralOptimizersTest, AnAverageMovesOnlyInItsOwnTurns) {
  std::vector<double> average = ValuesOf(*Trained({}, 3)->GetWeight("g"));
  const std::vector<double> second = ValuesOf(*Trained({}, 6)->GetWeight("g"));
  ASSERT_OK_AND_ASSIGN(const Trainer trainer, Trained({.average_decay = 0.75}, 8));
  EXPECT_NEAR(trainer.Predict(RowsFrom(0, 1))->at("fake").At(0),
              0.75 * average[1] + 0.25 * second[1], 1e-12);
}

TEST(SeveralOptimizersTest, ALossThatIsNotFiniteRefusesOnlyItsOwnTurnAndChangesNothing) {
  ASSERT_OK_AND_ASSIGN(Trainer trainer, Trained({.generator_scale = NAN}, 2));
  const TensorMap before = trainer.ToCheckpoint()->tensors;
  EXPECT_ERROR(trainer.Step(RowsFrom(0, 4)), "step 3", "the loss of the optimizer 'generator' is");
  EXPECT_EQ(trainer.ToCheckpoint()->tensors, before);

  ASSERT_OK_AND_ASSIGN(trainer, Trained({.turns = {}, .generator_scale = NAN}, 0));
  EXPECT_ERROR(trainer.Step(RowsFrom(0, 4)), "'generator'");
  EXPECT_THAT(ValuesOf(*trainer.GetWeight("c")), ElementsAre(0.8, 0.2));
}

TEST(SeveralOptimizersTest, RanksMatchOneProcess) {
  ThreadRank::Shared shared;
  std::vector<std::jthread> threads;
  for (int rank = 0; rank < ThreadRank::kCount; ++rank) {
    threads.emplace_back([&shared, rank] {
      const TrainerOptions options{
          .executor = {.threads = 1, .ranks = std::make_shared<ThreadRank>(rank, shared)}};
      ASSERT_OK_AND_ASSIGN(Trainer trainer, Trainer::Create(Gan(), RowsFrom(0, 4), options));
      const BatchPart part{rank, ThreadRank::kCount};
      for (int64_t step = 0; step < 9; ++step) {
        ASSERT_OK_AND_ASSIGN(
            const double loss,
            trainer.Step(RowsFrom(4 * step + part.Begin(4), part.End(4) - part.Begin(4))));
        if (step == 0) {
          EXPECT_NEAR(loss, *Trained({}, 0)->Forward(RowsFrom(0, 4)), 1e-12);
        }
      }
      ExpectWeights(*trainer.GetWeights(), kInTurn);
    });
  }
}

TEST(SeveralOptimizersTest, AnEstimatorResumesInMidTurnAndKnowsEveryOptimizer) {
  const TempDir folder;
  const auto data = *InMemoryDataset::FromTensors(RowsFrom(0, 36));
  const auto train = [&](const Gan& gan, const char* name, int64_t steps, int64_t limit_mb = 0) {
    return Estimator(gan, {.model_dir = folder.Path(name),
                           .max_steps = steps,
                           .batch_size = 4,
                           .shuffle = false,
                           .memory_limit_mb = limit_mb})
        .TrainAndEvaluate(*data, *data);
  };
  const auto state = [&](const char* name) {
    return LoadLatestCheckpoint(JoinPath(folder.Path(name), kCheckpointsFolder))
        ->checkpoint.tensors;
  };
  ASSERT_OK(train({}, "whole", 9, 1'000'000));
  ExpectWeights(state("whole"), kInTurn);
  ASSERT_OK(train({}, "resumed", 4));
  EXPECT_ERROR(train({.penalty = 2}, "resumed", 9), "the loss");
  EXPECT_ERROR(train({.generator_scale = 2}, "resumed", 9), "the loss");
  EXPECT_ERROR(train({.generator_rate = 0.01}, "resumed", 9), "0.01 for 'generator'");
  EXPECT_ERROR(train({.turns = {{"critic", 3}, {"generator", 1}}}, "resumed", 9), "the optimizer");
  ASSERT_OK(train({}, "resumed", 9));
  EXPECT_EQ(state("resumed"), state("whole"));
  EXPECT_ERROR(train({}, "small", 9, 1), "memory_limit_mb", "several optimizers");
}

TEST(SeveralOptimizersTest, MistakesAreRefusedWithTheWayOut) {
  EXPECT_ERROR(Trained({.generator_pattern = "*"}), "'c' is already updated", "ParametersMatching");
  EXPECT_ERROR(Trained({.generator_pattern = "gg"}), "several_optimizers_test.cc",
               "'gg' matches no");
  EXPECT_ERROR(Trained({.generator_name = "critic"}), "already an optimizer named 'critic'");
  EXPECT_ERROR(Trained({.generator_name = "genrator"}), "a turn to 'generator'", "'genrator'");
  EXPECT_ERROR(Trained({.generator_name = "a.b"}), "must not have a dot");
  EXPECT_ERROR(Trained({.turns = {{"critic", 0}}}), "a turn's steps is 0");
  EXPECT_ERROR(Trained({.generator_accumulate = 2}), "the same accumulate");
  EXPECT_ERROR(Trained({.accumulate = 2, .generator_accumulate = 1}), "the same accumulate");
  EXPECT_ERROR(Trainer::Create(Gan(), RowsFrom(0, 4), {.batch_parts = 2}), "batch_parts",
               "several optimizers");
  const auto late = [](const Features& in, Mode mode) {
    ModelSpec spec = Gan{.turns = {}}(in, mode);
    TakeTurns(in.builder(), {{"critic"}});
    return spec;
  };
  EXPECT_ERROR(Trainer::Create(late, RowsFrom(0, 4)), "before the first Minimize");
}

// Runs two programs on one scope, each of which makes one step on a weight of its own, from 0.
absl::StatusOr<TensorMap> StepTwoPrograms(const Optimizer& optimizer, bool has_names) {
  const Executor executor({.threads = 1});
  Scope scope;
  std::vector<Program> mains;
  for (const std::string name : {"a", "b"}) {
    Builder builder(StandardOps());
    Minimize(builder.Parameter(name, {}, ConstantInit(0)), optimizer,
             {.name = has_names ? name : ""});
    SCULL_ASSIGN_OR_RETURN(const ProgramPair programs, builder.Build());
    SCULL_RETURN_IF_ERROR(executor.Run(programs.startup, {}, {}, scope).status());
    mains.push_back(programs.main);
  }
  for (const Program& main : mains)
    SCULL_RETURN_IF_ERROR(executor.Run(main, {}, {}, scope).status());
  return scope.GetAll();
}

TEST(SeveralOptimizersTest, TwoProgramsOnOneScopeNeverShareAdamsCount) {
  const Optimizer adam = Adam({.learning_rate = 0.5});
  EXPECT_NEAR(StepTwoPrograms(adam, true)->at("b").At(0), -0.5, 1e-6);
  EXPECT_ERROR(StepTwoPrograms(adam, false), "'scull.step'", "MinimizeOptions::name");
  EXPECT_EQ(StepTwoPrograms(Sgd({.learning_rate = 0.5}), false)->at("b").At(0), -0.5);
}

}  // namespace
}  // namespace scull
