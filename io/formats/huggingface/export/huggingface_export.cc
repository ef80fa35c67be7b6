#include "scull/io/formats/huggingface_export.h"

#include "scull/io/adapters.h"
#include "scull/io/formats/huggingface/export/folder_contents.h"
#include "scull/io/formats/huggingface/folder_files.h"
#include "scull/io/formats/huggingface/json_file.h"
#include "scull/io/tensors/weight_store.h"

namespace scull {
namespace {

absl::Status WriteModelFolder(const std::string& folder, const InferenceModel& model, DType dtype,
                              FileSystem& files) {
  if (dtype != DType::kFloat32 && dtype != DType::kBFloat16)
    return InvalidArgument("its weights can be float32 or bfloat16, but not ", dtype);
  SCULL_ASSIGN_OR_RETURN(InferenceModel prepared, PrepareForInference(model));
  SCULL_ASSIGN_OR_RETURN(prepared, MergeAdapters(prepared));
  SCULL_ASSIGN_OR_RETURN(FolderContents contents, FolderContents::Of(prepared));
  WeightStore store;
  for (auto& [name, weight] : contents.weights) {
    if (!IsFloat(weight.dtype()) || weight.dtype() == dtype) continue;
    SCULL_ASSIGN_OR_RETURN(const Tensor converted, weight.Cast(dtype));
    weight.Evict();
    weight = store.Hold(converted);
  }
  SCULL_ASSIGN_OR_RETURN(nlohmann::json config,
                         ParseJsonFile(contents.texts[kConfigFile], kConfigFile));
  config["dtype"] = Text(dtype);
  contents.texts[kConfigFile] = FileText(config);
  return WriteFolder(folder, contents, kFolderWeightsFile, {}, files);
}

}  // namespace

absl::Status ExportHuggingFace(const std::string& folder, const InferenceModel& model,
                               FileSystem& files, DType dtype) {
  return WithContext(WriteModelFolder(folder, model, dtype, files), Text("cannot write ", folder));
}

}  // namespace scull
