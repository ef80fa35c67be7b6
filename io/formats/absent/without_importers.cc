// This library's entry points in a build with SCULL_WITH_IMPORTERS off: a program that names them
// still links, and is told what it lacks when it calls one.
#include "scull/io/formats/imported_model.h"
#include "scull/io/formats/onnx_export.h"

namespace scull {
namespace {

absl::Status Absent(std::string_view action) {
  return absl::UnimplementedError(
      Text("cannot ", action, ": this Scull was built with SCULL_WITH_IMPORTERS=OFF"));
}

absl::Status NoImporter() { return Absent("read an ONNX, Caffe or Caffe2 model"); }

}  // namespace

absl::Status ExportOnnx(const std::string& path, const InferenceModel&, const OnnxExportOptions&,
                        FileSystem&) {
  return WithContext(Absent("write ONNX"), path);
}

bool HoldsCaffeNet(const std::string&) { return false; }

absl::StatusOr<ImportedModel> ImportedModel::Load(const std::string& path, const ImportOptions&,
                                                  FileSystem&) {
  return WithContext(NoImporter(), path);
}

// Only Load makes a model, so nothing can call the rest.
// NOLINTBEGIN(readability-convert-member-functions-to-static)
std::vector<std::string> ImportedModel::inputs() const { return {}; }
const std::vector<std::string>& ImportedModel::outputs() const {
  static const std::vector<std::string> none;
  return none;
}
std::optional<Type> ImportedModel::InputType(const std::string&) const { return std::nullopt; }
absl::StatusOr<std::vector<std::string>> ImportedModel::InputsFor(
    const std::vector<std::string>&) const {
  return NoImporter();
}
absl::StatusOr<std::string> ImportedModel::HeadInput() const { return NoImporter(); }
absl::StatusOr<std::string> ImportedModel::LastLayerInput() const { return NoImporter(); }
bool ImportedModel::UsesDefault(const std::string&) const { return false; }
bool ImportedModel::IsPretrained() const { return false; }
ModelInfo ImportedModel::StoredInfo() const { return {}; }
ImageTraits ImportedModel::AsImage(const std::string&) const { return {}; }
std::optional<int64_t> ImportedModel::VocabularySize(const std::string&) const {
  return std::nullopt;
}
int64_t ImportedModel::LongestText(const std::string&, int64_t most) const { return most; }
const std::string& ImportedModel::MainOutput() const {
  static const std::string none;
  return none;
}
ChannelAxis ImportedModel::ChannelAxisOf(const std::string&) const { return ChannelAxis::kUnknown; }
std::string ImportedModel::FinalActivation() const { return ""; }
std::map<std::string, Var> ImportedModel::Build(const std::map<std::string, Var>&,
                                                const std::vector<std::string>&) const {
  return {};
}
Var ImportedModel::operator()(const Arg&, const std::string&) const { return {}; }
absl::StatusOr<InferenceModel> ImportedModel::ToInferenceModel(const TensorMap&) const {
  return NoImporter();
}
std::vector<std::string> ImportedModel::ParametersIn(const TensorMap&) const { return {}; }
ImportReport ImportedModel::report() const { return {}; }
// NOLINTEND(readability-convert-member-functions-to-static)

}  // namespace scull
