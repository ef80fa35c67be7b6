// The adapters that make_adapters.py wrote, and a way to train on them.
#pragma once

#include <optional>
#include <string>

#include "scull/estimator/predictor.h"
#include "scull/estimator/trainer.h"
#include "scull/io/adapters.h"
#include "scull/io/formats/imported_model.h"
#include "scull/io/safetensors.h"
#include "scull/operators/operators.h"
#include "scull/tests/io/formats/huggingface/decoders/decoder_fixtures.h"
#include "scull/tests/io/formats/huggingface/fixtures.h"
#include "scull/tests/support/programs.h"

namespace scull {

inline constexpr char kEncoder[] = "bert_body";

inline std::string AdapterFolder(const std::string& name) {
  return SCULL_SOURCE_DIR "/tests/io/formats/huggingface/trained/fixtures/" + name;
}

inline std::string BaseFolder(const std::string& name) {
  return name == kEncoder ? FixtureFolder(name) : DecoderFolder(name);
}

// The batch, and PEFT's "logits" and "losses" for it.
inline TensorMap ExpectedOf(const std::string& name) {
  return ReadSafetensors(AdapterFolder(name) + ".safetensors").value().tensors;
}

inline TensorMap BatchOf(const std::string& name) {
  const TensorMap expected = ExpectedOf(name);
  return {{"input_ids", expected.at("input_ids")}, {"labels", expected.at("labels")}};
}

// Trains as make_adapters.py does.
inline absl::StatusOr<Trainer> TrainerOf(const ImportedModel& model,
                                         const std::optional<LoraOptions>& lora,
                                         const TensorMap& batch) {
  const auto function = [&](const Features& in, Mode mode) {
    const Var ids = in["input_ids"];
    const auto adapting = lora ? Lora(ids.builder(), *lora) : Builder::Guard([] {});
    if (mode == Mode::kPredict) return ModelSpec{.predictions = {{"logits", model(ids)}}};
    Var loss;
    if (model.folder()->generates) {
      const auto [hidden, weight] = model.BuildDecoder({ids});
      loss = NextTokenLoss(hidden, weight, in["labels"]);
    } else if (IsFloat(in["labels"].dtype())) {
      loss = ReduceSum(Square(model(ids) - in["labels"]));
    } else {
      loss = SoftmaxCrossEntropy(model(ids), in["labels"]);
    }
    if (mode == Mode::kTrain) Minimize(loss, AdamW({.learning_rate = 0.01, .epsilon = 1e-3}));
    return ModelSpec{.loss = loss};
  };
  return Trainer::Create(function, batch);
}

inline absl::StatusOr<Tensor> LogitsOn(const absl::StatusOr<ImportedModel>& model,
                                       const TensorMap& batch) {
  SCULL_RETURN_IF_ERROR(model.status());
  const std::string input = model->inputs()[0];
  const TensorMap feeds = {{input, batch.at(input)}};
  SCULL_ASSIGN_OR_RETURN(const InferenceModel whole, model->ToInferenceModel(feeds));
  SCULL_ASSIGN_OR_RETURN(const Predictor predictor, Predictor::Create(whole));
  SCULL_ASSIGN_OR_RETURN(const TensorMap outputs, predictor.Predict(feeds));
  return outputs.at("logits");
}

inline testing::AssertionResult GivesLogits(const absl::StatusOr<ImportedModel>& model,
                                            const TensorMap& batch, const Tensor& expected) {
  const absl::StatusOr<Tensor> logits = LogitsOn(model, batch);
  if (!logits.ok()) return testing::AssertionFailure() << logits.status();
  return IsClose(*logits, expected, 2e-5);
}

}  // namespace scull
