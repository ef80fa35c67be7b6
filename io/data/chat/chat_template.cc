#include "scull/io/data/chat/chat_template.h"

#include <algorithm>

#include "scull/io/data/chat/jinja/builtins/functions.h"
#include "scull/io/data/chat/jinja/evaluator.h"
#include "scull/io/data/chat/jinja/parsing/parser.h"
#include "scull/io/data/chat/jinja/refusal.h"
#include "scull/io/data/chat/messages.h"
#include "scull/io/data/text/unicode.h"

namespace scull {
namespace {

using jinja::Value;

absl::CivilDay ParsedDay(const std::string& date) {
  absl::CivilDay day;
  if (!absl::ParseCivilTime(date, &day) || day.year() < 1 || day.year() > 9999)
    jinja::Refuse("the date '", date, "' is not a day such as 2024-07-26");
  return day;
}

jinja::Variables VariablesOf(const SpecialTokenTexts& special_tokens,
                             const ChatTemplateOptions& options) {
  jinja::Variables variables = {{"documents", Value()}};
  for (const auto& [name, text] : special_tokens) {
    if (ValidUtf8Length(text) < text.size()) jinja::Refuse("'", name, "' is not UTF-8");
    variables[name] = Value::String(text);
  }
  for (const auto& [name, flag] : options.flags) variables[name] = Value::Bool(flag);
  if (options.date)
    variables["strftime_now"] = Value::OfFunction(jinja::StrftimeOn(ParsedDay(*options.date)));
  return variables;
}

}  // namespace

struct ChatTemplate::Parsed {
  absl::StatusOr<std::string> Render(const chat::Messages& messages, bool adds_prompt) const {
    return jinja::Caught([&] {
      jinja::Variables all = variables;
      all["messages"] = Value::List(messages.list);
      all["tools"] = messages.tools;
      all["add_generation_prompt"] = Value::Bool(adds_prompt);
      return jinja::Render(statements, all, max_steps);
    });
  }

  // Whether the texts of parts reach the output, and not inside a printed list.
  bool ReadsParts() const {
    static const absl::StatusOr<Conversation> kTrial = Conversation::FromJson(
        R"([{"role": "user", "content": [{"type": "text", "text": "ASKED"}]},
            {"role": "assistant", "content": [{"type": "text", "text": "ANSWERED"}]}])");
    const std::string text = Render(kTrial->messages(), false).value_or("");
    const auto has = [&](const char* piece) { return text.find(piece) != std::string::npos; };
    return has("ASKED") && has("ANSWERED") && !has("'ASKED'") && !has("'ANSWERED'");
  }

  jinja::Block statements;
  jinja::Variables variables;
  int64_t max_steps = 0;
  bool reads_parts = false;
};

absl::StatusOr<ChatTemplate> ChatTemplate::Parse(std::string_view source,
                                                 const SpecialTokenTexts& special_tokens,
                                                 const ChatTemplateOptions& options) {
  return jinja::Caught([&] {
    Parsed parsed = {jinja::Parse(source), VariablesOf(special_tokens, options), options.max_steps};
    parsed.reads_parts = parsed.ReadsParts();
    return ChatTemplate(std::make_shared<const Parsed>(std::move(parsed)));
  });
}

absl::StatusOr<std::string> ChatTemplate::Render(const Conversation& conversation,
                                                 const ChatRenderOptions& options) const {
  chat::Messages messages = conversation.messages();
  if (!parsed_->reads_parts)
    std::ranges::transform(messages.list, messages.list.begin(), chat::WithPartsJoined);
  return parsed_->Render(messages, options.add_generation_prompt);
}

}  // namespace scull
