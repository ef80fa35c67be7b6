// Exports a model, imports the file again, and compares the two.
#pragma once

#include <string>
#include <vector>

#include "scull/framework/builder.h"
#include "scull/io/formats/onnx_export.h"

namespace scull {

// The program with its values y0, y1... as the outputs. `values` replaces the first state.
absl::StatusOr<InferenceModel> ModelOf(const Program& program, const TensorMap& values);
absl::StatusOr<InferenceModel> ModelOf(const Builder& builder, const TensorMap& values = {});

// Expects the file to give the model's outputs for each of `feeds`, at the oldest, default and
// newest opset. With SCULL_KEEP_EXPORTS=FOLDER, leaves the files and the tensors there, for
// tools/interop to run elsewhere.
void ExpectRoundTrip(const std::string& name, const InferenceModel& model,
                     const std::vector<TensorMap>& feeds);

}  // namespace scull
