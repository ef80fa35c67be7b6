#include "scull/estimator/serving/models/writer.h"

#include <ranges>
#include <set>

#include "absl/cleanup/cleanup.h"

namespace scull::serving {

void Writer::Add(Writing writing) {
  thread_.Post([this, writing = std::move(writing)]() mutable { Start(std::move(writing)); });
}

void Writer::Start(Writing writing) {
  const auto open = std::make_shared<Open>(Open{std::move(writing)});
  const std::vector<GenerationRequest>& requests = open->writing.requests;
  open->answers.resize(requests.size());
  for (size_t index = 0; index < requests.size(); ++index) {
    // A request that must wait is only checked for now.
    const absl::StatusOr<int64_t> ticket = generator_.Add(requests[index]);
    if (!ticket.ok()) return End(open, ticket.status());
    index < share_ ? Note(open, *ticket) : generator_.Cancel(*ticket);
  }
  PostStep();
  open->writing.on_start();
}

void Writer::Note(const std::shared_ptr<Open>& open, int64_t ticket) {
  open->tickets.push_back(ticket);
  by_ticket_[ticket] = open;
}

// Each step is a task of its own, so that the requests that come meanwhile start before the next.
void Writer::PostStep() {
  if (!by_ticket_.empty() && !std::exchange(is_step_due_, true)) thread_.Post([this] { Step(); });
}

void Writer::Step() {
  is_step_due_ = false;
  const absl::Cleanup go_on = [this] { PostStep(); };  // Also if answering one client throws.
  std::set<std::shared_ptr<Open>> all;
  for (const auto& open : by_ticket_ | std::views::values) all.insert(open);
  for (const auto& open : all) {
    if (open->writing.is_abandoned()) End(open, absl::CancelledError("the client has left"));
  }
  if (by_ticket_.empty()) return;

  std::vector<FinishedRequest> finished;
  try {
    finished = generator_.Step();
  } catch (const std::exception& error) {
    for (const int64_t ticket : by_ticket_ | std::views::keys)
      finished.push_back(
          {ticket, absl::UnavailableError(Text("the model failed: ", error.what()))});
  }
  ++counters_.batches;
  for (FinishedRequest& one : finished) {
    const auto found = by_ticket_.find(one.ticket);
    if (found == by_ticket_.end()) continue;  // Another answer of its writing has failed.
    const std::shared_ptr<Open> open = found->second;
    const absl::Status status = Take(open, std::move(one));
    if (!status.ok() || open->answered == open->answers.size()) End(open, status);
  }
}

// Keeps the answer, and lets the writing's next request have its place.
absl::Status Writer::Take(const std::shared_ptr<Open>& open, FinishedRequest finished) {
  Answer& answer =
      open->answers[std::ranges::find(open->tickets, finished.ticket) - open->tickets.begin()];
  SCULL_ASSIGN_OR_RETURN(answer, std::move(finished.answer));
  counters_.generated_tokens += std::ssize(answer.token_ids);
  ++open->answered;
  if (open->tickets.size() == open->answers.size()) return {};
  SCULL_ASSIGN_OR_RETURN(const int64_t ticket,
                         generator_.Add(open->writing.requests[open->tickets.size()]));
  Note(open, ticket);
  return {};
}

void Writer::End(const std::shared_ptr<Open>& open, const absl::Status& status) {
  for (const int64_t ticket : open->tickets) {
    generator_.Cancel(ticket);
    by_ticket_.erase(ticket);
  }
  if (!status.ok()) return open->writing.finish(status);
  open->writing.finish(std::move(open->answers));
}

absl::Status WarmGenerator(Generator& generator, int64_t sequences,
                           const std::function<bool()>& is_out_of_time) {
  // With the room for its answer, a prompt of this length sizes the cache for chats of about 1,200
  // tokens. A longer chat enlarges it, and plans are then compiled again.
  constexpr int64_t kLongPrompt = 512, kLongAnswer = 1024, kShortestPiece = 16;
  const int64_t longest = std::clamp<int64_t>(generator.language().most_tokens / 2, 1, kLongPrompt);
  std::vector<int64_t> tickets;
  const absl::Cleanup leave_idle = [&] {
    for (const int64_t ticket : tickets) generator.Cancel(ticket);
  };
  // Each prompt is one id, repeated. Prompts differ, so that none is found in the cache.
  const auto add = [&](int64_t length) -> absl::Status {
    const std::vector<int64_t> prompt(length, std::ssize(tickets) % 2);
    const GenerationOptions options{.max_tokens = kLongAnswer, .ignores_model_stop_ids = true};
    SCULL_ASSIGN_OR_RETURN(const int64_t ticket, generator.Add({prompt, options}));
    tickets.push_back(ticket);
    return {};
  };
  const auto step = [&]() -> absl::Status {
    for (const FinishedRequest& finished : generator.Step())
      SCULL_RETURN_IF_ERROR(finished.answer.status());
    return {};
  };
  const auto keep_last = [&](int64_t count) {
    for (int64_t i = 0; i < std::ssize(tickets) - count; ++i) generator.Cancel(tickets[i]);
  };

  if (is_out_of_time())
    return generator.Generate({std::vector<int64_t>{0}, {.max_tokens = 1}}).status();
  for (int64_t i = 0; i < sequences; ++i) SCULL_RETURN_IF_ERROR(add(i == 0 ? longest : 1));
  SCULL_RETURN_IF_ERROR(step());
  for (int64_t running = sequences; running > 0 && !is_out_of_time(); running /= 2) {
    keep_last(running);
    SCULL_RETURN_IF_ERROR(step());
  }
  for (int64_t length = kShortestPiece; length < longest && !is_out_of_time(); length *= 2) {
    keep_last(0);
    SCULL_RETURN_IF_ERROR(add(length));
    SCULL_RETURN_IF_ERROR(step());
  }
  return {};
}

}  // namespace scull::serving
