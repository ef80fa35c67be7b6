// Stores a quantisation profile as a JSON file, and reads it back.
#include <cfloat>

#include "nlohmann/json.hpp"
#include "scull/io/bytes/errors.h"
#include "scull/io/quantize/profile.h"

namespace scull {
namespace {

using nlohmann::json;

constexpr char kFormat[] = "scull.quantization_profile";
constexpr int kVersion = 1;
constexpr uint64_t kMostBytes = uint64_t{256} << 20;

// A JSON null if there is no such member.
const json& Member(const json& object, const char* key) {
  static const json none;
  const auto found = object.find(key);
  return found == object.end() ? none : *found;
}

absl::StatusOr<ValueProfile> ReadLayer(const json& layer) {
  const json &min = Member(layer, "min"), &max = Member(layer, "max");
  const json& histogram = Member(layer, "histogram");
  if (!min.is_number() || !max.is_number() || !histogram.is_array() || histogram.empty())
    return InvalidArgument("it needs the numbers 'min' and 'max', and the list 'histogram'");
  ValueProfile profile{{min.get<double>(), max.get<double>()}};
  const auto [low, high] = profile.range;
  if (low > 0 || high < 0 || low < -FLT_MAX || high > FLT_MAX)
    return InvalidArgument("its range, ", low, " to ", high, ", must hold 0 and fit in float32");
  constexpr size_t kMostBins = 1 << 14;
  if (histogram.size() > kMostBins)
    return InvalidArgument("its histogram has ", histogram.size(), " bins; the most is ",
                           kMostBins);
  for (const json& count : histogram) {
    if (!count.is_number_unsigned() || count.get<int64_t>() < 0)
      return InvalidArgument("its histogram holds something other than counts");
    profile.histogram.push_back(count.get<int64_t>());
  }
  return profile;
}

absl::StatusOr<QuantizationProfile> Parse(const std::string& text) {
  const json file = json::parse(text, nullptr, false);
  if (file.is_discarded()) return InvalidArgument("it is not valid JSON");
  if (Member(file, "format") != kFormat) return InvalidArgument("it is not a quantisation profile");
  if (Member(file, "version") != kVersion)
    return InvalidArgument("this release reads only version ", kVersion, " of a profile");
  const json &checksum = Member(file, "weights_checksum"), &rows = Member(file, "rows");
  const json& layers = Member(file, "layers");
  if (!checksum.is_string() || !rows.is_number_unsigned() || !layers.is_object() || layers.empty())
    return InvalidArgument("it needs 'weights_checksum', 'rows' and 'layers'");
  QuantizationProfile profile{checksum.get<std::string>(), rows.get<int64_t>()};
  for (const auto& [name, layer] : layers.items()) {
    SCULL_ASSIGN_OR_RETURN(profile.layers[name],
                           WithContext(ReadLayer(layer), Text("layer '", name, "'")));
  }
  return profile;
}

}  // namespace

absl::Status SaveProfile(const std::string& path, const QuantizationProfile& profile,
                         FileSystem& files) {
  json file = {{"format", kFormat},
               {"version", kVersion},
               {"weights_checksum", profile.weights_checksum},
               {"rows", profile.rows}};
  for (const auto& [name, layer] : profile.layers)
    file["layers"][name] = {
        {"min", layer.range.min}, {"max", layer.range.max}, {"histogram", layer.histogram}};
  return WriteFileAtomically(path, file.dump(-1, ' ', false, json::error_handler_t::replace) + "\n",
                             files);
}

absl::StatusOr<QuantizationProfile> LoadProfile(const std::string& path, FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMostBytes, files));
  return WithContext(Parse(text), path);
}

}  // namespace scull
