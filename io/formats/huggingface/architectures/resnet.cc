// ResNet, with basic or bottleneck blocks.
#include "scull/io/formats/huggingface/architectures/architectures.h"

namespace scull {
namespace {

Var ConvAndNorm(const std::string& name, const Var& x, int64_t channels, int64_t kernel,
                int64_t stride = 1) {
  const auto in_scope = x.builder().InScope(name);
  const ConvOptions conv{.channels = channels,
                         .kernel = kernel,
                         .stride = stride,
                         .padding = kernel / 2,
                         .bias = false};
  return BatchNorm("normalization", Conv2D("convolution", x, conv));
}

struct ResNetBody {
  // transformers has ReLU within a block, whatever the activation after it.
  Var Branch(const Var& x, int64_t channels, int64_t stride) const {
    if (!has_bottlenecks)
      return ConvAndNorm("layer.1", Relu(ConvAndNorm("layer.0", x, channels, 3, stride)), channels,
                         3);
    const int64_t narrow = channels / 4;
    Var y = Relu(ConvAndNorm("layer.0", x, narrow, 1, strides_first ? stride : 1));
    y = Relu(ConvAndNorm("layer.1", y, narrow, 3, strides_first ? 1 : stride));
    return ConvAndNorm("layer.2", y, channels, 1);
  }

  BodyOutputs operator()(const BodyInputs& in) const {
    Var x = activation(ConvAndNorm("embedder.embedder", in.pixel_values, stem_channels, 7, 2));
    x = MaxPool2D(x, {.kernel = 3, .stride = 2, .padding = 1});
    Vars maps;
    for (size_t stage = 0; stage < depths.size(); ++stage) {
      for (int64_t block = 0; block < depths[stage] && x.ok(); ++block) {
        const auto in_scope =
            x.builder().InScope(Text("encoder.stages.", stage, ".layers.", block));
        const int64_t channels = widths[stage];
        const int64_t stride = block == 0 && (stage > 0 || strides_first_stage) ? 2 : 1;
        const Var branch = Branch(x, channels, stride);
        const bool keeps_shape = stride == 1 && x.dim(1) == channels;
        x = activation(branch +
                       (keeps_shape ? x : ConvAndNorm("shortcut", x, channels, 1, stride)));
      }
      maps.push_back(x);
    }
    return {x, maps};
  }

  int64_t stem_channels;
  Ints widths, depths;
  bool has_bottlenecks, strides_first, strides_first_stage;
  Activation activation;
};

}  // namespace

Architecture ResNet(ModelSettings& config) {
  const std::string blocks = config.String("layer_type", "bottleneck");
  if (blocks != "basic" && blocks != "bottleneck")
    config.Refuse("layer_type", "expected basic or bottleneck");
  const ResNetBody body{.stem_channels = config.Size("embedding_size", 64),
                        .widths = config.Sizes("hidden_sizes", {256, 512, 1024, 2048}),
                        .depths = config.Sizes("depths", {3, 4, 6, 3}),
                        .has_bottlenecks = blocks == "bottleneck",
                        .strides_first = config.Flag("downsample_in_bottleneck", false),
                        .strides_first_stage = config.Flag("downsample_in_first_stage", false),
                        .activation = ReadActivation(config, "hidden_act", "relu")};
  if (body.depths.size() != body.widths.size())
    config.Refuse("depths", "expected one for each of hidden_sizes");
  return {.body_name = "resnet",
          .class_name = "ResNet",
          .width = body.widths.back(),
          .image_channels = config.Size("num_channels", 3),
          .image_processor = "ConvNext",
          .body = body,
          .pooler = [](const Var& x) { return GlobalAvgPool(x, {.keep_dims = true}); },
          .summary = [](const HeadInputs& in) { return GlobalAvgPool(in.last_hidden_state); },
          .last_layer = "classifier.1"};
}

}  // namespace scull
