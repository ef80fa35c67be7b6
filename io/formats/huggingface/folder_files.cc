#include "scull/io/formats/huggingface/folder_files.h"

namespace scull {
namespace {

// Each checkpoint holds the tokeniser in its header, which safetensors limits to 100 MB.
constexpr uint64_t kMostBytes = 48 << 20;

}  // namespace

const std::vector<std::string>& TextFileNames() {
  static const std::vector<std::string> names = {
      kConfigFile,      kTokenizerFile,      kTokenizerConfigFile, kSpecialTokensFile,
      kAddedTokensFile, kVocabularyFile,     kImageConfigFile,     kModulesFile,
      kPoolingFile,     kSentenceConfigFile, kPromptsFile,         kGenerationConfigFile,
      kChatTemplateFile};
  return names;
}

absl::StatusOr<FolderFiles> FolderFiles::Read(const std::string& folder, FileSystem& files) {
  FolderFiles read{folder};
  for (const std::string& name : TextFileNames()) {
    absl::StatusOr<std::string> text = ReadFile(JoinPath(folder, name), kMostBytes, files);
    if (absl::IsNotFound(text.status())) continue;
    SCULL_ASSIGN_OR_RETURN(read.texts[name], std::move(text));
  }
  if (read.Has(kConfigFile)) return read;
  if (files.Stat(JoinPath(folder, "program.pb")).ok()) {
    return InvalidArgument(folder,
                           " is one of Scull's exports; to train from it, set "
                           "run.warm_start, or convert it to ONNX or a Hugging Face folder");
  }
  return absl::NotFoundError(Text(folder, " has no config.json, so it is no Hugging Face model"));
}

absl::StatusOr<ModelSettings> FolderFiles::Settings(const std::string& name) const {
  SCULL_ASSIGN_OR_RETURN(
      ModelSettings settings,
      ModelSettings::Parse(Has(name) ? texts.at(name) : "{}", JoinPath(folder, name)));
  settings.Ignore(ignored_settings);
  if (settings.Has("auto_map")) {
    return absl::UnimplementedError(Text(
        JoinPath(folder, name), ": 'auto_map' says that the model needs remote code of its own, ",
        "which Scull never runs"));
  }
  return settings;
}

}  // namespace scull
