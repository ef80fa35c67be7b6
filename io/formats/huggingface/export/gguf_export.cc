// Hands a trained decoder to the GGUF writer, which asks for one merged weight at a time.
#include "scull/io/formats/gguf_export.h"

#include <algorithm>

#include "scull/io/adapters.h"
#include "scull/io/formats/huggingface/export/export_record.h"
#include "scull/io/formats/huggingface/export/folder_contents.h"

namespace scull {
namespace {

GgufType UsualType(const Program& program) {
  const auto is_exact = [](const VarDesc& weight) {
    return weight.type.shape.size() != 2 || weight.type.dtype == DType::kBFloat16;
  };
  return std::ranges::all_of(program.VarsOfKind(VarKind::kState), is_exact) ? GgufType::kBFloat16
                                                                            : GgufType::kFloat16;
}

absl::Status WriteGgufFile(const std::string& path, const InferenceModel& model,
                           const GgufExportOptions& options, FileSystem& files) {
  const auto task = model.info.metadata.find(FolderKey(kTaskEntry));
  if (task == model.info.metadata.end() || task->second != ToString(Task::kGeneration))
    return InvalidArgument("GGUF is for a Hugging Face model that generates text");
  SCULL_ASSIGN_OR_RETURN(const MergedModel merged, MergedModel::Of(model));
  GgufSource source{
      .weight_names = merged.WeightNames(), .name = options.name, .note = options.note};
  SCULL_ASSIGN_OR_RETURN(source.files, RecordedTexts(model.info));
  std::erase_if(source.weight_names,
                [](const std::string& name) { return name.starts_with("scull."); });
  Tensor last;
  source.weight = [&](const std::string& name) -> absl::StatusOr<Tensor> {
    std::exchange(last, {}).Evict();
    SCULL_ASSIGN_OR_RETURN(last, merged.Weight(name));
    return last;
  };
  return WriteGguf(source, path, options.type.value_or(UsualType(merged.program())), files);
}

}  // namespace

absl::Status ExportGguf(const std::string& path, const InferenceModel& model,
                        const GgufExportOptions& options, FileSystem& files) {
  return WithContext(WriteGgufFile(path, model, options, files), Text("cannot write ", path));
}

}  // namespace scull
