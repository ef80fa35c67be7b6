// Works out the layout, the range of pixels and the order of colours that a model's file shows for
// an input of images. This is ImportedModel::AsImage.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "scull/io/formats/import/imported_net.h"
#include "scull/io/formats/import/net_walk.h"

namespace scull {
namespace {

using Colors = std::array<double, 3>;

// Red, green and blue, from 0 to 255.
constexpr Colors kImageNetMeans = {123.7, 116.5, 103.7};

// Follows the image's axes to the first node that says which of them holds the channels.
ChannelAxis ChannelAxisByGraph(const Net& net, const std::string& input) {
  // For each axis of a value, the input's axis that it is.
  std::map<std::string, Ints> origins = {{input, {0, 1, 2, 3}}};
  for (const NetNode& node : net.nodes) {
    const auto image = std::ranges::find_if(
        node.inputs, [&](const std::string& name) { return origins.contains(name); });
    if (image == node.inputs.end() || node.outputs.empty()) continue;
    const Ints before = origins.at(*image);
    if (ReadsChannelsFirst(node)) {
      if (before[1] == 1) return ChannelAxis::kFirst;
      return before[1] == 3 ? ChannelAxis::kLast : ChannelAxis::kUnknown;
    }
    if (KeepsAxes(node)) origins[node.outputs[0]] = before;
    if (node.type != "Transpose") continue;
    Ints order = PermutationOf(node);
    if (!std::ranges::is_permutation(order, before)) continue;
    for (int64_t& axis : order) axis = before[axis];
    origins[node.outputs[0]] = order;
  }
  return ChannelAxis::kUnknown;
}

ChannelAxis ChannelAxisByShape(const Shape& shape) {
  if (shape.size() != 4) return ChannelAxis::kUnknown;
  const auto may_be_channels = [](const Dim& size) { return size == 1 || size == 3; };
  if (may_be_channels(shape[1]) == may_be_channels(shape[3])) return ChannelAxis::kUnknown;
  return may_be_channels(shape[1]) ? ChannelAxis::kFirst : ChannelAxis::kLast;
}

// A constant's value for each colour. Of a whole image, such as Caffe's mean, the average.
Colors ColorsOf(const Tensor& constant) {
  if (constant.size() == 3) return {constant.At(0), constant.At(1), constant.At(2)};
  double sum = 0;
  for (int64_t i = 0; i < constant.size(); ++i) sum += constant.At(i);
  const double mean = sum / static_cast<double>(constant.size());
  return {mean, mean, mean};
}

double MeanColor(const Colors& colors) { return std::reduce(colors.begin(), colors.end()) / 3; }

// What a model does to its pixels before anything else: pixel * scale + shift.
struct Normalisation {
  void Apply(const std::string& op, const Colors& operand) {
    for (size_t color = 0; color < operand.size(); ++color) {
      if (op == "Add" || op == "Sub") {
        shift[color] += op == "Add" ? operand[color] : -operand[color];
        continue;
      }
      const double factor = op == "Mul" ? operand[color] : 1 / operand[color];
      scale[color] *= factor;
      shift[color] *= factor;
    }
  }

  // The pixel that becomes 0, which is the average one in the model's training data.
  Colors Centre() const {
    return {-shift[0] / scale[0], -shift[1] / scale[1], -shift[2] / scale[2]};
  }

