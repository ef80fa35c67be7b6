#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "scull/io/formats/gguf/families.h"
#include "scull/io/formats/gguf/tensor_data.h"
#include "scull/io/formats/gguf/tokenizer.h"
#include "scull/io/formats/gguf_export.h"

namespace scull {
namespace gguf {
namespace {

// llama.cpp takes a model with such a name for Phi-3 or ModernBERT, and changes how it finds added
// tokens, or fails to load it.
bool NameMisleads(const std::string& name) {
  const std::string lower = absl::AsciiStrToLower(name);
  return absl::StrContains(lower, "phi3") || absl::StrContains(lower, "phi-3") ||
         absl::StrContains(lower, "modern-bert");
}

absl::StatusOr<Plan> PlanFile(const GgufSource& source, GgufType type) {
  SCULL_ASSIGN_OR_RETURN(const SourceFiles files, SourceFiles::Parse(source.files));
  SCULL_ASSIGN_OR_RETURN(Plan plan, PlanModel(files.config, source.weight_names));
  SCULL_RETURN_IF_ERROR(PlanTokenizer(files, plan));
  if (!source.name.empty() && !NameMisleads(source.name)) plan.keys["general.name"] = source.name;
  plan.keys["general.type"] = std::string("model");
  plan.keys["general.file_type"] = EncodingOf(type).file_code;
  plan.keys["general.quantization_version"] = uint32_t{2};  // The version of the blocks' layout.
  return plan;
}

absl::Status AppendTensor(const GgufSource& source, const PlannedTensor& tensor, GgufType type,
                          WritableFile& file) {
  SCULL_ASSIGN_OR_RETURN(const Tensor weight, tensor.source.empty()
                                                  ? Tensor::FromValues(tensor.dims, tensor.values)
                                                  : source.weight(tensor.source));
  return AppendTensorData(tensor, weight, ChooseEncoding(tensor, type), file);
}

absl::Status AppendFile(const GgufSource& source, const Plan& plan, GgufType type,
                        WritableFile& file) {
  std::vector<TensorEntry> entries;
  for (const PlannedTensor& tensor : plan.tensors)
    entries.push_back(EntryOf(tensor, ChooseEncoding(tensor, type)));
  SCULL_RETURN_IF_ERROR(file.Append(Header(plan.keys, entries)));
  for (const PlannedTensor& tensor : plan.tensors) {
    SCULL_RETURN_IF_ERROR(WithContext(AppendTensor(source, tensor, type, file),
                                      tensor.source.empty() ? tensor.name : tensor.source));
  }
  return {};
}

}  // namespace
}  // namespace gguf

absl::Status WriteGguf(const GgufSource& source, const std::string& path, GgufType type,
                       FileSystem& files) {
  if (!source.weight) return InvalidArgument("GgufSource::weight is not set");
  SCULL_ASSIGN_OR_RETURN(const gguf::Plan plan, gguf::PlanFile(source, type));
  const auto write = [&](WritableFile& file) { return gguf::AppendFile(source, plan, type, file); };
  SCULL_RETURN_IF_ERROR(WriteFileAtomically(path, write, files));
  if (source.note) {
    for (const std::string& note : plan.notes) source.note(note);
  }
  return {};
}

}  // namespace scull
