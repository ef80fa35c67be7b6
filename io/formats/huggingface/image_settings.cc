#include "scull/io/formats/huggingface/image_settings.h"

#include <cmath>

#include "absl/strings/strip.h"
#include "scull/io/formats/huggingface/json_file.h"

namespace scull {
namespace {

// Pillow's numbers for its filters.
constexpr int64_t kBilinear = 2, kBicubic = 3;

// What one of transformers' image processors does where its file does not say.
struct Processor {
  const char* name;
  int64_t size, crop_size;  // The second is 0 if it does not crop.
  bool sizes_shortest_side;
  int64_t filter;
  std::vector<double> mean = {0.5}, deviation = {0.5};
};

const Processor* FindProcessor(const std::string& name) {
  const std::vector<double> clip_mean = {0.48145466, 0.4578275, 0.40821073};
  const std::vector<double> clip_deviation = {0.26862954, 0.26130258, 0.27577711};
  static const std::vector<Processor> processors = {
      {"ViT", 224, 0, false, kBilinear},
      {"DeiT", 256, 224, false, kBicubic},
      {"ConvNext", 384, 0, true, kBicubic},
      {"Bit", 224, 224, true, kBicubic, clip_mean, clip_deviation},
      {"CLIP", 224, 224, true, kBicubic, clip_mean, clip_deviation}};
  const auto found = std::ranges::find(processors, name, &Processor::name);
  return found == processors.end() ? nullptr : &*found;
}

std::string ProcessorName(ModelSettings& config, const std::string& usual) {
  const std::string name =
      config.String("image_processor_type", config.String("feature_extractor_type", usual));
  absl::string_view rest = name;
  for (const char* suffix : {"Fast", "Pil", "ImageProcessor", "FeatureExtractor"})
    absl::ConsumeSuffix(&rest, suffix);
  return std::string(rest);
}

struct Size {
  int64_t height = 0, width = 0;
  bool is_shortest_side = false;  // The other side then follows the image's proportions.
};

// A size is a number, [height, width], {height, width} or {shortest_edge}.
absl::StatusOr<Size> ReadSize(ModelSettings& config, const std::string& key, const Size& usual) {
  const std::string json = config.Json(key);
  if (!json.starts_with('{')) {
    const Ints sides = config.Sizes(key, {usual.height});
    return Size{sides.front(), sides.back(), usual.is_shortest_side && sides.size() == 1};
  }
  SCULL_ASSIGN_OR_RETURN(ModelSettings parts, ModelSettings::Parse(json, key));
  const int64_t shortest = parts.Size("shortest_edge", 0);
  const Size size{parts.Size("height", shortest), parts.Size("width", shortest), shortest > 0};
  if (!parts.Finish().ok() || size.height == 0 || size.width == 0) {
    config.Refuse(key, "expected a height and a width, or a shortest_edge");
    return usual;
  }
  return size;
}

absl::Status ReadGeometry(ModelSettings& config, const Processor& processor,
                          ImageOptions& options) {
  constexpr int64_t kLeastUncropped = 384;
  config.Require("do_resize", "true");
  SCULL_ASSIGN_OR_RETURN(
      Size scaled,
      ReadSize(config, "size", {processor.size, processor.size, processor.sizes_shortest_side}));
  const int64_t usual_crop = processor.crop_size > 0 ? processor.crop_size : scaled.height;
  SCULL_ASSIGN_OR_RETURN(Size cropped, ReadSize(config, "crop_size", {usual_crop, usual_crop}));
  const bool crops = config.Flag("do_center_crop", processor.crop_size > 0);
  if (!crops) cropped = scaled;
  if (std::string(processor.name) == "ConvNext") {
    // Its size is that of the crop, and from some size on it does not crop.
    const double share = std::clamp(config.Number("crop_pct", 0.875), 0.01, 100.0);
    cropped = scaled;
    scaled.is_shortest_side = cropped.height < kLeastUncropped;
    if (scaled.is_shortest_side)
      scaled.height = scaled.width =
          static_cast<int64_t>(static_cast<double>(scaled.height) / share);
  } else if (scaled.is_shortest_side && !crops) {
    config.Refuse("do_center_crop", "so images would differ in size, which a batch cannot");
  }
  options.height = cropped.height;
  options.width = cropped.width;
  options.stretch = !scaled.is_shortest_side;
  options.crop_share = static_cast<double>(cropped.height) / static_cast<double>(scaled.height);
  if (options.crop_share > 1 || cropped.height * scaled.width != cropped.width * scaled.height)
    config.Refuse("crop_size", "expected a smaller copy of the shape of 'size'");
  return {};
}

void ReadLevels(ModelSettings& config, const Processor& processor, ImageOptions& options) {
  options.mean = config.Numbers("image_mean", processor.mean);
  options.deviation = config.Numbers("image_std", processor.deviation);
  if (!config.Flag("do_normalize", true)) {
    options.mean = {0};
    options.deviation = {1};
  }
  // ImageOptions take white for 1.
  const double factor = config.Number("rescale_factor", 1.0 / 255);
  const double white = config.Flag("do_rescale", true) ? 255 * factor : 255;
  if (white <= 0) config.Refuse("rescale_factor", "expected above 0");
  if (white <= 0 || std::abs(white - 1) < 1e-9) return;
  for (double& mean : options.mean) mean /= white;
  for (double& deviation : options.deviation) deviation /= white;
}

}  // namespace

absl::StatusOr<ImageOptions> ReadImageSettings(ModelSettings config,
                                               const std::string& usual_processor,
                                               int64_t channels) {
  config.Ignore({"do_convert_rgb", "processor_class", "data_format", "default_to_square", "device",
                 "disable_grouping", "return_tensors", "input_data_format"});
  config.Require("do_pad", "false");
  const Processor* processor = FindProcessor(ProcessorName(config, usual_processor));
  if (processor == nullptr) {
    config.Refuse(
        config.Has("image_processor_type") ? "image_processor_type" : "feature_extractor_type",
        "and Scull has those of ViT, DeiT, ConvNext, Bit and CLIP");
    return config.status();
  }
  ImageOptions options{.channels = channels};
  SCULL_RETURN_IF_ERROR(ReadGeometry(config, *processor, options));
  ReadLevels(config, *processor, options);
  const int64_t filter = config.Id("resample").value_or(processor->filter);
  if (filter != kBilinear && filter != kBicubic)
    config.Refuse("resample", "and Scull has 2, which is bilinear, and 3, which is bicubic");
  options.filter = filter == kBicubic ? "bicubic" : "bilinear";
  SCULL_RETURN_IF_ERROR(config.Finish());
  return options;
}

bool PrepareAlike(const ImageOptions& first, const ImageOptions& second) {
  const auto tied = [](const ImageOptions& image) {
    return std::tie(image.height, image.width, image.channels, image.stretch, image.crop_share,
                    image.filter, image.mean, image.deviation, image.bgr, image.channels_last);
  };
  return tied(first) == tied(second);
}

absl::StatusOr<std::string> ImageSettingsText(const ImageOptions& options) {
  if (options.bgr || options.channels_last ||
      (!options.stretch && options.height != options.width)) {
    return absl::UnimplementedError(
        "transformers has no image processor that puts blue first, puts the channels last, or "
        "crops to a shape that is not square");
  }
  const auto scaled = [&](int64_t side) {
    return std::llround(static_cast<double>(side) / options.crop_share);
  };
  const auto for_each_channel = [&](std::vector<double> values) {
    values.resize(options.channels, values.front());
    return values;
  };
  nlohmann::json size = {{"shortest_edge", scaled(options.height)}};
  if (options.stretch)
    size = {{"height", scaled(options.height)}, {"width", scaled(options.width)}};
  return FileText({{"image_processor_type", "BitImageProcessor"},
                   {"size", size},
                   {"crop_size", {{"height", options.height}, {"width", options.width}}},
                   {"resample", options.filter == "bicubic" ? kBicubic : kBilinear},
                   {"do_convert_rgb", options.channels == 3},
                   {"image_mean", for_each_channel(options.mean)},
                   {"image_std", for_each_channel(options.deviation)}});
}

}  // namespace scull
