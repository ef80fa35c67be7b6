#include "scull/io/formats/huggingface/trained/trained_folder.h"

#include "scull/io/bytes/errors.h"
#include "scull/io/formats/huggingface/export/export_record.h"
#include "scull/operators/quantization/weight_blocks.h"

namespace scull {
namespace {

absl::Status CheckHasPartner(const TensorMap& weights, const std::string& name,
                             const std::string& first, const std::string& second) {
  for (const auto& [own, other] : {std::pair(first, second), std::pair(second, first)}) {
    if (!name.ends_with(own)) continue;
    const std::string partner = name.substr(0, name.size() - own.size()) + other;
    if (!weights.contains(partner))
      return InvalidArgument("there is a weight '", name, "', but no '", partner, "'");
  }
  return {};
}

}  // namespace

std::string MatrixNameOf(const std::string& name) {
  const bool is_part = name.ends_with(kCodesEnding) || name.ends_with(kScalesEnding);
  return is_part ? name.substr(0, name.rfind('.')) : name;
}

std::vector<std::string> NumberedLabels(int64_t count) {
  std::vector<std::string> names;
  while (std::ssize(names) < count) names.push_back(Text("LABEL_", names.size()));
  return names;
}

absl::Status TakeTrainedWeights(const TensorMap& weights, const std::string& body_prefix,
                                Folder& folder) {
  WeightStore store;
  for (const auto& [name, weight] : weights) {
    SCULL_RETURN_IF_ERROR(CheckHasPartner(weights, name, kLoraAEnding, kLoraBEnding));
    SCULL_RETURN_IF_ERROR(CheckHasPartner(weights, name, kCodesEnding, kScalesEnding));
    const bool is_of_body = name.starts_with(body_prefix);
    const std::string key = MatrixNameOf(name.substr(is_of_body ? body_prefix.size() : 0));
    if (IsLoraWeight(name)) {
      if (!folder.lora)
        return InvalidArgument("'", name, "' is an adapter's, whose rank and alpha are not known");
      SCULL_ASSIGN_OR_RETURN((is_of_body ? folder.body_adapter : folder.head_adapter)[key],
                             AsFloat32(weight, store));
    } else if (is_of_body && name.ends_with(kCodesEnding)) {
      const Tensor& scales = weights.at(MatrixNameOf(name) + kScalesEnding);
      SCULL_ASSIGN_OR_RETURN(folder.blocks[key], WithContext(Blocks::From(weight, scales), name));
      folder.body_weights.erase(key);
    } else if (!name.ends_with(kScalesEnding)) {
      (is_of_body ? folder.body_weights : folder.head_weights)[key] = weight;
      if (is_of_body) folder.blocks.erase(key);
    }
  }
  if (!folder.lora || !folder.body_adapter.empty() || !folder.head_adapter.empty()) return {};
  return InvalidArgument("there are settings of LoRA, but none of the weights is an adapter's");
}

absl::StatusOr<Folder> ReadExportAsFolder(const std::string& path, const ImportOptions& options,
                                          FileSystem& files) {
  if (path.ends_with(".onnx") || path.ends_with(".gguf")) {
    return InvalidArgument(path,
                           ": Scull cannot generate text from an ONNX or GGUF file; use the export "
                           "or the Hugging Face folder that the file was made from");
  }
  SCULL_ASSIGN_OR_RETURN(InferenceModel model, LoadInferenceModel(path, StandardOps(), files));
  std::map<std::string, std::string>& metadata = model.info.metadata;
  if (metadata[FolderKey(kTaskEntry)] != ToString(Task::kGeneration))
    return InvalidArgument(path, " does not generate text; only a Hugging Face decoder does");
  FolderFiles texts{path};
  for (const std::string& name : TextFileNames()) {
    if (metadata.contains(FolderKey(name))) texts.texts[name] = metadata[FolderKey(name)];
  }
  FolderWeights plain;
  TensorMap others;
  int64_t bfloat16_majority = 0;
  for (const auto& [name, weight] : model.weights) {
    if (name.starts_with("scull.")) continue;
    if (name.ends_with(".int8.weight"))
      return InvalidArgument(path,
                             " is an int8 model, which cannot generate text; use the float one");
    const bool is_plain = !IsLoraWeight(name) && MatrixNameOf(name) == name;
    (is_plain ? plain.tensors : others)[name] = weight;
    if (is_plain)
      bfloat16_majority += weight.dtype() == DType::kBFloat16 ? weight.size() : -weight.size();
  }
  plain.is_stored_in_bfloat16 = bfloat16_majority > 0;
  SCULL_ASSIGN_OR_RETURN(Folder folder,
                         Folder::From(std::move(texts), options, [&] { return plain; }));
  SCULL_ASSIGN_OR_RETURN(folder.lora, WithContext(RecordedLora(model.info), path));
  SCULL_RETURN_IF_ERROR(
      WithContext(TakeTrainedWeights(others, folder.architecture.body_name + ".", folder), path));
  return folder;
}

}  // namespace scull
