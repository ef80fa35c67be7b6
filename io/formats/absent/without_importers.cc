// This library's entry points in a build with SCULL_WITH_IMPORTERS off: a program that names them
// still links, and is told what it lacks when it calls one.
#include "scull/io/formats/gguf_export.h"
#include "scull/io/formats/huggingface_export.h"
#include "scull/io/formats/imported_model.h"
#include "scull/io/formats/onnx_export.h"

namespace scull {
namespace {

absl::Status Absent(std::string_view action) {
  return absl::UnimplementedError(
      Text("cannot ", action, ": this Scull was built with SCULL_WITH_IMPORTERS=OFF"));
}

}  // namespace

absl::Status ExportOnnx(const std::string& path, const InferenceModel&, const OnnxExportOptions&,
                        FileSystem&) {
  return WithContext(Absent("write ONNX"), path);
}

absl::Status ExportHuggingFace(const std::string& folder, const InferenceModel&, FileSystem&,
                               DType) {
  return WithContext(Absent("write a Hugging Face folder"), folder);
}

absl::Status ExportPeft(const std::string& folder, const InferenceModel&, FileSystem&) {
  return WithContext(Absent("write a PEFT adapter"), folder);
}

absl::Status ExportGguf(const std::string& path, const InferenceModel&, const GgufExportOptions&,
                        FileSystem&) {
  return WithContext(Absent("write GGUF"), path);
}

absl::Status WriteGguf(const GgufSource&, const std::string& path, GgufType, FileSystem&) {
  return WithContext(Absent("write GGUF"), path);
}

bool HoldsCaffeNet(const std::string&) { return false; }

absl::StatusOr<ImportedModel> ImportedModel::Load(const std::string& path, const ImportOptions&,
                                                  FileSystem&) {
  return WithContext(Absent("read an ONNX, Caffe, Caffe2 or Hugging Face model"), path);
}

absl::StatusOr<ImportedModel> LoadLanguageModel(const std::string& path, const ImportOptions&,
                                                FileSystem&) {
  return WithContext(Absent("read a language model"), path);
}

}  // namespace scull
