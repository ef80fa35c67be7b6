// Finds the layers of a float model that can run in int8, with their weights worked out and any
// batch norm folded in. Profiling (profile.h) and quantising (quantize.h) both start from this.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scull/executor/executor.h"
#include "scull/framework/ir/graph.h"
#include "scull/io/inference_model.h"

namespace scull::quantizing {

inline constexpr int kTopLevel = 255;

// How a layer's input is rounded to uint8: level n stands for (n - zero) * scale.
struct InputLevels {
  float scale = 1;
  int64_t zero = 0;
};

// A convolution or a product of data by stored weights. Its ints are indices into the model's
// graph.
struct Layer {
  std::string name, scope, weights_name;
  int node;  // The convolution or product.
  int input;
  int output;  // That node's, or the result of the batch norm that is folded into it.
  int axis;    // Of the weights' output channels.
  Tensor weights;
  std::vector<float> bias;  // Empty if there is none.
  // What training through fake quantisation has set, if anything: the input's levels, and the step
  // between the weights' levels for each output channel.
  std::optional<InputLevels> trained_input;
  std::vector<float> trained_steps;
};

class FloatModel {
 public:
  // Applies PrepareForInference. Refuses a model that has no layer.
  static absl::StatusOr<FloatModel> Of(const InferenceModel& model, const ExecutorOptions& options);

  const InferenceModel& model() const { return model_; }
  const Graph& graph() const { return graph_; }
  const std::vector<Layer>& layers() const { return layers_; }
  std::string WeightsChecksum() const;

  // The levels of a fake_quant node, if it has been trained and has one range of 8 bits.
  absl::StatusOr<std::optional<InputLevels>> LevelsOf(const Node& node) const;

  // Runs the model's own program, or one with the same inputs and with `more` state.
  absl::StatusOr<std::vector<Tensor>> Run(const Program& program, const TensorMap& batch,
                                          const std::vector<std::string>& fetches,
                                          const TensorMap& more = {});

 private:
  FloatModel(InferenceModel model, Graph graph, const ExecutorOptions& options);

  // Computes a value that depends on no input.
  absl::StatusOr<Tensor> FixedValue(int value) const;
  // As FixedValue, as a list; a single number is repeated for each channel.
  absl::StatusOr<std::vector<float>> PerChannel(int value, int64_t channels) const;
  // Fills in the layer's `trained_input` and `trained_steps`.
  absl::Status ReadTraining(const Node& node, Layer& layer) const;
  absl::Status FoldWhatFollows(Layer& layer) const;
  absl::Status AddLayer(int index, int axis);

  InferenceModel model_;
  Graph graph_;
  Scope scope_;
  Executor executor_;
  // These three have an entry for each value of the graph.
  std::vector<bool> is_fixed_;             // It depends on no input.
  std::vector<bool> is_stored_;            // It depends on some state.
  std::vector<std::vector<int>> readers_;  // The nodes that read it; -1 stands for a signature.
  std::vector<Layer> layers_;
};

// Calls `visit(element, channel)` for each element of a layer's weights.
template <typename F>
void ForEachWeight(const Layer& layer, const F& visit) {
  const int64_t count = layer.weights.size(), channels = layer.weights.dims()[layer.axis];
  const int64_t run = layer.axis == 0 ? count / channels : 1;
  for (int64_t first = 0, channel = 0; first < count; first += run) {
    for (int64_t i = first; i < first + run; ++i) visit(i, channel);
    if (++channel == channels) channel = 0;
  }
}

}  // namespace scull::quantizing
