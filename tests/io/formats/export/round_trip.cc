#include "scull/tests/io/formats/export/round_trip.h"

#include <algorithm>
#include <cstdlib>

#include "scull/estimator/predictor.h"
#include "scull/io/formats/imported_model.h"
#include "scull/io/safetensors.h"
#include "scull/tests/operators/harness.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

const PredictorOptions kOneThread = {.executor = {.threads = 1}};

// Erf in float64 goes through float32, and so do the gates of GELU and its gradient.
double LeastTolerance(const Program& program) {
  const auto uses_erf = [](const OpDesc& op) {
    return op.type == "erf" || op.type.starts_with("gelu");
  };
  return std::ranges::any_of(program.ops(), uses_erf) ? 1e-5 : 0;
}

void ExpectSameOutputs(const std::string& path, const std::vector<TensorMap>& feeds,
                       const std::vector<TensorMap>& expected, double tolerance) {
  ASSERT_OK_AND_ASSIGN(const ImportedModel file, ImportedModel::Load(path));
  ASSERT_OK_AND_ASSIGN(const InferenceModel imported, file.ToInferenceModel());
  ASSERT_OK_AND_ASSIGN(const Predictor predictor, Predictor::Create(imported, kOneThread));
  for (size_t i = 0; i < feeds.size(); ++i) {
    SCOPED_TRACE(Text("feed ", i));
    ASSERT_OK_AND_ASSIGN(const TensorMap outputs, predictor.Predict(feeds[i]));
    ASSERT_EQ(outputs.size(), expected[i].size());
    ExpectClose(outputs, expected[i], tolerance);
    for (const auto& [name, y] : outputs) EXPECT_EQ(y.dtype(), expected[i].at(name).dtype());
  }
}

}  // namespace

absl::StatusOr<InferenceModel> ModelOf(const Program& program, const TensorMap& values) {
  Signature signature{kDefaultSignature};
  for (int i = 0; program.FindVar(Text("y", i)) != nullptr; ++i) {
    signature.outputs.emplace_back(Text("y", i), Text("y", i));
  }
  SCULL_ASSIGN_OR_RETURN(const Program with_outputs, WithSignatures(program, {signature}));
  return InferenceModel{with_outputs, OfKind(program, VarKind::kState, values)};
}

absl::StatusOr<InferenceModel> ModelOf(const Builder& builder, const TensorMap& values) {
  SCULL_ASSIGN_OR_RETURN(TensorMap state, FirstState(builder));
  for (const auto& [name, value] : values) state[name] = value;
  return ModelOf(builder.Build()->main, state);
}

void ExpectRoundTrip(const std::string& name, const InferenceModel& model,
                     const std::vector<TensorMap>& feeds) {
  SCOPED_TRACE(name);
  const TempDir temporary;
  const char* kept = std::getenv("SCULL_KEEP_EXPORTS");  // NOLINT(concurrency-mt-unsafe)
  const std::string stem = JoinPath(kept != nullptr ? kept : temporary.path(), name);
  const double tolerance = LeastTolerance(model.program);

  ASSERT_OK_AND_ASSIGN(const Predictor original, Predictor::Create(model, kOneThread));
  std::vector<TensorMap> expected;
  for (const TensorMap& feed : feeds) {
    TensorMap tensors = OfKind(model.program, VarKind::kInput, feed);
    ASSERT_OK_AND_ASSIGN(const TensorMap outputs, original.Predict(tensors));
    expected.push_back(outputs);
    if (kept == nullptr) continue;
    tensors.insert(outputs.begin(), outputs.end());
    ASSERT_OK(WriteSafetensors(Text(stem, ".", expected.size(), ".safetensors"), tensors));
  }
  for (const int opset : {kOldestExportOpset, OnnxExportOptions{}.opset, kNewestExportOpset}) {
    SCOPED_TRACE(Text("opset ", opset));
    const std::string path = Text(stem, ".", opset, ".onnx");
    ASSERT_OK(ExportOnnx(path, model, {.opset = opset}));
    ExpectSameOutputs(path, feeds, expected, tolerance);
  }
}

}  // namespace scull
