// Running the files that onnx_file.h writes.
#pragma once

#include <string>
#include <vector>

#include "scull/estimator/predictor.h"
#include "scull/io/formats/imported_model.h"
#include "scull/tests/io/formats/onnx_file.h"
#include "scull/tests/support/programs.h"

namespace scull::onnx_runs {

// `value` is protobuf text, such as "i: 1".
inline std::string Attribute(const std::string& name, const std::string& value) {
  return Text(" attribute {name: '", name, "' ", value, "} ");
}

inline std::string CastTo(int type) { return Attribute("to", Text("i: ", type)); }

inline absl::StatusOr<ImportedModel> Load(const OnnxFile& file, const ImportOptions& options = {}) {
  const TempDir folder;
  return ImportedModel::Load(folder.Write("model.onnx", file.Bytes()), options);
}

// The first output of the model, which is opened for `example`.
inline absl::StatusOr<Tensor> OutputOf(const absl::StatusOr<ImportedModel>& imported,
                                       const TensorMap& inputs, const TensorMap& example = {}) {
  SCULL_RETURN_IF_ERROR(imported.status());
  SCULL_ASSIGN_OR_RETURN(const InferenceModel model, imported->ToInferenceModel(example));
  SCULL_ASSIGN_OR_RETURN(const Predictor predictor,
                         Predictor::Create(model, {.executor = {.threads = 1}}));
  SCULL_ASSIGN_OR_RETURN(const TensorMap outputs, predictor.Predict(inputs));
  return outputs.at(imported->outputs()[0]);
}

inline std::vector<std::string> TrainedWeights(const ImportedModel& model) {
  std::vector<std::string> names;
  for (const ImportedWeight& weight : model.report().weights) {
    if (weight.use == ImportedWeight::Use::kTrainable) names.push_back(weight.name);
  }
  return names;
}

// Gives the file's last node a body, whose nodes are lines as for OnnxFile::Node.
inline onnx::Graph& AddBody(OnnxFile& file, const std::string& attribute,
                            const std::vector<std::string>& inputs,
                            const std::vector<std::string>& lines,
                            const std::vector<std::string>& outputs) {
  onnx::Attribute& holder = *file.graph().mutable_node()->rbegin()->add_attribute();
  holder.set_name(attribute);
  onnx::Graph& body = *holder.mutable_g();
  for (const std::string& name : inputs) body.add_input()->set_name(name);
  for (const std::string& line : lines) AddNode(*body.mutable_node(), line);
  for (const std::string& name : outputs) body.add_output()->set_name(name);
  return body;
}

}  // namespace scull::onnx_runs