  Colors scale = {1, 1, 1};
  Colors shift = {0, 0, 0};
};

// Null if no node or several nodes compute on the value.
const NetNode* OnlyReader(const Net& net, const std::string& value) {
  const NetNode* reader = nullptr;
  for (const NetNode& node : net.nodes) {
    if (!ReadsValues(node) || std::ranges::count(node.inputs, value) == 0) continue;
    if (reader != nullptr) return nullptr;
    reader = &node;
  }
  return reader;
}

Normalisation NormalisationOf(const Net& net, const std::string& input) {
  const Producers producers(net);
  Normalisation normalisation;
  std::string value = input;
  while (const NetNode* node = OnlyReader(net, value)) {
    const bool is_first = node->inputs[0] == value;
    if (IsAny(*node, {"Add", "Mul"}) || (is_first && IsAny(*node, {"Sub", "Div"}))) {
      const Tensor* constant =
          producers.StoredValues(is_first ? node->inputs.back() : node->inputs[0]);
      if (constant == nullptr || constant->size() == 0) break;
      normalisation.Apply(node->type, ColorsOf(*constant));
    } else if (!is_first || !(IsView(*node) || IsAny(*node, {"Transpose", "Resize"}))) {
      break;
    }
    if (node->outputs.empty() || node->outputs[0].empty()) break;
    value = node->outputs[0];
  }
  return normalisation;
}

// The one range that such a normalisation makes sense for, if there is one.
PixelRange RangeFor(const Normalisation& normalisation) {
  const double scale = MeanColor(normalisation.scale);
  const double centre = MeanColor(normalisation.Centre());
  const auto is_about = [](double value, double wanted) {
    return std::abs(value / wanted - 1) < 0.02;
  };
  if (centre == 0 && (is_about(scale, 1 / 255.0) || is_about(scale, 2 / 255.0)))
    return PixelRange::kBytes;
  if (centre == 0 && is_about(scale, 255)) return PixelRange::kUnit;
  // An average pixel is neither black nor white, and normalising brings the spread nearer to 1.
  const auto is_grey = [](double brightness) { return brightness > 0.05 && brightness < 0.95; };
  if (is_grey(centre / 255) && scale > 0 && scale <= 1) return PixelRange::kBytes;
  return is_grey(centre) && scale >= 1 ? PixelRange::kUnit : PixelRange::kUnknown;
}

// ImageNet's means tell red from blue.
std::optional<bool> IsBgrFor(const Normalisation& normalisation, PixelRange range) {
  const double to_bytes = range == PixelRange::kUnit ? 255 : 1;
  const auto is_close = [to_bytes](double centre, double mean) {
    return std::abs(centre * to_bytes - mean) < 2;
  };
  Colors centre = normalisation.Centre();
  if (std::ranges::equal(centre, kImageNetMeans, is_close)) return false;
  std::ranges::reverse(centre);
  if (std::ranges::equal(centre, kImageNetMeans, is_close)) return true;
  return std::nullopt;
}

// ONNX's metadata for images ignores case, in keys and in values.
void ReadMetadata(const std::map<std::string, std::string>& metadata, ImageTraits& traits) {
  const std::map<std::string, PixelRange> ranges = {{"nominalrange_0_255", PixelRange::kBytes},
                                                    {"normalized_0_1", PixelRange::kUnit},
                                                    {"normalized_1_1", PixelRange::kCentered}};
  for (const auto& [key, text] : metadata) {
    const std::string value = absl::AsciiStrToLower(text);
    if (absl::EqualsIgnoreCase(key, "Image.NominalPixelRange") && ranges.contains(value)) {
      traits.range = ranges.at(value);
      traits.range_evidence = Text("the file's ", key, " is ", text);
    }
    if (absl::EqualsIgnoreCase(key, "Image.BitmapPixelFormat") &&
        (value == "rgb8" || value == "bgr8"))
      traits.is_bgr = value == "bgr8";
  }
}

}  // namespace

ImageTraits ImportedNet::AsImage(const std::string& input) const {
  const Net& net = model.net;
  const NetInput* declared = FindInput(input);
  if (declared == nullptr) return {};
  ImageTraits traits{.channel_axis = ChannelAxisByGraph(net, input)};
  const bool is_from_caffe = format != "ONNX";
  if (traits.channel_axis == ChannelAxis::kUnknown) {
    traits.channel_axis =
        is_from_caffe ? ChannelAxis::kFirst : ChannelAxisByShape(declared->shape.value_or(Shape()));
  }

  const Normalisation normalisation = NormalisationOf(net, input);
  traits.range = RangeFor(normalisation);
  traits.range_evidence = "the model normalises its input itself";
  traits.is_bgr = IsBgrFor(normalisation, traits.range);
  // A net that scales bytes was trained on Caffe's own data layers, which put blue first.
  if (!traits.is_bgr && is_from_caffe && traits.range == PixelRange::kBytes) traits.is_bgr = true;
  ReadMetadata(net.metadata, traits);
  if (declared->dtype == DType::kUInt8) {
    traits.range = PixelRange::kBytes;
    traits.range_evidence = "the model takes bytes";
  }
  if (traits.range == PixelRange::kUnknown) traits.range_evidence.clear();
  return traits;
}

}  // namespace scull
