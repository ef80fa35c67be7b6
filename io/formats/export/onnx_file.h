// Stores a graph as an ONNX file.
#pragma once

#include <map>
#include <string>

#include "scull/io/formats/export/onnx_graph.h"
#include "scull/io/formats/onnx_export.h"

namespace scull::exporting {

struct OnnxContents {
  OnnxGraph graph;
  std::vector<std::pair<std::string, Tensor>> weights;
  std::map<std::string, std::string> metadata;
};

absl::Status WriteOnnxFile(const std::string& path, const OnnxContents& contents,
                           const OnnxExportOptions& options, FileSystem& files);

}  // namespace scull::exporting
