// Trains LeNet on Fashion-MNIST, tests the best model and predicts from its export.
//
//   lenet MODEL_FOLDER [MAX_STEPS] [DATA_FOLDER]
//
// The data folder is by default SCULL_FASHION_MNIST, or else Debian's. Run it again with the same
// model folder to resume.
#include <cstdlib>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "scull/estimator/estimator.h"
#include "scull/io/in_memory_dataset.h"

namespace scull {
namespace {

ModelSpec LeNet(const Features& in, Mode mode, int64_t total_steps) {
  // From uint8[batch, 28, 28], so that the exported model takes raw pixels.
  Var x = Unsqueeze(Cast(in["image"], DType::kFloat32), 1) / 127.5 - 1;
  x = MaxPool2D(Relu(Conv2D("conv1", x, {.channels = 6, .kernel = 5, .padding = 2})),
                {.kernel = 2});
  x = MaxPool2D(Relu(Conv2D("conv2", x, {.channels = 16, .kernel = 5})), {.kernel = 2});
  x = Dropout(Relu(Linear("fc1", Flatten(x), {.units = 120})), 0.2);
  const Var logits = Linear("head", Relu(Linear("fc2", x, {.units = 84})), {.units = 10});

  ModelSpec spec{.predictions = {{"class", ArgMax(logits)}, {"probabilities", Softmax(logits)}}};
  if (mode == Mode::kPredict) return spec;
  spec.loss = SoftmaxCrossEntropy(logits, in["label"]);
  spec.metrics = {{"accuracy", Accuracy(logits, in["label"])}};
  if (mode == Mode::kTrain) {
    spec.scalars["largest_logit"] = ReduceMax(logits);
    spec.histograms["logits"] = logits;
    const Schedule rate = CosineDecay({.rate = 3e-3, .total_steps = total_steps});
    Minimize(spec.loss, AdamW({.learning_rate = rate}));
  }
  return spec;
}

class Printer : public Hook {
 public:
  absl::Status OnEvaluation(const Evaluation& evaluation) override {
    std::cerr << "step " << evaluation.step << ": held-out accuracy "
              << evaluation.metrics.at("accuracy") << '\n';
    return absl::OkStatus();
  }
  void OnNote(const std::string& message) override { std::cerr << message << '\n'; }
  void OnWarning(const std::string& message) override { OnNote("warning: " + message); }
};

absl::StatusOr<std::shared_ptr<InMemoryDataset>> Read(const std::string& folder,
                                                      const std::string& part) {
  return InMemoryDataset::FromFiles({{"image", JoinPath(folder, part + "-images-idx3-ubyte.gz")},
                                     {"label", JoinPath(folder, part + "-labels-idx1-ubyte.gz")}});
}

absl::Status Run(const std::string& model_dir, int64_t max_steps, const std::string& data_folder) {
  SCULL_ASSIGN_OR_RETURN(const auto train, Read(data_folder, "train"));
  SCULL_ASSIGN_OR_RETURN(const auto test, Read(data_folder, "t10k"));
  SCULL_ASSIGN_OR_RETURN(const DatasetSplit split, train->Split(/*fraction=*/0.1, /*seed=*/1));

  const Estimator estimator(
      [max_steps](const Features& in, Mode mode) { return LeNet(in, mode, max_steps); },
      {.model_dir = model_dir,
       .max_steps = max_steps,
       .batch_size = 64,
       .seed = 1,
       .best = {.metric = "accuracy"},
       .model_info = {.class_names = {"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat",
                                      "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"}},
       .hooks = {std::make_shared<Printer>()}});
  SCULL_RETURN_IF_ERROR(estimator.TrainAndEvaluate(*split.train, *split.held_out).status());

  SCULL_ASSIGN_OR_RETURN(const Predictor predictor,
                         Predictor::Load(JoinPath(model_dir, kBestExportFolder)));
  SCULL_ASSIGN_OR_RETURN(const Evaluation tested, estimator.Evaluate(*test, predictor.model()));
  std::cout << "test accuracy: " << tested.metrics.at("accuracy") << '\n';

  SCULL_ASSIGN_OR_RETURN(const auto first, test->Select({0}));
  return predictor.Predict(*first, 1, [&](const Batch&, const TensorMap& outputs) {
    const int64_t predicted = outputs.at("class").data<int64_t>()[0];
    std::cout << "first test image: " << predictor.model().info.class_names.at(predicted)
              << ", probability " << outputs.at("probabilities").At(predicted) << '\n';
    return absl::OkStatus();
  });
}

}  // namespace
}  // namespace scull

int main(int argc, char** argv) {
  int64_t max_steps = 10000;
  if (argc < 2 || argc > 4 || (argc > 2 && !absl::SimpleAtoi(argv[2], &max_steps))) {
    std::cerr << "usage: lenet MODEL_FOLDER [MAX_STEPS] [DATA_FOLDER]\n";
    return 2;
  }
  const char* data = argc > 3 ? argv[3] : std::getenv("SCULL_FASHION_MNIST");
  if (data == nullptr) data = "/usr/share/datasets/fashion-mnist";
  if (!scull::FileSystem::Default()
           .Stat(scull::JoinPath(data, "train-labels-idx1-ubyte.gz"))
           .ok()) {
    std::cerr << "lenet: there is no Fashion-MNIST in " << data << '\n';
    return 1;
  }
  const absl::Status status = scull::Run(argv[1], max_steps, data);
  if (!status.ok()) std::cerr << "lenet: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
