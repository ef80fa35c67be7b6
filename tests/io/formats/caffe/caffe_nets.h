// Running and training the nets of the Caffe and Caffe2 tests.
#pragma once

#include <filesystem>
#include <numeric>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "scull/estimator/predictor.h"
#include "scull/estimator/trainer.h"
#include "scull/io/formats/imported_model.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/support/programs.h"
#include "scull/tests/support/temp_dir.h"

namespace scull::caffe_nets {

using Values = std::vector<float>;

inline std::string SharedModel(const std::string& name) {
  return SCULL_SOURCE_DIR "/../shared/models/" + name;
}

#define SKIP_WITHOUT_SHARED_MODELS() \
  if (!std::filesystem::exists(SharedModel(""))) GTEST_SKIP() << SharedModel("") << " is absent"

// From the contents of the files.
inline absl::StatusOr<ImportedModel> Load(const std::string& net,
                                          const std::optional<std::string>& weights = {}) {
  const TempDir folder;
  return ImportedModel::Load(folder.Write("net", net),
                             {.weights = weights ? folder.Write("weights", *weights) : ""});
}

inline std::string ListOf(const Values& values) {
  std::string text;
  for (const float value : values) text += Text(text.empty() ? "[" : ", ", value);
  return text + "]";
}

// Uniform from -bound to bound.
inline Tensor Noise(const Ints& dims, float bound = 1) {
  std::minstd_rand random;
  Values values(ElementCount(dims));
  for (float& value : values) value = (static_cast<float>(random() % 2001) / 1000 - 1) * bound;
  return Floats(dims, values);
}

// For a model with one input.
inline absl::StatusOr<TensorMap> Outputs(const absl::StatusOr<ImportedModel>& model,
                                         const Tensor& x) {
  SCULL_RETURN_IF_ERROR(model.status());
  const TensorMap inputs = {{model->inputs().at(0), x}};
  SCULL_ASSIGN_OR_RETURN(const InferenceModel whole, model->ToInferenceModel(inputs));
  SCULL_ASSIGN_OR_RETURN(const Predictor predictor, Predictor::Create(whole));
  return predictor.Predict(inputs);
}

inline void ExpectNear(const Tensor& actual, const Tensor& expected, float tolerance = 1e-5F) {
  ASSERT_EQ(actual.dims(), expected.dims());
  for (int64_t i = 0; i < actual.size(); ++i)
    ASSERT_NEAR(actual.At(i), expected.At(i), tolerance) << "at " << i;
}

// The model's output is named "y".
inline void ExpectGives(const absl::StatusOr<ImportedModel>& model, const Tensor& x,
                        const Tensor& y) {
  ASSERT_OK_AND_ASSIGN(const TensorMap outputs, Outputs(model, x));
  ASSERT_THAT(outputs, testing::ElementsAre(testing::Key("y")));
  ExpectNear(outputs.at("y"), y);
}

inline std::string NotesOf(const ImportedModel& model) {
  return absl::StrJoin(model.report().notes, "\n");
}

// Each row of noise is a class of its own.
inline TensorMap LabelledNoise(const Ints& dims, float bound = 1) {
  Ints labels(dims[0]);
  std::iota(labels.begin(), labels.end(), 0);
  return {{"image", Noise(dims, bound)}, {"label", *Tensor::FromValues({dims[0]}, labels)}};
}

inline ModelFunction Classifier(const ImportedModel& model, double learning_rate) {
  return [=](const Features& in, Mode mode) {
    const Var output = model(in["image"]);
    ModelSpec spec{.predictions = {{"output", output}}};
    if (mode == Mode::kPredict) return spec;
    spec.loss = SoftmaxCrossEntropy(Flatten(LogitsOf(output)), in["label"]);
    if (mode == Mode::kTrain) Minimize(spec.loss, Sgd({.learning_rate = learning_rate}));
    return spec;
  };
}

inline void ExpectLossHalves(const ImportedModel& model, const TensorMap& batch,
                             double learning_rate, int steps) {
  ASSERT_OK_AND_ASSIGN(Trainer trainer, Trainer::Create(Classifier(model, learning_rate), batch));
  EXPECT_THAT(trainer.warnings(), testing::IsEmpty());
  std::vector<double> losses(steps);
  for (double& loss : losses) {
    ASSERT_OK_AND_ASSIGN(loss, trainer.Step(batch));
  }
  EXPECT_LT(losses.back(), losses.front() / 2) << testing::PrintToString(losses);
}

// Protobuf's wire format by hand, so that the field numbers are checked against something else.
inline std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}
inline std::string Number(uint64_t field, uint64_t value) {
  return Varint(field << 3) + Varint(value);
}
inline std::string Bytes(uint64_t field, const std::string& bytes) {
  return Varint(field << 3 | 2) + Varint(bytes.size()) + bytes;
}
inline std::string Packed(uint64_t field, const Values& values) {
  return Bytes(field,
               {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)});
}

}  // namespace scull::caffe_nets
