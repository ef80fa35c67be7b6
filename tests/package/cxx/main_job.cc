// Trains LeNet for some steps, exports it and predicts from the export; then lists the devices.
//
//   main_job DATA_FOLDER MODEL_FOLDER
#include <iostream>
#include <numeric>

#include "scull/estimator/estimator.h"
#include "scull/executor/devices.h"
#include "scull/io/in_memory_dataset.h"

namespace scull {
namespace {

ModelSpec LeNet(const Features& in, Mode mode) {
  Var x = Unsqueeze(Cast(in["image"], DType::kFloat32), 1) / 127.5 - 1;
  x = MaxPool2D(Relu(Conv2D("conv1", x, {.channels = 6, .kernel = 5})), {.kernel = 2});
  x = MaxPool2D(Relu(Conv2D("conv2", x, {.channels = 16, .kernel = 5})), {.kernel = 2});
  const Var logits = Linear("head", Relu(Linear("fc", Flatten(x), {.units = 120})), {.units = 10});

  ModelSpec spec{.predictions = {{"class", ArgMax(logits)}}};
  if (mode == Mode::kPredict) return spec;
  spec.loss = SoftmaxCrossEntropy(logits, in["label"]);
  if (mode == Mode::kTrain) Minimize(spec.loss, AdamW({.learning_rate = 3e-3}));
  return spec;
}

absl::StatusOr<std::shared_ptr<InMemoryDataset>> Read(const std::string& stem) {
  return InMemoryDataset::FromFiles(
      {{"image", stem + "-images-idx3-ubyte.gz"}, {"label", stem + "-labels-idx1-ubyte.gz"}});
}

absl::Status Run(const std::string& data, const std::string& model_dir) {
  SCULL_ASSIGN_OR_RETURN(const auto train, Read(data + "/train"));
  const Estimator estimator(LeNet, {.model_dir = model_dir, .max_steps = 60, .seed = 1});
  SCULL_RETURN_IF_ERROR(estimator.Train(*train).status());

  Ints rows(200);
  std::iota(rows.begin(), rows.end(), 0);
  SCULL_ASSIGN_OR_RETURN(const auto test, Read(data + "/t10k"));
  SCULL_ASSIGN_OR_RETURN(const auto sample, test->Select(rows));
  SCULL_ASSIGN_OR_RETURN(const Predictor predictor,
                         Predictor::Load(JoinPath(model_dir, kFinalExportFolder)));
  size_t right = 0;
  const auto score = [&](const Batch& batch, const TensorMap& outputs) {
    const Tensor& labels = batch.tensors.at("label");
    for (int64_t i = 0; i < labels.dims()[0]; ++i)
      right += outputs.at("class").At(i) == labels.At(i);
    return absl::OkStatus();
  };
  SCULL_RETURN_IF_ERROR(predictor.Predict(*sample, 50, score));
  std::cout << right << " of " << rows.size() << " test images are right\n";
  if (right < rows.size() / 2) return absl::InternalError("LeNet did not learn");

  for (const DeviceInfo& device : ListDevices()) std::cout << "device " << device.name << '\n';
  return {};
}

}  // namespace
}  // namespace scull

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 3 ? scull::Run(argv[1], argv[2])
                : scull::InvalidArgument("usage: main_job DATA_FOLDER MODEL_FOLDER");
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
