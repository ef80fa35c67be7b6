// Reads the requests of OpenAI's routes for a chat, and for a text to continue.
#include <random>

#include "scull/estimator/serving/routes/completion_reply.h"
#include "scull/estimator/serving/routes/openai_model.h"
#include "scull/estimator/serving/routes/routes.h"

namespace scull::serving {
namespace {

constexpr int64_t kMostAnswers = 64;
constexpr size_t kMostStops = 16, kLongestStop = 256;
// The model's own thread splits a prompt into tokens, and all its other answers wait meanwhile. So
// a body that is far longer than any prompt that fits the context is refused unread.
constexpr int64_t kBytesPerToken = 32, kBytesBesidePrompt = int64_t{64} << 10;

absl::StatusOr<std::vector<std::string>> ReadStops(const Json* stop) {
  std::vector<std::string> texts;
  if (stop == nullptr) return texts;
  for (const Json& text : *stop) {  // A value that is no list is its own only item.
    if (!text.is_string() || stop->is_object() || texts.size() == kMostStops ||
        text.get_ref<const std::string&>().size() > kLongestStop)
      return InvalidArgument("'stop' must be a text or a list of up to ", kMostStops,
                             ", each of up to ", kLongestStop, " bytes");
    texts.push_back(text);
  }
  return texts;
}

// An answer is never given with a setting left unheeded, so those that Scull lacks are refused.
void RefuseUnsupported(Members& request) {
  for (const char* key : {"frequency_penalty", "presence_penalty", "top_logprobs", "min_p"})
    request.RefuseUnless(key, {0});
  for (const char* key : {"logprobs", "echo", "store"}) request.RefuseUnless(key, {false});
  for (const char* key : {"tools", "functions"}) request.RefuseUnless(key, {Json::array()});
  for (const char* key : {"tool_choice", "function_call"})
    request.RefuseUnless(key, {"none", "auto"});
  request.RefuseUnless("modalities", {Json::array({"text"})});
  request.RefuseUnless("reasoning_effort", {"none"});
  request.RefuseUnless("logit_bias", {Json::object()});
  request.RefuseUnless("response_format", {Json::object({{"type", "text"}})});
  request.RefuseUnless("best_of", {1});
  request.RefuseUnless("suffix", {""});
  for (const char* key :
       {"metadata", "service_tier", "parallel_tool_calls", "prompt_cache_key", "safety_identifier"})
    request.Any(key);  // These change no answer.
}

absl::StatusOr<GenerationOptions> ReadOptions(Members& request, CompletionForm& form) {
  GenerationOptions options{.max_tokens = request.Integer("max_tokens"),
                            .temperature = request.Number("temperature"),
                            .top_k = request.Integer("top_k"),
                            .top_p = request.Number("top_p"),
                            .repetition_penalty = request.Number("repetition_penalty"),
                            .ignores_model_stop_ids = request.Flag("ignore_eos").value_or(false)};
  if (const auto most = request.Integer("max_completion_tokens")) options.max_tokens = most;
  if (options.top_k == -1) options.top_k = 0;  // Other servers' clients write "no limit" so.
  const std::optional<int64_t> seed = request.Integer("seed");
  form.seed = seed ? *seed : std::random_device()();
  form.choices = request.Integer("n").value_or(1);
  form.streams = request.Flag("stream").value_or(false);
  Members streaming(request.Object("stream_options"), "stream_options");
  form.streams_usage = streaming.Flag("include_usage").value_or(false);
  SCULL_RETURN_IF_ERROR(streaming.status());
  SCULL_ASSIGN_OR_RETURN(options.stop_texts, ReadStops(request.Any("stop")));
  RefuseUnsupported(request);
  SCULL_RETURN_IF_ERROR(request.Finish());
  return options;
}

// A text, a list of ids, or a list of either.
absl::StatusOr<std::vector<Prompt>> ReadPrompts(const Json& given) {
  const auto are_ids = [](const Json& list) {
    return list.is_array() && std::ranges::all_of(list, &Json::is_number_integer);
  };
  if (are_ids(given)) return std::vector<Prompt>{given.get<std::vector<int64_t>>()};
  std::vector<Prompt> prompts;
  for (const Json& prompt : given) {
    if (given.is_object() || !(prompt.is_string() || are_ids(prompt)))
      return InvalidArgument("'prompt' must be a text, a list of token ids, or a list of either");
    prompts.push_back(prompt.is_string() ? Prompt(prompt.get<std::string>())
                                         : prompt.get<std::vector<int64_t>>());
  }
  return prompts;
}

absl::StatusOr<std::vector<Prompt>> ReadChat(const Call& call) {
  if (absl::IsNotFound(call.version().writer->language().chat_template.status()))
    return InvalidArgument("the model '", call.model_name(),
                           "' has no chat template; use /v1/completions");
  // It is read from the text again, because a template may depend on the order of a message's keys.
  SCULL_ASSIGN_OR_RETURN(const Conversation conversation,
                         Conversation::FromJson(call.request().body));
  return std::vector<Prompt>{conversation};
}

absl::Status CheckAmount(int64_t prompts, int64_t choices, const GenerationOptions& options,
                         int64_t context, const ServerLimits& limits) {
  if (choices < 1 || choices > kMostAnswers || prompts * choices > kMostAnswers)
    return InvalidArgument("'n' is ", choices, " for ", prompts,
                           " prompts; a request may have 1 to ", kMostAnswers, " answers");
  constexpr int64_t kUsualMaxTokens = 1024;
  const int64_t longest =
      std::clamp<int64_t>(options.max_tokens.value_or(kUsualMaxTokens), 0, context);
  if (prompts * choices * longest <= limits.tokens) return {};
  return InvalidArgument("the request asks for up to ", prompts * choices * longest,
                         " tokens, and the server's limit is ", limits.tokens,
                         "; lower max_tokens");
}

absl::Status Complete(Call& call, CompletionForm form) {
  SCULL_ASSIGN_OR_RETURN(const Json json, ParseObject(call.request().body));
  Members request(json);
  SCULL_RETURN_IF_ERROR(AdmitToNamedModel(request, call));
  Writer* const writer = call.version().writer.get();
  if (writer == nullptr)
    return InvalidArgument("the model '", call.model_name(),
                           "' does not write text; use /v1/models/", call.model_name(), ":predict");
  const int64_t context = writer->language().most_tokens;
  if (std::ssize(call.request().body) > kBytesBesidePrompt + kBytesPerToken * context) {
    return absl::ResourceExhaustedError(
        Text("the request has ", call.request().body.size(),
             " bytes, which is too long for the model's context of ", context, " tokens"));
  }
  const char* const prompt_key = form.is_chat ? "messages" : "prompt";
  const Json* const given = request.Any(prompt_key);
  if (given == nullptr) return InvalidArgument("the request has no '", prompt_key, "'");
  SCULL_ASSIGN_OR_RETURN(GenerationOptions options, ReadOptions(request, form));
  SCULL_ASSIGN_OR_RETURN(const std::vector<Prompt> prompts,
                         form.is_chat ? ReadChat(call) : ReadPrompts(*given));
  SCULL_RETURN_IF_ERROR(
      CheckAmount(std::ssize(prompts), form.choices, options, context, call.limits()));

  std::vector<GenerationRequest> requests;
  for (const Prompt& prompt : prompts) {
    for (uint64_t choice = 0; choice < static_cast<uint64_t>(form.choices); ++choice) {
      options.seed = static_cast<int64_t>(static_cast<uint64_t>(form.seed) + choice);
      requests.push_back({prompt, options});
    }
  }
  writer->Add(WritingFor(call, form, std::move(requests)));
  return {};
}

}  // namespace

absl::Status CompleteChat(Call& call) { return Complete(call, {.is_chat = true}); }
absl::Status CompleteText(Call& call) { return Complete(call, {.is_chat = false}); }

}  // namespace scull::serving
