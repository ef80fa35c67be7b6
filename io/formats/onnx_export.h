// Writes an inference model as an ONNX file. docs/reference/export.md says what the file holds.
#pragma once

#include <cstdint>
#include <string>

#include "scull/io/inference_model.h"

namespace scull {

inline constexpr int kOldestExportOpset = 13, kNewestExportOpset = 23;

// The most that protobuf can read.
inline constexpr int64_t kLargestOnnxBytes = (int64_t{1} << 31) - 1;

// The metadata_props that hold a ModelInfo's fields. The class names are a JSON list.
inline constexpr char kOnnxClassNamesKey[] = "scull.class_names";
inline constexpr char kOnnxStepKey[] = "scull.step";
inline constexpr char kOnnxScoreKey[] = "scull.score";
inline constexpr char kOnnxScoreMetricKey[] = "scull.score_metric";

struct OnnxExportOptions {
  int opset = 17;
  // If empty, the only signature, or else kDefaultSignature.
  std::string signature = {};
  // If the file would be larger, the weights go beside it, in PATH.CHECKSUM.data.
  int64_t largest_file_bytes = kLargestOnnxBytes;
};

// Applies PrepareForInference, then replaces `path` atomically, unless that holds something other
// than an ONNX model. The same model always gives the same bytes.
absl::Status ExportOnnx(const std::string& path, const InferenceModel& model,
                        const OnnxExportOptions& options = {},
                        FileSystem& files = FileSystem::Default());

}  // namespace scull
