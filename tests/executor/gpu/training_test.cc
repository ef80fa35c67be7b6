#include "scull/estimator/trainer.h"
#include "scull/tests/executor/gpu/on_opencl.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

constexpr int64_t kRows = 8, kClasses = 4, kSteps = 12;
constexpr double kLossTolerance = 1e-4;

Var LeNet(const Features& in) {
  Var x = MaxPool2D(Relu(Conv2D("conv1", in["image"], {.channels = 6, .kernel = 5, .padding = 2})),
                    {.kernel = 2});
  x = MaxPool2D(Relu(Conv2D("conv2", x, {.channels = 16, .kernel = 5})), {.kernel = 2});
  return Relu(Linear("fc", Flatten(x), {.units = 30}));
}

Var ResidualNet(const Features& in) {
  const auto layer = [](const std::string& name, const Var& x) {
    return BatchNorm(name + ".norm",
                     Conv2D(name, x, {.channels = 8, .kernel = 3, .padding = 1, .bias = false}));
  };
  const Var stem = Relu(layer("stem", in["image"]));
  return GlobalAvgPool(Relu(stem + layer("second", Relu(layer("first", stem)))));
}

Var Transformer(const Features& in) {
  Var x = Embedding("tokens", in["tokens"], {.rows = 23, .units = 32});
  x = x + MultiHeadAttention("attention", LayerNorm("norm1", x), {.heads = 2});
  const Var hidden = Gelu(Linear("up", LayerNorm("norm2", x), {.units = 48}));
  return ReduceMean(x + Dropout(Linear("down", hidden, {.units = 32}), 0.2), {1});
}

TensorMap BatchOf(int64_t step) {
  const int64_t seed = step % 2;
  std::vector<int64_t> tokens(kRows * 17), labels(kRows);
  std::mt19937 generator(seed);
  for (int64_t& token : tokens) token = generator() % 23;
  for (int64_t& label : labels) label = generator() % kClasses;
  return {{"image", RandomTensor({kRows, 1, 16, 16}, seed)},
          {"tokens", *Tensor::FromValues({kRows, 17}, tokens)},
          {"label", *Tensor::FromValues({kRows}, labels)}};
}

Trainer TrainerOf(Var (*body)(const Features&), const std::string& device) {
  const auto model = [body](const Features& in, Mode mode) {
    const Var logits = Linear("head", body(in), {.units = kClasses});
    ModelSpec spec{.predictions = {{"logits", logits}}};
    if (mode == Mode::kPredict) return spec;
    spec.loss = SoftmaxCrossEntropy(logits, in["label"]);
    Minimize(spec.loss, Momentum({.learning_rate = 0.05, .momentum = 0.9}));
    return spec;
  };
  return Trainer::Create(model, BatchOf(0), {.seed = 1, .executor = {.device = device}}).value();
}

std::vector<double> Train(Trainer& trainer, int64_t until) {
  std::vector<double> losses;
  while (trainer.step() < until) losses.push_back(trainer.Step(BatchOf(trainer.step())).value());
  return losses;
}

// Changes device twice on the way, through checkpoints.
std::vector<double> TrainInTurns(Var (*body)(const Features&)) {
  const TempDir folder;
  std::vector<double> losses;
  for (const std::string device : {"opencl", "cpu", "opencl"}) {
    Trainer trainer = TrainerOf(body, device);
    if (!losses.empty()) {
      EXPECT_OK(trainer.Restore(folder.path()));
    }
    std::ranges::copy(Train(trainer, losses.size() + kSteps / 3), std::back_inserter(losses));
    EXPECT_OK(trainer.Save(folder.path()));
  }
  return losses;
}

TEST_F(OpenCl, TrainingFollowsTheCpu) {
  for (const auto& [name, body] :
       {std::pair("lenet", &LeNet), {"residual", &ResidualNet}, {"transformer", &Transformer}}) {
    SCOPED_TRACE(name);
    Trainer cpu = TrainerOf(body, "cpu"), opencl = TrainerOf(body, "opencl");
    ASSERT_OK_AND_ASSIGN(const PlanSummary plan, opencl.Compile(BatchOf(0)));
    ExpectAllOnOpenCl(plan);
    const std::vector<double> expected = Train(cpu, kSteps), losses = Train(opencl, kSteps);
    EXPECT_LT(losses[kSteps - 2], losses[0]);
    EXPECT_THAT(losses, testing::Pointwise(testing::DoubleNear(kLossTolerance), expected));
    EXPECT_THAT(TrainInTurns(body),
                testing::Pointwise(testing::DoubleNear(kLossTolerance), expected));
    Trainer again = TrainerOf(body, "opencl");
    EXPECT_EQ(Train(again, kSteps), losses);

    double largest = 0;
    for (int i = 0; i < kSteps; ++i) largest = std::max(largest, std::abs(losses[i] - expected[i]));
    RecordProperty(Text(name, "_loss_difference"), testing::PrintToString(largest));
  }
}

TEST_F(OpenCl, DropoutMasksEqualTheCpus) {
  Comparison comparison;
  comparison.Add("dropout", Dropout(comparison.Floats({7, 131}), 0.5));
  comparison.Check({"map"});
}

}  // namespace
}  // namespace scull
