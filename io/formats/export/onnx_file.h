// Writes an exported graph, with its weights and metadata, as an ONNX file. Weights that would make
// the file too large go into a second file beside it.
#pragma once

#include <string>

#include "scull/io/formats/export/onnx_graph.h"
#include "scull/io/formats/onnx_export.h"

namespace scull::exporting {

absl::Status WriteOnnxFile(const std::string& path, const OnnxContents& contents,
                           const OnnxExportOptions& options, FileSystem& files);

}  // namespace scull::exporting
