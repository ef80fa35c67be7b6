#include "scull/io/formats/gguf/special_tokens.h"

#include <algorithm>

namespace scull::gguf {
namespace {

using MaybeId = std::optional<int64_t>;

// A token is given as its text, or as an object that holds the text.
MaybeId IdOf(const Json& token, const TokenIds& ids) {
  const Json& text = token.is_object() ? Member(token, "content") : token;
  if (!text.is_string()) return std::nullopt;
  const auto found = ids.find(text.get<std::string>());
  return found == ids.end() ? std::nullopt : MaybeId(found->second);
}

// The tokens that have a role, such as "eos". The tokeniser's own comes first, because chat
// templates mean that one. Ids that the model has no row for are left out.
std::vector<int64_t> TokensFor(const std::string& role, const SourceFiles& files,
                               const TokenIds& ids, int64_t vocabulary_size) {
  std::vector<int64_t> tokens;
  MaybeId named = IdOf(Member(files.tokenizer_config, role + "_token"), ids);
  if (!named) named = IdOf(Member(files.special_tokens, role + "_token"), ids);
  if (named) tokens.push_back(*named);

  const std::string key = role + "_token_id";
  const Json& for_generation = Member(files.generation_config, key);
  // This loop takes a single number as a list of one.
  for (const Json& id : for_generation.is_null() ? Member(files.config, key) : for_generation) {
    if (!id.is_number_unsigned() || id.get<uint64_t>() >= static_cast<uint64_t>(vocabulary_size))
      continue;
    if (std::ranges::count(tokens, id.get<int64_t>()) == 0) tokens.push_back(id.get<int64_t>());
  }
  return tokens;
}

// What the tokeniser puts around each text.
struct Frame {
  MaybeId before, after;
};

absl::Status ReadTemplate(const Json& processor, int64_t vocabulary_size, Frame& frame) {
  const Json& parts = Member(processor, "single");
  bool is_after_text = false;
  for (const Json& part : parts) {
    if (part.contains("Sequence") && !is_after_text) {
      is_after_text = true;
      continue;
    }
    const Json& name = Member(Member(part, "SpecialToken"), "id");
    const Json& token = Member(Member(processor, "special_tokens"),
                               name.is_string() ? name.get<std::string>() : "");
    const Json& ids = Member(token, "ids");
    const bool is_one_token = ids.is_array() && ids.size() == 1 && ids[0].is_number_unsigned() &&
                              ids[0].get<uint64_t>() < static_cast<uint64_t>(vocabulary_size);
    MaybeId& place = is_after_text ? frame.after : frame.before;
    if (!is_one_token || place)
      return NotInLlamaCpp("the post_processor ", Shown(parts),
                           ": it adds at most one of the model's tokens on each side of a text");
    place = ids[0].get<int64_t>();
  }
  return {};
}

// The post-processor alone decides this. transformers does not read add_bos_token from
// tokenizer_config.json when there is a tokenizer.json.
absl::StatusOr<Frame> ReadFrame(const Json& tokenizer, int64_t vocabulary_size) {
  Frame frame;
  for (const Json& processor : FlatStages(Member(tokenizer, "post_processor"), "processors")) {
    const Json& type = Member(processor, "type");
    if (type == "ByteLevel") continue;  // It changes only offsets.
    if (type != "TemplateProcessing") return NotInLlamaCpp("the post_processor ", Shown(type));
    SCULL_RETURN_IF_ERROR(ReadTemplate(processor, vocabulary_size, frame));
  }
  return frame;
}

void SetId(const std::string& role, int64_t id, Plan& plan) {
  plan.keys[Text("tokenizer.ggml.", role, "_token_id")] = static_cast<uint32_t>(id);
}

}  // namespace

absl::Status PlanSpecialTokens(const SourceFiles& files, const TokenIds& ids, Plan& plan) {
  const auto tokens_for = [&](const std::string& role) {
    return TokensFor(role, files, ids, plan.vocabulary_size);
  };
  const absl::StatusOr<Frame> frame = ReadFrame(files.tokenizer, plan.vocabulary_size);
  SCULL_RETURN_IF_ERROR(WithContext(frame.status(), "tokenizer.json"));
  plan.keys["tokenizer.ggml.add_bos_token"] = frame->before.has_value();
  plan.keys["tokenizer.ggml.add_eos_token"] = frame->after.has_value();

  const std::vector<int64_t> ends = tokens_for("eos");
  if (ends.empty())
    return InvalidArgument(
        "llama.cpp needs a token that ends a text: set eos_token in tokenizer_config.json, or "
        "eos_token_id in config.json");
  if (frame->after && *frame->after != ends[0])
    return NotInLlamaCpp("tokenizer.json's post_processor, which appends the token ", *frame->after,
                         " while eos_token is ", ends[0]);
  // llama.cpp stops at the end of a text, of a turn and of a message.
  const std::vector<std::string> end_roles = {"eos", "eot", "eom"};
  for (size_t i = 0; i < std::min(ends.size(), end_roles.size()); ++i)
    SetId(end_roles[i], ends[i], plan);
  if (ends.size() > end_roles.size())
    plan.notes.push_back(
        Text("a GGUF file names three tokens that end an answer, so llama.cpp may "
             "not stop at the ids ",
             Ints(ends.begin() + std::ssize(end_roles), ends.end())));

  // Without a start token, llama.cpp would take an ordinary one for it.
  const std::vector<int64_t> starts = tokens_for("bos");
  SetId("bos", frame->before.value_or(starts.empty() ? ends[0] : starts[0]), plan);
  if (const auto pads = tokens_for("pad"); !pads.empty()) SetId("padding", pads[0], plan);
  if (const MaybeId unknown = IdOf(Member(Member(files.tokenizer, "model"), "unk_token"), ids))
    SetId("unknown", *unknown, plan);
  return {};
}

}  // namespace scull::gguf
