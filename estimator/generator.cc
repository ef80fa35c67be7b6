#include "scull/estimator/generator.h"

#include <map>

#include "absl/cleanup/cleanup.h"
#include "scull/estimator/generation/sequence_pool.h"
#include "scull/estimator/settings/precision.h"

namespace scull {
namespace {

absl::Status CheckOptions(const GeneratorOptions& options) {
  constexpr int64_t kMostSequences = 1024;
  if (options.most_sequences < 1 || options.most_sequences > kMostSequences) {
    return InvalidArgument("most_sequences is ", options.most_sequences, ", expected 1 to ",
                           kMostSequences);
  }
  if (options.longest_piece < 1)
    return InvalidArgument("longest_piece is ", options.longest_piece, ", expected 1 or more");
  return CheckPrecision(options.executor);
}

absl::Status NotIdle() {
  return absl::FailedPreconditionError("the generator still has requests that were added to it");
}

}  // namespace

class Generator::Impl {
 public:
  Language language;
  ModelDefaults defaults;
  SequencePool pool;
};

absl::StatusOr<Generator> Generator::Create(const ImportedModel& model,
                                            const GeneratorOptions& options) {
  SCULL_RETURN_IF_ERROR(CheckOptions(options));
  ExecutorOptions executor = options.executor;
  executor.passes.packed_bytes = executor.passes.packed_bytes.value_or(0);
  SCULL_ASSIGN_OR_RETURN(CachedDecoder decoder, CachedDecoder::Create(model, executor));
  SCULL_ASSIGN_OR_RETURN(const Language language, model.ReadLanguage());
  const SequencePool::Limits limits{options.most_sequences, options.longest_piece,
                                    language.most_tokens};
  return Generator(std::make_unique<Impl>(
      Impl{language, ModelDefaults::Read(model.StoredInfo(), language.stop_ids),
           SequencePool(std::move(decoder), limits)}));
}

Generator::Generator(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Generator::Generator(Generator&&) noexcept = default;
Generator& Generator::operator=(Generator&&) noexcept = default;
Generator::~Generator() = default;

absl::StatusOr<Answer> Generator::Generate(const GenerationRequest& request) {
  SCULL_ASSIGN_OR_RETURN(std::vector<Answer> answers, GenerateAll({request}));
  return std::move(answers[0]);
}

absl::StatusOr<std::vector<Answer>> Generator::GenerateAll(
    const std::vector<GenerationRequest>& requests) {
  if (!is_idle()) return NotIdle();
  const auto naming = [&](const absl::Status& error, size_t index) {
    return requests.size() == 1 ? error : WithContext(error, Text("request ", index + 1));
  };
  std::vector<int64_t> tickets;
  tickets.reserve(requests.size());
  const absl::Cleanup leave_idle = [&] {
    for (const int64_t ticket : tickets) Cancel(ticket);
  };
  for (const GenerationRequest& request : requests) {
    const absl::StatusOr<int64_t> ticket = Add(request);
    if (!ticket.ok()) return naming(ticket.status(), tickets.size());
    tickets.push_back(*ticket);
  }
  std::vector<Answer> answers(requests.size());
  while (!is_idle()) {
    for (auto& [ticket, answer] : Step()) {
      const size_t index = ticket - tickets[0];
      if (!answer.ok()) return naming(answer.status(), index);
      answers[index] = *std::move(answer);
    }
  }
  return answers;
}

absl::StatusOr<int64_t> Generator::Add(const GenerationRequest& request) {
  SCULL_ASSIGN_OR_RETURN(Sequence sequence,
                         Sequence::Start(request, impl_->language, impl_->defaults,
                                         impl_->pool.decoder().vocabulary()));
  return impl_->pool.Add(std::move(sequence));
}

std::vector<FinishedRequest> Generator::Step() {
  std::vector<FinishedRequest> finished;
  for (auto& [ticket, sequence] : impl_->pool.Step())
    finished.push_back({ticket, std::move(sequence).Result()});
  return finished;
}

void Generator::Cancel(int64_t ticket) { impl_->pool.Cancel(ticket); }
bool Generator::is_idle() const { return impl_->pool.is_empty(); }

absl::StatusOr<PlanSummary> Generator::Profile(int64_t past, int64_t tokens, int repeats) {
  if (!is_idle()) return NotIdle();
  return impl_->pool.Profile(past, tokens, repeats);
}

const Language& Generator::language() const { return impl_->language; }
const Executor& Generator::executor() const { return impl_->pool.decoder().executor(); }

}  // namespace scull
