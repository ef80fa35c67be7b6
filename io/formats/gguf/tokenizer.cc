#include "scull/io/formats/gguf/tokenizer.h"

#include "scull/io/bytes/errors.h"
#include "scull/io/formats/gguf/special_tokens.h"

namespace scull::gguf {
namespace {

constexpr char kChatTemplateKey[] = "tokenizer.chat_template";

// tokenizer_config.json has one template, or a list of named ones. chat_template.jinja overrides
// it.
absl::Status PlanChatTemplates(const SourceFiles& files, Plan& plan) {
  const Json& templates = Member(files.tokenizer_config, "chat_template");
  if (files.chat_template || templates.is_string()) {
    plan.keys[kChatTemplateKey] =
        files.chat_template ? *files.chat_template : templates.get<std::string>();
    return {};
  }
  std::vector<std::string> other_names;
  for (const Json& named : templates) {
    const Json &name = Member(named, "name"), &text = Member(named, "template");
    if (!name.is_string() || !text.is_string())
      return Damaged(
          "tokenizer_config.json: chat_template is not text or a list of named templates");
    std::string key = kChatTemplateKey;
    if (name != "default") key += "." + other_names.emplace_back(name.get<std::string>());
    plan.keys[key] = text.get<std::string>();
  }
  if (!other_names.empty()) plan.keys["tokenizer.chat_templates"] = other_names;
  return {};
}

// llama.cpp adds a space either before each part of a text or before none. For the tokenisers that
// do neither, this takes the choice that is exact for the model's usual prompts.
void PlanSpacePrefix(SpacePrefix prefix, Plan& plan) {
  bool adds_space = prefix != SpacePrefix::kNever;
  if (prefix == SpacePrefix::kFirstPartIfMissing && plan.keys.contains(kChatTemplateKey)) {
    // Chats usually start with a special token, and the tokeniser then adds no space anywhere.
    adds_space = false;
    plan.notes.emplace_back(
        "llama.cpp will not add the space that this tokeniser puts before a text: start a prompt "
        "with a space, unless it starts with a special token");
  } else if (prefix == SpacePrefix::kFirstPartIfMissing) {
    plan.notes.emplace_back(
        "unlike this tokeniser, llama.cpp adds a space after each added token, and before a text "
        "that already starts with one");
  } else if (prefix == SpacePrefix::kEachPartIfMissing) {
    plan.notes.emplace_back(
        "unlike this tokeniser, llama.cpp adds a second space where one starts a text or follows "
        "an "
        "added token");
  }
  plan.keys["tokenizer.ggml.add_space_prefix"] = adds_space;
}

}  // namespace

absl::Status PlanTokenizer(const SourceFiles& files, Plan& plan) {
  SCULL_ASSIGN_OR_RETURN(const TextStages stages,
                         WithContext(RecognizeTextStages(files.tokenizer), "tokenizer.json"));
  SCULL_ASSIGN_OR_RETURN(
      const TokenIds ids,
      WithContext(PlanVocabulary(files.tokenizer, stages, plan), "tokenizer.json"));
  SCULL_RETURN_IF_ERROR(PlanSpecialTokens(files, ids, plan));
  SCULL_RETURN_IF_ERROR(PlanChatTemplates(files, plan));

  plan.keys["tokenizer.ggml.model"] = std::string(stages.byte_level ? "gpt2" : "llama");
  plan.keys["tokenizer.ggml.pre"] = stages.pre_tokenizer;
  PlanSpacePrefix(stages.space_prefix, plan);
  if (stages.composes_accents)
    plan.notes.emplace_back(
        "this tokeniser normalises text to NFC and llama.cpp does not, so they differ on text in "
        "another form, such as letters with separate accents");
  if (stages.pre_tokenizer == "tekken")
    plan.notes.emplace_back(
        "llama.cpp approximates this tokeniser's pattern, and may split words differently at "
        "combining marks and at capitals outside ASCII");
  return {};
}

}  // namespace scull::gguf
