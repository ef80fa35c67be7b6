// An ImportedModel passes each call on to its ModelSource. load.cc makes one.
#include "scull/io/formats/imported_model.h"

#include "scull/io/formats/import/model_source.h"
#include "scull/io/hub/hub.h"

namespace scull {
namespace {

using Strings = std::vector<std::string>;

}  // namespace

Strings ImportedModel::inputs() const { return source_->inputs(); }
const Strings& ImportedModel::outputs() const { return source_->outputs(); }
std::optional<Type> ImportedModel::InputType(const std::string& input) const {
  return source_->InputType(input);
}
absl::StatusOr<Strings> ImportedModel::InputsFor(const Strings& values) const {
  return source_->InputsFor(values);
}
bool ImportedModel::UsesDefault(const std::string& input) const {
  return source_->UsesDefault(input);
}
bool ImportedModel::IsOptional(const std::string& input) const {
  return source_->IsOptional(input);
}
bool ImportedModel::IsPretrained() const { return source_->IsPretrained(); }
ModelInfo ImportedModel::StoredInfo() const { return source_->StoredInfo(); }
ImageTraits ImportedModel::AsImage(const std::string& input) const {
  return source_->AsImage(input);
}
std::optional<int64_t> ImportedModel::VocabularySize(const std::string& input) const {
  return source_->VocabularySize(input);
}
int64_t ImportedModel::LongestText(const std::string& input, int64_t most) const {
  return source_->LongestText(input, most);
}
const std::string& ImportedModel::MainOutput() const { return source_->MainOutput(); }
std::string ImportedModel::FinalActivation() const { return source_->FinalActivation(); }
absl::StatusOr<std::string> ImportedModel::LastLayerInput() const {
  return source_->LastLayerInput();
}
absl::StatusOr<std::string> ImportedModel::HeadInput() const { return source_->HeadInput(); }
absl::StatusOr<std::string> ImportedModel::LastFeatureMap() const {
  return source_->LastFeatureMap();
}
ChannelAxis ImportedModel::ChannelAxisOf(const std::string& value) const {
  return source_->ChannelAxisOf(value);
}
absl::StatusOr<InferenceModel> ImportedModel::ToInferenceModel(const TensorMap& example) const {
  return source_->ToInferenceModel(example);
}
Strings ImportedModel::ParametersIn(const TensorMap& state) const {
  return source_->ParametersIn(state);
}
ImportReport ImportedModel::report() const { return source_->report(); }
const FolderTraits* ImportedModel::folder() const { return source_->folder(); }

absl::StatusOr<Language> ImportedModel::ReadLanguage() const { return source_->ReadLanguage(); }

absl::StatusOr<ImportedModel> ImportedModel::WithHead(const TaskHead& head) const {
  SCULL_ASSIGN_OR_RETURN(auto source, source_->WithHead(head));
  return ImportedModel(std::move(source));
}

absl::StatusOr<ImportedModel> ImportedModel::WithTrained(
    const TensorMap& weights, const std::optional<LoraOptions>& lora) const {
  SCULL_ASSIGN_OR_RETURN(auto source, source_->WithTrained(weights, lora));
  return ImportedModel(std::move(source));
}

std::map<std::string, Var> ImportedModel::Build(const std::map<std::string, Var>& inputs,
                                                const Strings& values) const {
  return source_->Build(inputs, values.empty() ? outputs() : values);
}

DecoderOutputs ImportedModel::BuildDecoder(const DecoderInputs& inputs) const {
  return source_->BuildDecoder(inputs);
}

Var ImportedModel::operator()(const Arg& input, const std::string& value) const {
  const std::string& name = value.empty() ? outputs()[0] : value;
  absl::StatusOr<Strings> needed = InputsFor({name});
  if (!needed.ok()) return input.builder().Fail(needed.status());
  std::erase_if(*needed, [this](const std::string& other) { return IsOptional(other); });
  if (needed->size() != 1)
    return input.builder().Fail(Text("'", name, "' needs ", needed->size(), " inputs; call Build"));
  return Build({{needed->front(), input}}, {name})[name];
}

bool IsHuggingFaceModel(const std::string& path, FileSystem& files) {
  if (IsHubName(path)) return true;
  // A damaged folder still goes to the reader that can say what it lacks.
  for (const char* name : {"config.json", "model.safetensors", "model.safetensors.index.json",
                           "pytorch_model.bin", "adapter_config.json"}) {
    if (files.Stat(JoinPath(path, name)).ok())
      return !files.Stat(JoinPath(path, "program.pb")).ok();
  }
  return false;
}

std::string PortLine(const std::string& name_in_model, const std::string& name_in_file) {
  return Text(name_in_model, "\t", name_in_file, "\n");
}

std::string PortLines(const Strings& names) {
  std::string lines;
  for (const std::string& name : names) lines += PortLine(name, name);
  return lines;
}

}  // namespace scull
