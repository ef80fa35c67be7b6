#include "scull/io/hub/needed_files.h"

#include <set>

#include "scull/io/hub/json.h"
#include "scull/io/hub/listing.h"
#include "scull/io/hub/names.h"

namespace scull::hub {
namespace {

constexpr char kConfig[] = "config.json";
constexpr char kAdapterConfig[] = "adapter_config.json";
constexpr char kModules[] = "modules.json";
constexpr char kWeights[] = "model.safetensors";
constexpr char kShardIndex[] = "model.safetensors.index.json";
constexpr char kAdapterWeights[] = "adapter_model.safetensors";

constexpr const char* kSmallFiles[] = {kConfig,
                                       "generation_config.json",
                                       "tokenizer.json",
                                       "tokenizer_config.json",
                                       "special_tokens_map.json",
                                       "added_tokens.json",
                                       "vocab.txt",
                                       "chat_template.jinja",
                                       "preprocessor_config.json",
                                       kModules,
                                       "sentence_bert_config.json",
                                       "config_sentence_transformers.json",
                                       kAdapterConfig};
constexpr const char* kPickles[] = {"pytorch_model.bin", "pytorch_model.bin.index.json",
                                    "adapter_model.bin"};

absl::Status CheckIsUsable(const FileSource& source) {
  if (source.has(kWeights) || source.has(kShardIndex) || source.has(kAdapterWeights)) {
    if (source.has(kConfig) || source.has(kAdapterConfig)) return absl::OkStatus();
    return absl::FailedPreconditionError(Text("it has no ", kConfig, " to describe the model"));
  }
  for (const char* pickle : kPickles) {
    if (!source.has(pickle)) continue;
    return absl::FailedPreconditionError(Text(
        "its weights are only in Python's pickle format (", pickle,
        "), which can run code when it is loaded, and which Scull does not read; use a revision "
        "that has safetensors, as a pull request often does (@refs/pr/N), or load the model in "
        "Python, call save_pretrained, and give Scull that folder"));
  }
  return absl::FailedPreconditionError(Text("it has no ", kWeights, ", ", kShardIndex, " or ",
                                            kAdapterWeights, " in its top folder"));
}

absl::StatusOr<Json> ReadJson(const std::string& snapshot, const char* name, FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(const std::string text,
                         ReadFile(JoinPath(snapshot, name), kMostJsonBytes, files));
  return ParseJson(text);
}

absl::Status Malformed(const char* name) {
  return absl::DataLossError(Text(name, " is malformed"));
}

absl::Status Unsafe(const char* name) {
  return absl::DataLossError(Text(name, " names a path that may lead outside the model's folder"));
}

// A sentence-transformers model is a list of modules, each with its settings in its own folder.
absl::Status ObtainModuleConfigs(const FileSource& source, const std::string& snapshot,
                                 FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(const Json modules, ReadJson(snapshot, kModules, files));
  if (!modules.is_array()) return Malformed(kModules);
  for (const Json& module : modules) {
    const std::string config = JoinPath(StringOf(Member(module, "path")), kConfig);
    if (!IsSafePath(config)) return Unsafe(kModules);
    if (source.has(config)) SCULL_RETURN_IF_ERROR(source.obtain(config));
  }
  return absl::OkStatus();
}

absl::Status ObtainShards(const FileSource& source, const std::string& snapshot,
                          FileSystem& files) {
  SCULL_RETURN_IF_ERROR(source.obtain(kShardIndex));
  SCULL_ASSIGN_OR_RETURN(const Json index, ReadJson(snapshot, kShardIndex, files));
  const Json& shard_of_weight = Member(index, "weight_map");
  if (!shard_of_weight.is_object() || shard_of_weight.empty()) return Malformed(kShardIndex);
  std::set<std::string> shards;
  for (const Json& shard : shard_of_weight) shards.insert(StringOf(shard));

  for (const std::string& shard : shards) {
    if (!shard.ends_with(".safetensors")) return Malformed(kShardIndex);
    if (!IsSafePath(shard)) return Unsafe(kShardIndex);
    if (!source.has(shard)) {
      return absl::NotFoundError(Text(shard, " is missing, although ", kShardIndex, " names it"));
    }
  }
  for (const std::string& shard : shards) SCULL_RETURN_IF_ERROR(source.obtain(shard));
  return absl::OkStatus();
}

}  // namespace

absl::Status ObtainNeededFiles(const FileSource& source, const std::string& snapshot,
                               FileSystem& files) {
  SCULL_RETURN_IF_ERROR(CheckIsUsable(source));
  for (const char* name : kSmallFiles) {
    if (source.has(name)) SCULL_RETURN_IF_ERROR(source.obtain(name));
  }
  if (source.has(kModules)) SCULL_RETURN_IF_ERROR(ObtainModuleConfigs(source, snapshot, files));
  if (source.has(kAdapterWeights)) SCULL_RETURN_IF_ERROR(source.obtain(kAdapterWeights));
  if (source.has(kWeights)) return source.obtain(kWeights);
  if (source.has(kShardIndex)) return ObtainShards(source, snapshot, files);
  return absl::OkStatus();
}

}  // namespace scull::hub
