// The C API's handles, tensors and errors, in the forms that C++ tests compare.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "scull/estimator/c/scull.h"
#include "scull/executor/chip/scull_chip.h"  // A host may include both.
#include "scull/framework/tensor.h"
#include "scull/tests/support/matchers.h"

namespace scull {

using CPredictor = std::shared_ptr<ScullPredictor>;
using CTrainer = std::shared_ptr<ScullTrainer>;

inline absl::Status StatusOf(ScullStatus code) {
  if (code == SCULL_OK) return {};
  return absl::UnknownError(Text("code ", code, ": ", scull_error_message()));
}

// Calls a function whose last argument gets a handle.
template <typename Handle, typename Function, typename... Arguments>
absl::StatusOr<std::shared_ptr<Handle>> Make(void (*free)(Handle*), Function function,
                                             Arguments... arguments) {
  char stale = 0;
  auto* handle = reinterpret_cast<Handle*>(&stale);
  const absl::Status status = StatusOf(function(arguments..., &handle));
  if (status.ok()) return std::shared_ptr<Handle>(handle, free);
  EXPECT_EQ(handle, nullptr);
  return status;
}

inline absl::StatusOr<CPredictor> LoadPredictor(const std::string& path,
                                                const ScullPredictorOptions* options = nullptr) {
  return Make(scull_predictor_free, scull_predictor_load, path.c_str(), options);
}

inline absl::StatusOr<CTrainer> LoadTrainer(const std::string& folder,
                                            ScullTrainerOptions options = {}) {
  options.size = sizeof options;
  return Make(scull_trainer_free, scull_trainer_load, folder.c_str(), &options);
}

inline std::vector<ScullTensor> Views(const TensorMap& tensors) {
  std::vector<ScullTensor> views;
  for (const auto& [name, tensor] : tensors) {
    views.push_back({name.c_str(), static_cast<int32_t>(tensor.dtype()), tensor.rank(),
                     tensor.dims().data(), tensor.bytes(), tensor.byte_size()});
  }
  return views;
}

inline TensorMap Copied(const ScullTensors* list) {
  TensorMap tensors;
  for (size_t i = 0; const ScullTensor* view = scull_tensors_at(list, i); ++i) {
    const Ints dims(view->dims, view->dims + view->rank);
    tensors[view->name] =
        Tensor::Borrow(static_cast<DType>(view->dtype), dims, view->data)->Clone();
    EXPECT_EQ(view->bytes, tensors[view->name].byte_size());
    EXPECT_EQ(scull_tensors_find(list, view->name), view);
  }
  EXPECT_EQ(scull_tensors_count(list), tensors.size());
  return tensors;
}

// Calls a function that gives tensors.
template <typename Function, typename... Arguments>
absl::StatusOr<TensorMap> Values(Function function, Arguments... arguments) {
  SCULL_ASSIGN_OR_RETURN(const auto list, Make(scull_tensors_free, function, arguments...));
  return Copied(list.get());
}

// Calls a function that gives tensors with no data: "x: float32[-1, 2]; y: ...; ".
template <typename Function, typename... Arguments>
std::string Listing(Function function, Arguments... arguments) {
  const auto list = Make(scull_tensors_free, function, arguments...);
  if (!list.ok()) return Text(list.status().message());
  std::string text;
  for (size_t i = 0; const ScullTensor* view = scull_tensors_at(list->get(), i); ++i) {
    text += Text(view->name, ": ", static_cast<DType>(view->dtype),
                 Ints(view->dims, view->dims + view->rank), "; ");
    EXPECT_EQ(view->data, nullptr);
  }
  return text;
}

inline absl::StatusOr<TensorMap> Predict(const CPredictor& predictor, const TensorMap& inputs,
                                         const char* signature = nullptr) {
  return Values(scull_predictor_run, predictor.get(), signature, Views(inputs).data(),
                inputs.size());
}

inline absl::StatusOr<double> Step(const CTrainer& trainer, const TensorMap& batch) {
  double loss = 0;
  SCULL_RETURN_IF_ERROR(
      StatusOf(scull_trainer_step(trainer.get(), Views(batch).data(), batch.size(), &loss)));
  return loss;
}

}  // namespace scull
