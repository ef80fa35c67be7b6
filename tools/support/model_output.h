// `scull convert` and `scull quantize` make a model from another, and write it with these
// functions.
#pragma once

#include <string>

#include "scull/io/inference_model.h"
#include "scull/tools/commands/command.h"

namespace scull {

// Refuses a target that is the source, is inside it, or holds anything but a model.
absl::Status CheckModelTarget(const Arguments& arguments);

// The model with that signature alone, and only what it needs. An empty name keeps them all.
absl::StatusOr<InferenceModel> WithOnlySignature(const std::string& name, InferenceModel model);

// As ONNX, with --opset, if the path ends in .onnx; otherwise as a folder.
absl::Status WriteModel(const std::string& path, const InferenceModel& model);

}  // namespace scull
