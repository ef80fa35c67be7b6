// Chooses the reader of a model. A build without the importers has absent/ in place of this file.
#include "scull/io/formats/huggingface/decoders/folder_language.h"
#include "scull/io/formats/huggingface/model/folder_model.h"
#include "scull/io/formats/huggingface/trained/peft_folder.h"
#include "scull/io/formats/huggingface/trained/trained_folder.h"
#include "scull/io/formats/import/imported_net.h"
#include "scull/io/formats/imported_model.h"
#include "scull/io/tensors/blocks.h"

namespace scull {

absl::StatusOr<ImportedModel> ImportedModel::Load(const std::string& path,
                                                  const ImportOptions& options, FileSystem& files) {
  SCULL_RETURN_IF_ERROR(CheckWeightBits(options.weight_bits));
  SCULL_ASSIGN_OR_RETURN(const std::string local, LocalPathOf(path, options));
  SCULL_ASSIGN_OR_RETURN(const FileInfo info, files.Stat(local));
  if (info.kind == FileKind::kDirectory) {
    SCULL_ASSIGN_OR_RETURN(Folder folder, IsPeftFolder(local, files)
                                              ? ReadPeftFolder(local, options, files)
                                              : Folder::Read(local, options, files));
    SCULL_ASSIGN_OR_RETURN(auto model, FolderModel::Of(std::move(folder), options.weight_bits));
    return ImportedModel(std::move(model));
  }
  if (BaseName(path) == "config.json" || path.ends_with(".safetensors"))
    return InvalidArgument(path, " is only part of a Hugging Face model; name its folder");
  if (!options.ignored_settings.empty())
    return InvalidArgument(path, " has no settings to ignore; only a Hugging Face model does");
  SCULL_ASSIGN_OR_RETURN(auto net, ImportedNet::Load(path, options, files));
  return ImportedModel(std::move(net));
}

absl::StatusOr<ImportedModel> LoadLanguageModel(const std::string& path,
                                                const ImportOptions& options, FileSystem& files) {
  SCULL_RETURN_IF_ERROR(CheckWeightBits(options.weight_bits));
  ImportOptions frozen = options;
  frozen.freeze = {"*"};
  SCULL_ASSIGN_OR_RETURN(const std::string local, LocalPathOf(path, options));
  const bool is_foreign = IsHuggingFaceModel(local, files);
  SCULL_ASSIGN_OR_RETURN(Folder folder, !is_foreign ? ReadExportAsFolder(local, frozen, files)
                                        : IsPeftFolder(local, files)
                                            ? ReadPeftFolder(local, frozen, files)
                                            : Folder::Read(local, frozen, files));
  if (folder.traits.task != Task::kGeneration)
    return InvalidArgument(path, " does not generate text; only a Hugging Face decoder does");
  SCULL_RETURN_IF_ERROR(CheckGenerationSettings(folder.files));
  folder.trains_adapter = false;
  SCULL_ASSIGN_OR_RETURN(auto model, FolderModel::Of(std::move(folder), options.weight_bits));
  return ImportedModel(std::move(model));
}

}  // namespace scull
