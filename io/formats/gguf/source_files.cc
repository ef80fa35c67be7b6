#include "scull/io/formats/gguf/source_files.h"

#include "scull/io/bytes/errors.h"
#include "scull/io/formats/huggingface/json_file.h"

namespace scull::gguf {
namespace {

absl::StatusOr<Json> ParseObject(const std::map<std::string, std::string>& texts,
                                 const std::string& name) {
  const auto text = texts.find(name);
  if (text == texts.end()) return Json::object();
  SCULL_ASSIGN_OR_RETURN(Json object, ParseJsonFile(text->second, name));
  if (!object.is_object()) return Damaged(name, " is not a JSON object");
  return object;
}

}  // namespace

absl::StatusOr<SourceFiles> SourceFiles::Parse(const std::map<std::string, std::string>& texts) {
  for (const char* name : {"config.json", "tokenizer.json"}) {
    if (!texts.contains(name))
      return absl::NotFoundError(Text("a GGUF file needs the model's ", name));
  }
  SourceFiles files;
  SCULL_ASSIGN_OR_RETURN(files.config, ParseObject(texts, "config.json"));
  SCULL_ASSIGN_OR_RETURN(files.generation_config, ParseObject(texts, "generation_config.json"));
  SCULL_ASSIGN_OR_RETURN(files.tokenizer, ParseObject(texts, "tokenizer.json"));
  SCULL_ASSIGN_OR_RETURN(files.tokenizer_config, ParseObject(texts, "tokenizer_config.json"));
  SCULL_ASSIGN_OR_RETURN(files.special_tokens, ParseObject(texts, "special_tokens_map.json"));
  if (const auto text = texts.find("chat_template.jinja"); text != texts.end())
    files.chat_template = text->second;
  return files;
}

const Json& Member(const Json& object, const std::string& key) {
  static const Json kNull;
  const auto member = object.find(key);
  return member == object.end() ? kNull : *member;
}

std::string Shown(const Json& value) {
  constexpr size_t kLongest = 300;
  const std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true);
  return text.size() <= kLongest ? text : text.substr(0, kLongest) + "...";
}

}  // namespace scull::gguf
