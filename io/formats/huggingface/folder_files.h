// The text files of a Hugging Face folder, which say what its model is and how to prepare its data.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "scull/framework/file_system.h"
#include "scull/io/formats/huggingface/model_settings.h"

namespace scull {

inline constexpr char kConfigFile[] = "config.json";
inline constexpr char kTokenizerFile[] = "tokenizer.json";
inline constexpr char kTokenizerConfigFile[] = "tokenizer_config.json";
inline constexpr char kSpecialTokensFile[] = "special_tokens_map.json";
inline constexpr char kAddedTokensFile[] = "added_tokens.json";
inline constexpr char kVocabularyFile[] = "vocab.txt";
inline constexpr char kImageConfigFile[] = "preprocessor_config.json";
inline constexpr char kFolderWeightsFile[] = "model.safetensors";
// These are a decoder's.
inline constexpr char kGenerationConfigFile[] = "generation_config.json";
inline constexpr char kChatTemplateFile[] = "chat_template.jinja";
// These are sentence-transformers'.
inline constexpr char kModulesFile[] = "modules.json";
inline constexpr char kPoolingFile[] = "1_Pooling/config.json";
inline constexpr char kSentenceConfigFile[] = "sentence_bert_config.json";
inline constexpr char kPromptsFile[] = "config_sentence_transformers.json";

// All of those but the weights.
const std::vector<std::string>& TextFileNames();

struct FolderFiles {
  // Reads each of them that the folder has. It must have config.json.
  static absl::StatusOr<FolderFiles> Read(const std::string& folder, FileSystem& files);

  bool Has(const std::string& name) const { return texts.contains(name); }
  // The settings of that file, without `ignored_settings`. A file that is not there has none.
  absl::StatusOr<ModelSettings> Settings(const std::string& name) const;

  std::string folder;
  std::map<std::string, std::string> texts;  // By name.
  std::vector<std::string> ignored_settings;
};

}  // namespace scull
