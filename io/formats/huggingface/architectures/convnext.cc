// ConvNeXt.
#include <numeric>

#include "scull/io/formats/huggingface/architectures/architectures.h"

namespace scull {
namespace {

// Only the norm after the pooling follows config.json.
constexpr LayerNormOptions kConvNextNorm{.epsilon = 1e-6};

Var ChannelsLast(const Var& image) { return Transpose(image, {0, 2, 3, 1}); }
Var ChannelsFirst(const Var& image) { return Transpose(image, {0, 3, 1, 2}); }

Var NormOfChannels(const std::string& name, const Var& image) {
  return ChannelsFirst(LayerNorm(name, ChannelsLast(image), kConvNextNorm));
}

struct ConvNextBody {
  Var Block(const Var& x, int64_t width, double drop_rate) const {
    Var y = ChannelsLast(DepthwiseConv2D("dwconv", x, {.kernel = 7, .padding = 3}));
    y = activation(
        Linear("pwconv1", LayerNorm("layernorm", y, kConvNextNorm), {.units = 4 * width}));
    y = Linear("pwconv2", y, {.units = width});
    if (has_scales)
      y = y * x.builder().Parameter("layer_scale_parameter", {width}, ConstantInit(1));
    return x + DropPath(ChannelsFirst(y), drop_rate);
  }

  BodyOutputs operator()(const BodyInputs& in) const {
    Var x = Conv2D("embeddings.patch_embeddings", in.pixel_values,
                   {.channels = widths[0], .kernel = patch_size, .stride = patch_size});
    x = NormOfChannels("embeddings.layernorm", x);
    // The rate at which blocks are dropped rises in a line from the first to the last.
    const auto last_block = static_cast<double>(std::reduce(depths.begin(), depths.end()) - 1);
    double blocks_before = 0;
    Vars maps;
    for (size_t stage = 0; stage < depths.size(); ++stage) {
      const auto in_stage = x.builder().InScope(Text("encoder.stages.", stage));
      if (stage > 0) {
        x = Conv2D("downsampling_layer.1", NormOfChannels("downsampling_layer.0", x),
                   {.channels = widths[stage], .kernel = 2, .stride = 2});
      }
      for (int64_t block = 0; block < depths[stage] && x.ok(); ++block) {
        const auto in_block = x.builder().InScope(Text("layers.", block));
        x = Block(x, widths[stage], drop_path * blocks_before++ / std::max(1.0, last_block));
      }
      maps.push_back(x);
    }
    return {x, maps};
  }

  int64_t patch_size;
  Ints widths, depths;
  bool has_scales;
  double drop_path;
  Activation activation;
};

}  // namespace

Architecture ConvNext(ModelSettings& config) {
  config.Ignore({"image_size"});  // It takes any size.
  const ConvNextBody body{.patch_size = config.Size("patch_size", 4),
                          .widths = config.Sizes("hidden_sizes", {96, 192, 384, 768}),
                          .depths = config.Sizes("depths", {3, 3, 9, 3}),
                          .has_scales = config.Number("layer_scale_init_value", 1e-6) > 0,
                          .drop_path = config.Rate("drop_path_rate", 0),
                          .activation = ReadActivation(config, "hidden_act", "gelu")};
  const auto stages = static_cast<size_t>(config.Size("num_stages", 4));
  if (body.depths.size() != stages || body.widths.size() != stages)
    config.Refuse("num_stages", "expected the length of both depths and hidden_sizes");
  const LayerNormOptions norm{.epsilon = config.Number("layer_norm_eps", 1e-12)};
  return {.body_name = "convnext",
          .class_name = "ConvNext",
          .width = body.widths.back(),
          .image_channels = config.Size("num_channels", 3),
          .image_processor = "ConvNext",
          .body = body,
          .pooler = [norm](const Var& x) { return LayerNorm("layernorm", GlobalAvgPool(x), norm); },
          .summary = [](const HeadInputs& in) { return in.pooler_output(); }};
}

}  // namespace scull
