#include "scull/io/formats/huggingface/model/sentence_pooling.h"

#include <array>
#include <limits>

#include "scull/io/bytes/errors.h"
#include "scull/io/formats/huggingface/blocks.h"
#include "scull/io/formats/huggingface/json_file.h"

namespace scull {
namespace {

using Json = nlohmann::json;

struct PoolingMode {
  const char* name;
  const char* key;  // The flag in the pooling's config.json.
};
constexpr std::array<PoolingMode, 5> kModes = {
    {{"mean", "pooling_mode_mean_tokens"},
     {"cls", "pooling_mode_cls_token"},
     {"max", "pooling_mode_max_tokens"},
     {"mean_sqrt_len", "pooling_mode_mean_sqrt_len_tokens"},
     {"lasttoken", "pooling_mode_lasttoken"}}};

// The last part of each module's type, such as "Pooling".
absl::StatusOr<std::vector<std::string>> ReadModules(const FolderFiles& files) {
  const std::string path = JoinPath(files.folder, kModulesFile);
  SCULL_ASSIGN_OR_RETURN(const Json list, ParseJsonFile(files.texts.at(kModulesFile), path));
  std::vector<std::string> modules;
  for (const Json& module : list) {
    if (!module.contains("type") || !module["type"].is_string())
      return Damaged(path, ": a module has no type");
    const std::string type = module["type"];
    modules.push_back(type.starts_with("sentence_transformers.") ? type.substr(type.rfind('.') + 1)
                                                                 : type);
  }
  const std::vector<std::string> known = {"Transformer", "Pooling", "Normalize"};
  if (modules.size() >= 2 && std::ranges::mismatch(modules, known).in1 == modules.end())
    return modules;
  return absl::UnimplementedError(Text(path, " lists ", NameList(modules),
                                       "; Scull has Transformer, Pooling and perhaps Normalize"));
}

absl::StatusOr<std::string> ReadMode(const FolderFiles& files) {
  if (!files.Has(kPoolingFile))
    return absl::NotFoundError(Text(files.folder, " has ", kModulesFile, " but no ", kPoolingFile));
  SCULL_ASSIGN_OR_RETURN(ModelSettings config, files.Settings(kPoolingFile));
  // The last matters only with a prompt.
  config.Ignore({"word_embedding_dimension", "embedding_dimension", "include_prompt"});
  config.Require("pooling_mode_weightedmean_tokens", "false");
  std::string mode = config.String("pooling_mode", "");
  if (mode == "mean_sqrt_len_tokens") mode = "mean_sqrt_len";
  for (const auto& [name, key] : kModes) {
    if (!config.Flag(key, false)) continue;
    if (!mode.empty() && mode != name)
      config.Refuse(key, "but Scull pools in only one way at once");
    mode = name;
  }
  SCULL_RETURN_IF_ERROR(config.Finish());
  return mode.empty() ? "mean" : mode;
}

}  // namespace

absl::StatusOr<SentencePooling> SentencePooling::Read(const FolderFiles& files) {
  if (!files.Has(kModulesFile)) return SentencePooling();
  SCULL_ASSIGN_OR_RETURN(const std::vector<std::string> modules, ReadModules(files));
  SCULL_ASSIGN_OR_RETURN(ModelSettings prompts, files.Settings(kPromptsFile));
  if (prompts.Has("default_prompt_name"))
    prompts.Refuse("default_prompt_name", "but Scull puts no prompt before a text");
  SCULL_RETURN_IF_ERROR(prompts.status());
  SCULL_ASSIGN_OR_RETURN(const std::string mode, ReadMode(files));
  return SentencePooling{mode, modules.back() == "Normalize"};
}

absl::Status SentencePooling::CheckMode() const {
  if (std::ranges::count(kModes, mode, &PoolingMode::name) > 0) return {};
  return InvalidArgument("the pooling is '", mode,
                         "', expected mean, cls, max, mean_sqrt_len or lasttoken");
}

Var SentencePooling::operator()(const Var& tokens, const Var& attention_mask) const {
  Builder builder = tokens.builder();
  const Shape by_token = {tokens.dim(0), tokens.dim(1), 1};
  const Var is_real = attention_mask ? Reshape(NotEqual(attention_mask, 0), by_token)
                                     : BroadcastTo(builder.Scalar(1, DType::kBool), by_token);
  Var pooled;
  if (mode == "cls") {
    pooled = FirstToken(tokens);
  } else if (mode == "max") {
    pooled = ReduceMax(Where(is_real, tokens, std::numeric_limits<float>::lowest()), {1});
  } else if (mode == "lasttoken") {
    const Var last = ReduceMax(Where(is_real, Iota(builder, by_token, 1), 0), {1}, true);
    pooled = Squeeze(GatherAlong(tokens, last, 1), 1);
  } else {
    const Var weights = Cast(is_real, tokens.dtype());
    const Var count = Maximum(ReduceSum(weights, {1}), 1);
    pooled = ReduceSum(tokens * weights, {1}) / (mode == "mean" ? count : Sqrt(count));
  }
  return normalizes ? L2Norm(pooled) : pooled;
}

std::map<std::string, std::string> SentencePooling::Files(int64_t width) const {
  Json pooling = {{"word_embedding_dimension", width}}, modules = Json::array();
  for (const auto& [name, key] : kModes) pooling[key] = mode == name;
  for (const std::string type : {"Transformer", "Pooling", "Normalize"}) {
    const size_t index = modules.size();
    if (type == "Normalize" && !normalizes) continue;
    modules.push_back({{"idx", index},
                       {"name", Text(index)},
                       {"path", index == 0 ? "" : Text(index, "_", type)},
                       {"type", "sentence_transformers.models." + type}});
  }
  return {{kModulesFile, FileText(modules)}, {kPoolingFile, FileText(pooling)}};
}

}  // namespace scull
