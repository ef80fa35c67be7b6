#include "scull/tests/executor/gpu/small_models.h"

#include "scull/tests/executor/gpu/on_gpu.h"

namespace scull {

constexpr int64_t kRows = 8, kClasses = 4;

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

absl::StatusOr<Trainer> TrainerOf(Body body, const std::string& device, RunPrecision precision) {
  const auto model = [body](const Features& in, Mode mode) {
    const Var logits = Linear("head", body(in), {.units = kClasses});
    ModelSpec spec{.predictions = {{"logits", logits}}};
    if (mode == Mode::kPredict) return spec;
    spec.loss = SoftmaxCrossEntropy(logits, in["label"]);
    Minimize(spec.loss, Momentum({.learning_rate = 0.05, .momentum = 0.9}));
    return spec;
  };
  return Trainer::Create(model, BatchOf(0),
                         {.seed = 1, .executor = {.device = device, .precision = precision}});
}

std::vector<double> Train(Trainer& trainer, int64_t until) {
  std::vector<double> losses;
  while (trainer.step() < until) losses.push_back(trainer.Step(BatchOf(trainer.step())).value());
  return losses;
}

}  // namespace scull
