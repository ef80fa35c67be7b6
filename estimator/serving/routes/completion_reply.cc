#include "scull/estimator/serving/routes/completion_reply.h"

#include <ctime>
#include <random>

#include "absl/strings/str_cat.h"
#include "scull/estimator/serving/routes/json_body.h"

namespace scull::serving {
namespace {

const char* FinishReason(const Answer& answer) {
  const bool is_cut = answer.stop_reason == StopReason::kMaxTokens ||
                      answer.stop_reason == StopReason::kContextFull;
  return is_cut ? "length" : "stop";
}

class CompletionReply {
 public:
  CompletionReply(Call& call, const CompletionForm& form, size_t answers)
      : call_(call.shared_from_this()), form_(form), answers_(answers) {
    std::random_device random;
    const char* chat_object = form.streams ? "chat.completion.chunk" : "chat.completion";
    common_ = {{"id", absl::StrCat(form.is_chat ? "chatcmpl-" : "cmpl-",
                                   absl::Hex(random(), absl::kZeroPad8),
                                   absl::Hex(random(), absl::kZeroPad8))},
               {"object", form.is_chat ? chat_object : "text_completion"},
               {"created", std::time(nullptr)},
               {"model", call.model_name()},
               {"seed", form.seed}};
  }

  bool is_abandoned() const { return call_->is_abandoned(); }

  void Start() {
    if (!form_.streams) return;
    has_started_ = true;
    call_->StartStream(
        {.content_type = "text/event-stream", .headers = {{"Cache-Control", "no-cache"}}});
    for (size_t index = 0; index < answers_ && form_.is_chat; ++index) {
      Json choice = Choice(index, "", nullptr);
      choice["delta"]["role"] = "assistant";
      StreamChoice(choice);
    }
  }

  void StreamText(size_t index, std::string_view piece) {
    StreamChoice(Choice(index, piece, nullptr));
  }

  void Finish(const absl::StatusOr<std::vector<Answer>>& answers) {
    if (!answers.ok()) return Fail(answers.status());
    Json choices = Json::array();
    for (const Answer& answer : *answers)
      choices.push_back(
          Choice(choices.size(), form_.streams ? "" : answer.text, FinishReason(answer)));
    Json last = common_;
    last["usage"] = Usage(*answers);
    last["choices"] = form_.streams ? Json::array() : choices;
    if (!form_.streams) return call_->Send(JsonResponse(last));
    for (const Json& choice : choices) StreamChoice(choice);
    if (form_.streams_usage) StreamEvent(Dump(last));
    StreamEvent("[DONE]");
    call_->EndStream(kOk);
  }

 private:
  void Fail(const absl::Status& error) {
    if (!has_started_) return call_->Fail(error);
    const HttpResponse response = ErrorResponse(call_->request().path, error);
    StreamEvent(response.body);
    call_->EndStream(response.status);
  }

  Json Choice(size_t index, std::string_view text, const Json& finish_reason) const {
    Json choice = {{"index", index}, {"logprobs", nullptr}, {"finish_reason", finish_reason}};
    if (!form_.is_chat) {
      choice["text"] = text;
    } else if (form_.streams) {
      choice["delta"]["content"] = text;
    } else {
      choice["message"] = {{"role", "assistant"}, {"content", text}};
    }
    return choice;
  }

  Json Usage(const std::vector<Answer>& answers) const {
    int64_t read = 0, written = 0;
    for (int64_t i = 0; i < std::ssize(answers); ++i) {
      written += std::ssize(answers[i].token_ids);
      if (i % form_.choices != 0) continue;  // A prompt counts once.
      read += answers[i].prompt_tokens;
    }
    return {
        {"prompt_tokens", read}, {"completion_tokens", written}, {"total_tokens", read + written}};
  }

  void StreamChoice(const Json& choice) {
    Json chunk = common_;
    chunk["choices"] = Json::array({choice});
    StreamEvent(Dump(chunk));
  }

  void StreamEvent(const std::string& data) { call_->Stream(Text("data: ", data, "\n\n")); }

  const std::shared_ptr<Call> call_;
  const CompletionForm form_;
  const size_t answers_;
  Json common_;  // The members that every object has.
  bool has_started_ = false;
};

}  // namespace

Writing WritingFor(Call& call, const CompletionForm& form,
                   std::vector<GenerationRequest> requests) {
  const auto reply = std::make_shared<CompletionReply>(call, form, requests.size());
  for (size_t index = 0; index < requests.size() && form.streams; ++index) {
    requests[index].on_text = [reply, index](std::string_view piece) {
      reply->StreamText(index, piece);
      return true;
    };
  }
  return {
      .requests = std::move(requests),
      .is_abandoned = [reply] { return reply->is_abandoned(); },
      .on_start = [reply] { reply->Start(); },
      .finish =
          [reply](const absl::StatusOr<std::vector<Answer>>& answers) { reply->Finish(answers); }};
}

}  // namespace scull::serving
