#include "scull/estimator/serving/routes/call.h"

#include "scull/estimator/serving/models/pieces.h"

namespace scull::serving {
namespace {

constexpr size_t kQuickBodyBytes = size_t{8} << 10;
constexpr int64_t kRowsInQuickPiece = 1024;

// Whole numbers along an axis whose length the request chooses are taken to be tokens.
absl::Status CheckTokens(const SignatureTypes& types, const TensorMap& inputs, int64_t most) {
  for (const auto& [name, type] : types.inputs) {
    const auto given = inputs.find(name);
    if (given == inputs.end() || given->second.size() <= most || !IsInteger(type.dtype) ||
        type.dtype == DType::kUInt8 || type.shape.size() != 2 || type.shape[1].is_constant())
      continue;
    return absl::ResourceExhaustedError(
        Text("the request has ", given->second.size(),
             " tokens, with each row as long as the longest, and the server's limit is ", most));
  }
  return {};
}

}  // namespace

absl::StatusOr<ServedModel*> FindModel(const Models& models, std::string_view name) {
  std::vector<std::string> names;
  for (const auto& model : models) {
    if (model->name() == name) return model.get();
    names.push_back(model->name());
  }
  return absl::NotFoundError(
      Text("there is no model ", Quoted(name), "; the server has ", NameList(names)));
}

absl::StatusOr<std::shared_ptr<const Version>> VersionOf(const ServedModel& model,
                                                         std::string_view number) {
  std::shared_ptr<const Version> version = model.current();
  if (version == nullptr)
    return absl::UnavailableError(
        Text("the model '", model.name(), "' is waiting for its first export"));
  if (number.empty() || number == Text(version->number)) return version;
  return absl::NotFoundError(Text("the model '", model.name(), "' is at version ", version->number,
                                  ", not ", Quoted(number)));
}

absl::Status Call::Admit(std::string_view model, std::string_view version) {
  SCULL_ASSIGN_OR_RETURN(model_, FindModel(models_, model));
  SCULL_ASSIGN_OR_RETURN(version_, VersionOf(*model_, version));
  if (model_->queue().Take(1, place_)) return {};
  return absl::UnavailableError(
      Text("the queue of the model '", model, "' is full, with ", limits_.queue, " requests"));
}

absl::StatusOr<const Predictor*> Call::predictor() const {
  if (version_->predictor) return &*version_->predictor;
  return InvalidArgument("the model '", model_name(),
                         "' writes text; use /v1/chat/completions or /v1/completions");
}

bool Call::StayIfQuick() {
  is_on_listener_ =
      version_ != nullptr && version_->quick_rows > 0 && request_.body.size() <= kQuickBodyBytes;
  return is_on_listener_;
}

bool Call::may_parse_long() const {
  constexpr size_t kLargeBodyBytes = size_t{256} << 10;
  return request_.body.size() > kLargeBodyBytes || (version_ != nullptr && version_->reads_images);
}

absl::Status Call::PredictEncoded(const Batch& batch, Respond respond) {
  const Predictor& model = *version_->predictor;
  has_padded_texts_ = std::ranges::any_of(model.preprocessing()->features, &Column::pads_to_batch);
  return Predict(model.SignatureForRawData(), batch.tensors, std::move(respond));
}

absl::Status Call::Predict(std::string signature, TensorMap inputs, Respond respond) {
  SCULL_ASSIGN_OR_RETURN(const Predictor* model, predictor());
  const bool is_quick = is_on_listener_ && RowsIn(inputs) <= version_->quick_rows;
  if (version_->quick_rows == 0) {  // A quick model has no free lengths.
    SCULL_ASSIGN_OR_RETURN(const SignatureTypes types, model->Types(signature));
    SCULL_RETURN_IF_ERROR(CheckTokens(types, inputs, limits_.tokens));
  }
  int64_t bytes = 0;
  for (const auto& [name, tensor] : inputs) bytes += static_cast<int64_t>(tensor.byte_size());
  const Budget& memory = model_->tensor_memory();
  if (!memory.Take(bytes, tensor_memory_) && memory.used() > bytes)
    return absl::UnavailableError(
        Text("too many large requests wait for the model '", model_name(), "'"));

  const auto finish = [self = shared_from_this(),
                       respond = std::move(respond)](const absl::StatusOr<TensorMap>& outputs) {
    absl::StatusOr<HttpResponse> response = outputs.ok() ? respond(*outputs) : outputs.status();
    response.ok() ? self->Send(*std::move(response)) : self->Fail(response.status());
  };
  const int64_t most_rows = version_->quick_rows > 0 ? kRowsInQuickPiece : kRowsInBatch;
  return AddInPieces(
      {model, std::move(signature), std::move(inputs), [this] { return is_abandoned(); }, finish},
      most_rows, has_padded_texts_, model_->batcher(is_quick));
}

void Call::Send(HttpResponse response) {
  NameVersion(response);
  LeaveQueue(response.status);
  reply_->Send(std::move(response));
}

void Call::StartStream(HttpResponse response) {
  NameVersion(response);
  reply_->StartStream(std::move(response));
}

void Call::EndStream(HttpStatus status) {
  LeaveQueue(status);
  reply_->EndStream();
}

void Call::NameVersion(HttpResponse& response) const {
  if (version_ != nullptr)
    response.headers.emplace_back("Scull-Model-Version", Text(version_->number));
}

// This comes before the client hears of it, so that its next request finds the place free.
void Call::LeaveQueue(HttpStatus status) {
  if (model_ == nullptr) return;
  place_ = {};
  tensor_memory_ = {};
  model_->counters().AddAnswer(
      status, std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count());
}

}  // namespace scull::serving
