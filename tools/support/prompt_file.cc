#include "scull/tools/support/prompt_file.h"

#include <algorithm>

#include "nlohmann/json.hpp"

namespace scull {
namespace {

using Json = nlohmann::ordered_json;

bool IsGiven(const Json& value) {
  return value.is_string() ? !value.get_ref<const std::string&>().empty() : !value.is_null();
}

// A row's "prompt", or else Alpaca's "instruction" and "input".
Json PromptOf(Json row) {
  if (!row["prompt"].is_null() || !row["instruction"].is_string()) return row["prompt"];
  const std::string instruction = row["instruction"];
  if (!IsGiven(row["input"])) return instruction;
  return Text(instruction, "\n\n",
              row["input"].is_string() ? row["input"].get<std::string>() : row["input"].dump());
}

absl::StatusOr<GenerationRequest> ForMessages(std::string_view line, const RequestStyle& style) {
  if (style.is_raw)
    return InvalidArgument(
        "\"messages\" and a \"system\" need a chat template; give a \"prompt\" to continue");
  if (style.system)
    return InvalidArgument("--system is for a \"prompt\" alone; \"messages\" bring their own");
  SCULL_ASSIGN_OR_RETURN(Conversation conversation, Conversation::FromJson(line));
  if (const size_t last = conversation.size() - 1;
      last > 0 && conversation.role(last) == "assistant") {
    SCULL_ASSIGN_OR_RETURN(conversation, conversation.First(last));
  }
  return GenerationRequest{conversation, style.options};
}

absl::StatusOr<GenerationRequest> ParseLine(std::string_view line, RequestStyle style) {
  Json row = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  if (!row.is_object()) return InvalidArgument("it is not a JSON object");
  if (row.contains("seed")) {
    if (!row["seed"].is_number_integer()) return InvalidArgument("\"seed\" is not a whole number");
    style.options.seed = row["seed"];
  }
  if (row.contains("messages") || row.contains("conversations")) return ForMessages(line, style);
  Json prompt = PromptOf(row);
  if (!prompt.is_string() && !prompt.is_array())
    return InvalidArgument("it needs \"messages\", or a \"prompt\" that is a string or a list");
  if (prompt.is_string() && !IsGiven(row["system"]) && !IsGiven(row["tools"]))
    return style.For(prompt);
  // The row is then the same conversation as it is in training.
  if (prompt.is_string()) prompt = Json::array({{{"role", "user"}, {"content", prompt}}});
  row["messages"] = std::move(prompt);
  return ForMessages(row.dump(), style);
}

}  // namespace

std::vector<ChatMessage> RequestStyle::Opening() const {
  if (!system) return {};
  return {{"system", *system}};
}

absl::StatusOr<GenerationRequest> RequestStyle::For(const std::string& text) const {
  if (is_raw) return GenerationRequest{text, options};
  std::vector<ChatMessage> messages = Opening();
  messages.push_back({"user", text});
  SCULL_ASSIGN_OR_RETURN(const Conversation conversation, Conversation::FromMessages(messages));
  return GenerationRequest{conversation, options};
}

absl::StatusOr<std::vector<NumberedRequest>> ParsePromptLines(std::string_view text,
                                                              const RequestStyle& style) {
  std::vector<NumberedRequest> requests;
  for (int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.find_first_not_of(" \t\r") == std::string_view::npos) continue;
    absl::StatusOr<GenerationRequest> request = ParseLine(line, style);
    if (!request.ok()) return WithContext(request.status(), Text("line ", number));
    requests.push_back({number, *std::move(request)});
  }
  if (requests.empty()) return InvalidArgument("it has no prompts");
  return requests;
}

}  // namespace scull
