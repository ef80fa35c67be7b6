// A Call is one request on its way through the server: what was asked, which version of which model
// is to answer, and the way back. It passes from thread to thread, and one uses it at a time.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "scull/estimator/serving/http/message.h"
#include "scull/estimator/serving/models/served_model.h"
#include "scull/io/data/columns/cells.h"

namespace scull::serving {

// The model of that name. NotFound lists the others.
absl::StatusOr<ServedModel*> FindModel(const Models& models, std::string_view name);
// Unavailable if it has none yet. `number` is empty, or must be that of the current version.
absl::StatusOr<std::shared_ptr<const Version>> VersionOf(const ServedModel& model,
                                                         std::string_view number = "");

class Call : public std::enable_shared_from_this<Call> {
 public:
  Call(HttpRequest request, std::unique_ptr<Reply> reply, const Models& models,
       const ServerLimits& limits)
      : request_(std::move(request)), reply_(std::move(reply)), models_(models), limits_(limits) {}

  const HttpRequest& request() const { return request_; }
  const Models& models() const { return models_; }
  const ServerLimits& limits() const { return limits_; }

  // Takes a place in the model's queue, and its current version. Unavailable if there is no place.
  absl::Status Admit(std::string_view model, std::string_view version = "");
  // These need an admitted call.
  const std::string& model_name() const { return model_->name(); }
  const Version& version() const { return *version_; }
  // An error for a model that writes text.
  absl::StatusOr<const Predictor*> predictor() const;

  // For the listener's thread. Whether the call is so little work that this thread should keep it.
  bool StayIfQuick();
  bool may_parse_long() const;

  // Queues the prediction, and then sends what `respond` makes of its outputs.
  using Respond = std::function<absl::StatusOr<HttpResponse>(const TensorMap& outputs)>;
  absl::Status Predict(std::string signature, TensorMap inputs, Respond respond);
  // The same for rows that the model's preprocessing has encoded.
  absl::Status PredictEncoded(const Batch& batch, Respond respond);

  // Each of the first three ends the call.
  void Send(HttpResponse response);
  void Fail(const absl::Status& error) { Send(ErrorResponse(request_.path, error)); }
  // `status` is the outcome to count, since the client has been told OK already.
  void EndStream(HttpStatus status);
  void StartStream(HttpResponse response);
  void Stream(std::string piece) { reply_->Stream(std::move(piece)); }
  bool is_abandoned() const { return reply_->is_abandoned(); }

 private:
  void NameVersion(HttpResponse& response) const;
  void LeaveQueue(HttpStatus status);

  const HttpRequest request_;
  const std::unique_ptr<Reply> reply_;
  const Models& models_;
  const ServerLimits& limits_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  bool is_on_listener_ = false, has_padded_texts_ = false;
  ServedModel* model_ = nullptr;
  std::shared_ptr<const Version> version_;
  Budget::Share place_, tensor_memory_;
};

}  // namespace scull::serving
