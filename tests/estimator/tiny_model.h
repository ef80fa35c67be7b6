// A small classifier and its data.
#pragma once

#include <cmath>
#include <vector>

#include "scull/estimator/model_spec.h"

namespace scull {

// "x" is float32[rows, 4], and "label" the position of the largest of its first three values.
inline TensorMap TinyRows(int64_t rows) {
  std::vector<float> x;
  std::vector<int64_t> labels;
  for (int64_t row = 0; row < rows; ++row) {
    for (int i = 0; i < 4; ++i) x.push_back(std::sin(static_cast<float>(x.size() * x.size())));
    labels.push_back(std::max_element(x.end() - 4, x.end() - 1) - (x.end() - 4));
  }
  return {{"x", *Tensor::FromValues({rows, 4}, x)}, {"label", *Tensor::FromValues({rows}, labels)}};
}

// With dropout, Adam and a schedule. It calls Minimize in eval mode too, which must do no harm.
inline ModelFunction TinyModel(int64_t hidden = 8, int64_t classes = 3) {
  return [=](const Features& in, Mode mode) {
    const Var features = Dropout(Relu(Linear("fc", in["x"], {.units = hidden})), 0.25);
    const Var logits = Linear("head", features, {.units = classes});
    ModelSpec spec{.predictions = {{"logits", logits}}};
    spec.signatures = {{"embed", {{"features", features}}}};
    if (mode == Mode::kPredict) return spec;
    spec.loss = SoftmaxCrossEntropy(logits, in["label"]);
    spec.metrics = {{"accuracy", Accuracy(logits, in["label"])}};
    Minimize(spec.loss, Adam({.learning_rate = CosineDecay({.rate = 0.05, .total_steps = 20})}));
    return spec;
  };
}

}  // namespace scull
