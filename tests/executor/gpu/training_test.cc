#include "scull/tests/executor/gpu/on_gpu.h"
#include "scull/tests/executor/gpu/small_models.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

constexpr int64_t kSteps = 12;
constexpr double kLossTolerance = 1e-4;
constexpr std::pair<const char*, Body> kModels[] = {
    {"lenet", LeNet}, {"residual", ResidualNet}, {"transformer", Transformer}};

// Changes device twice on the way, through checkpoints.
std::vector<double> TrainInTurns(Body body) {
  const TempDir folder;
  std::vector<double> losses;
  for (const std::string& device : {kGpu, std::string("cpu"), kGpu}) {
    Trainer trainer = TrainerOf(body, device).value();
    if (!losses.empty()) {
      EXPECT_OK(trainer.Restore(folder.path()));
    }
    std::ranges::copy(Train(trainer, losses.size() + kSteps / 3), std::back_inserter(losses));
    EXPECT_OK(trainer.Save(folder.path()));
  }
  return losses;
}

TEST_F(Gpu, TrainingFollowsTheCpu) {
  for (const auto& [name, body] : kModels) {
    SCOPED_TRACE(name);
    Trainer cpu = TrainerOf(body, "cpu").value(), gpu = TrainerOf(body, kGpu).value();
    ASSERT_OK_AND_ASSIGN(const PlanSummary plan, gpu.Compile(BatchOf(0)));
    ExpectAllOnGpu(plan);
    const std::vector<double> expected = Train(cpu, kSteps), losses = Train(gpu, kSteps);
    EXPECT_LT(losses[kSteps - 2], losses[0]);
    EXPECT_THAT(losses, testing::Pointwise(testing::DoubleNear(kLossTolerance), expected));
    EXPECT_THAT(TrainInTurns(body),
                testing::Pointwise(testing::DoubleNear(kLossTolerance), expected));
    Trainer again = TrainerOf(body, kGpu).value();
    EXPECT_EQ(Train(again, kSteps), losses);

    double largest = 0;
    for (int i = 0; i < kSteps; ++i) largest = std::max(largest, std::abs(losses[i] - expected[i]));
    RecordProperty(Text(name, "_loss_difference"), testing::PrintToString(largest));
  }
}

TEST_F(Gpu, TrainingInBFloat16StaysCloseAndRepeats) {
  constexpr double kNarrowLossTolerance = 0.02;
  for (const auto& [name, body] : kModels) {
    SCOPED_TRACE(name);
    Trainer wide = TrainerOf(body, kGpu).value();
    Trainer narrow = TrainerOf(body, kGpu, RunPrecision::kBFloat16).value();
    Trainer again = TrainerOf(body, kGpu, RunPrecision::kBFloat16).value();
    ExpectAllOnGpu(narrow.Compile(BatchOf(0)).value());
    const std::vector<double> expected = Train(wide, kSteps / 2),
                              losses = Train(narrow, kSteps / 2);
    EXPECT_NE(losses, expected);
    EXPECT_THAT(losses, testing::Pointwise(testing::DoubleNear(kNarrowLossTolerance), expected));
    EXPECT_EQ(Train(again, kSteps / 2), losses);
  }
}

TEST_F(Gpu, DropoutMasksEqualTheCpus) {
  Comparison comparison;
  comparison.Add("dropout", Dropout(comparison.Floats({7, 131}), 0.5));
  comparison.Check({"map"});
}

}  // namespace
}  // namespace scull
