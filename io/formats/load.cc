// Chooses the reader of a model. A build without the importers has absent/ in place of this file.
#include "scull/io/formats/huggingface/folder_model.h"
#include "scull/io/formats/import/imported_net.h"
#include "scull/io/formats/imported_model.h"
#include "scull/io/hub/hub.h"

namespace scull {

absl::StatusOr<ImportedModel> ImportedModel::Load(const std::string& path,
                                                  const ImportOptions& options, FileSystem& files) {
  std::string local = path;
  if (IsHubName(path)) {
    HubOptions hub = HubOptions::FromEnvironment();
    hub.on_progress = options.on_download;
    SCULL_ASSIGN_OR_RETURN(local, FetchHubModel(path, hub));
  }
  SCULL_ASSIGN_OR_RETURN(const FileInfo info, files.Stat(local));
  if (info.kind == FileKind::kDirectory) {
    SCULL_ASSIGN_OR_RETURN(auto folder, FolderModel::Load(local, options, files));
    return ImportedModel(std::move(folder));
  }
  if (BaseName(path) == "config.json" || path.ends_with(".safetensors"))
    return InvalidArgument(path, " is only part of a Hugging Face model; name its folder");
  if (!options.ignored_settings.empty())
    return InvalidArgument(path, " has no settings to ignore; only a Hugging Face model does");
  SCULL_ASSIGN_OR_RETURN(auto net, ImportedNet::Load(path, options, files));
  return ImportedModel(std::move(net));
}

}  // namespace scull
