#include "scull/io/formats/huggingface/decoders/folder_language.h"

#include <algorithm>
#include <set>

#include "scull/io/formats/huggingface/json_file.h"

namespace scull {
namespace {

using Json = nlohmann::json;
using NameMap = std::map<std::string, std::string>;

absl::StatusOr<Json> Contents(const FolderFiles& files, const std::string& name) {
  if (!files.Has(name)) return Json::object();
  SCULL_ASSIGN_OR_RETURN(Json json,
                         ParseJsonFile(files.texts.at(name), JoinPath(files.folder, name)));
  if (json.is_object()) return json;
  return InvalidArgument(JoinPath(files.folder, name), " is not a JSON object");
}

// By names such as "bos_token". A token is written as its text, or as an object with that
// "content".
absl::StatusOr<NameMap> SpecialTokens(const FolderFiles& files) {
  NameMap tokens;
  for (const char* name : {kSpecialTokensFile, kTokenizerConfigFile}) {
    SCULL_ASSIGN_OR_RETURN(const Json file, Contents(files, name));
    for (const auto& [key, value] : file.items()) {
      const Json text = value.is_object() ? value.value("content", Json()) : value;
      if (key.ends_with("_token") && text.is_string()) tokens[key] = text;
    }
  }
  return tokens;
}

// tokenizer_config.json may list several templates, of which the one named "default" counts.
absl::StatusOr<ChatTemplate> ReadChatTemplate(const FolderFiles& files, const NameMap& tokens) {
  const auto parsed = [&](const std::string& source,
                          const char* name) -> absl::StatusOr<ChatTemplate> {
    absl::StatusOr<ChatTemplate> result = ChatTemplate::Parse(source, tokens);
    return result.ok() ? result : WithContext(result.status(), JoinPath(files.folder, name));
  };
  if (files.Has(kChatTemplateFile)) {
    return parsed(files.texts.at(kChatTemplateFile), kChatTemplateFile);
  }
  SCULL_ASSIGN_OR_RETURN(Json config, Contents(files, kTokenizerConfigFile));
  Json source = config["chat_template"];
  for (const Json& entry : source.is_array() ? config["chat_template"] : Json::array()) {
    if (entry.is_object() && entry.value("name", Json()) == "default")
      source = entry.value("template", Json());
  }
  if (!source.is_string()) return absl::NotFoundError(Text(files.folder, " has no chat template"));
  return parsed(source, kTokenizerConfigFile);
}

absl::StatusOr<std::vector<int64_t>> ReadStopIds(const FolderFiles& files, const NameMap& tokens,
                                                 const Tokenizer& tokenizer) {
  std::vector<int64_t> ids;
  const auto add = [&](int64_t id) {
    if (tokenizer.TokenOf(id) && std::ranges::count(ids, id) == 0) ids.push_back(id);
  };
  if (tokens.contains("eos_token")) add(tokenizer.IdOf(tokens.at("eos_token")).value_or(-1));
  for (const char* name : {kGenerationConfigFile, kConfigFile}) {
    SCULL_ASSIGN_OR_RETURN(Json file, Contents(files, name));
    const Json& given = file["eos_token_id"];
    for (const Json& id : given.is_array() ? given : Json::array({given})) {
      if (id.is_number_integer()) add(id);
    }
  }
  return ids;
}

}  // namespace

absl::StatusOr<Language> ReadLanguage(const Folder& folder) {
  SCULL_ASSIGN_OR_RETURN(const TokenizerFile file, folder.traits.tokenizer);
  SCULL_ASSIGN_OR_RETURN(const Tokenizer tokenizer, Tokenizer::FromJson(file.json));
  SCULL_ASSIGN_OR_RETURN(const NameMap tokens, SpecialTokens(folder.files));
  SCULL_ASSIGN_OR_RETURN(const auto stop_ids, ReadStopIds(folder.files, tokens, tokenizer));
  return Language{tokenizer, ReadChatTemplate(folder.files, tokens), stop_ids,
                  folder.architecture.most_tokens};
}

absl::Status CheckGenerationSettings(const FolderFiles& files) {
  SCULL_ASSIGN_OR_RETURN(ModelSettings settings, files.Settings(kGenerationConfigFile));
  // A Generator applies these.
  settings.Ignore({"do_sample", "temperature", "top_k", "top_p", "repetition_penalty",
                   "max_new_tokens", "eos_token_id"});
  // These choose no token. Those about beams matter only with num_beams, which is refused.
  settings.Ignore({"transformers_version",
                   "bos_token_id",
                   "pad_token_id",
                   "max_length",
                   "use_cache",
                   "cache_implementation",
                   "compile_config",
                   "disable_compile",
                   "low_memory",
                   "output_attentions",
                   "output_hidden_states",
                   "output_logits",
                   "output_scores",
                   "return_dict_in_generate",
                   "num_return_sequences",
                   "early_stopping",
                   "length_penalty",
                   "num_assistant_tokens",
                   "num_assistant_tokens_schedule",
                   "assistant_confidence_threshold",
                   "assistant_lookbehind",
                   "target_lookbehind",
                   "max_matching_ngram_size",
                   "prefill_chunk_size",
                   "renormalize_logits",
                   "decoder_start_token_id",
                   "trust_remote_code"});
  if (!files.Has(kGenerationConfigFile)) return settings.Finish();

  // A file may spell out a feature that is turned off.
  const std::set<std::string> off_at_one = {"num_beams", "num_beam_groups", "typical_p",
                                            "encoder_repetition_penalty", "guidance_scale"};
  const auto file = nlohmann::json::parse(files.texts.at(kGenerationConfigFile), nullptr,
                                          /*allow_exceptions=*/false);
  for (const auto& [key, value] : file.items()) {
    const bool is_off = off_at_one.contains(key) ? value == 1
                                                 : value == false || value.empty() ||
                                                       (value == 0 && !key.ends_with("_id"));
    if (is_off) settings.Ignore({key});
  }
  const std::vector<std::string> unapplied = settings.UnreadKeys();
  if (unapplied.empty()) return settings.status();
  return absl::UnimplementedError(
      Text(kGenerationConfigFile, " sets ", NameList(unapplied, 10),
           ", which Scull does not apply. To generate without such a key, list it in "
           "--ignore-settings, or in a program's ignored_settings"));
}

}  // namespace scull
