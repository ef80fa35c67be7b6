#include "scull/io/formats/huggingface/decoders/rotary_settings.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "nlohmann/json.hpp"
#include "scull/operators/nn/rotary.h"

namespace scull {
namespace {

using Json = nlohmann::json;

constexpr char kOriginal[] = "original_max_position_embeddings";
constexpr double kFullTurn = 2 * std::numbers::pi;

Json ObjectIn(ModelSettings& config, const std::string& key) {
  Json object = Json::parse(config.Json(key));
  if (!object.is_object() && !object.is_null()) config.Refuse(key, "expected an object");
  return object.is_object() ? object : Json::object();
}

// The settings of these layers, in the new spelling.
Json GroupFor(ModelSettings& config, RotaryLayers layers) {
  const Json scaling = ObjectIn(config, "rope_scaling");
  Json group = ObjectIn(config, "rope_parameters");
  if (layers == RotaryLayers::kAll) {
    if (!scaling.empty()) group = scaling;
    // This is the one setting for which the top level wins.
    if (config.Has(kOriginal)) group[kOriginal] = Json::parse(config.Json(kOriginal));
  } else {
    for (const auto& [key, value] : group.items()) {
      if (!value.is_null() &&
          (!value.is_object() || (key != "full_attention" && key != "sliding_attention")))
        config.Refuse("rope_parameters",
                      "expected only the objects full_attention and sliding_attention");
    }
    const Json own = group[layers == RotaryLayers::kFull ? "full_attention" : "sliding_attention"];
    group = own.is_object() ? own : Json::object();
    if (layers == RotaryLayers::kFull) group.update(scaling);
  }
  const auto fill = [&group](const char* key, const Json& value) {
    if (group[key].is_null()) group[key] = value;
  };
  const char* base_key = layers == RotaryLayers::kSliding ? "rope_local_base_freq" : "rope_theta";
  fill("rope_theta", Json::parse(config.Json(base_key)));
  fill("partial_rotary_factor", Json::parse(config.Json("partial_rotary_factor")));
  fill("rope_type", Json(group["type"]));
  return group;
}

// Without `usual`, the key is required.
double Positive(ModelSettings& group, const std::string& key, double usual = 0) {
  const double number = group.Number(key, usual);
  if (number > 0 && number <= std::numeric_limits<float>::max()) return number;
  group.Refuse(key, "expected a positive number");
  return 1;
}

void ReadYarn(ModelSettings& group, int64_t positions, RotarySettings& rotary) {
  rotary.factor =
      Positive(group, "factor",
               static_cast<double>(positions) / static_cast<double>(rotary.original_positions));
  rotary.few_turns = Positive(group, "beta_slow", 1);
  rotary.many_turns = Positive(group, "beta_fast", 32);
  rotary.rounds_bounds = group.Flag("truncate", true);
  const auto gain = [&](double strength) {
    return 1 + 0.1 * strength * std::log(std::max(rotary.factor, 1.0));
  };
  const double above = group.Number("mscale", 0), below = group.Number("mscale_all_dim", 0);
  rotary.gain = Positive(group, "attention_factor",
                         above != 0 && below != 0 ? gain(above) / gain(below) : gain(1));
}

RotarySettings ReadRotaryGroup(ModelSettings& group, double usual_base, int64_t positions) {
  group.Ignore({"type"});
  if (group.Number("partial_rotary_factor", 1) != 1)
    group.Refuse("partial_rotary_factor", "but this family turns all of a head's features");
  RotarySettings rotary{.type = group.String("rope_type", "default"),
                        .base = Positive(group, "rope_theta", usual_base),
                        .original_positions = group.Size(kOriginal, positions)};
  if (rotary.type == "dynamic") {
    // It changes nothing until a text passes max_position_embeddings, and none may.
    group.Ignore({"factor"});
    rotary.type = "default";
  } else if (rotary.type == "linear") {
    rotary.factor = Positive(group, "factor");
  } else if (rotary.type == "llama3") {
    rotary.factor = Positive(group, "factor");
    rotary.few_turns = Positive(group, "low_freq_factor");
    rotary.many_turns = Positive(group, "high_freq_factor");
    if (rotary.many_turns < rotary.few_turns)
      group.Refuse("high_freq_factor", "below low_freq_factor");
  } else if (rotary.type == "yarn") {
    ReadYarn(group, positions, rotary);
  } else if (rotary.type != "default") {
    group.Refuse("rope_type", "and Scull has default, dynamic, linear, llama3 and yarn");
  }
  return rotary;
}

// The share of its frequency that a pair keeps. Llama 3 blends by the number of turns.
double KeptByLlama3(const RotarySettings& rotary, double frequency) {
  const double turns = static_cast<double>(rotary.original_positions) * frequency / kFullTurn;
  if (turns <= rotary.few_turns) return 0;
  if (turns >= rotary.many_turns) return 1;
  return (turns - rotary.few_turns) / (rotary.many_turns - rotary.few_turns);
}

// YaRN blends by the pair's number.
double KeptByYarn(const RotarySettings& rotary, double pair, double pairs) {
  const auto pair_with = [&](double turns) {
    return pairs * std::log(static_cast<double>(rotary.original_positions) / (turns * kFullTurn)) /
           std::log(rotary.base);
  };
  double first = pair_with(rotary.many_turns), last = pair_with(rotary.few_turns);
  first = std::max(rotary.rounds_bounds ? std::floor(first) : first, 0.0);
  last = std::min(rotary.rounds_bounds ? std::ceil(last) : last, 2 * pairs - 1);
  constexpr double kShortestBlend = 0.001;
  return 1 - std::clamp((pair - first) / (last == first ? kShortestBlend : last - first), 0.0, 1.0);
}

}  // namespace

std::vector<double> RotarySettings::Frequencies(int64_t pairs) const {
  std::vector<double> frequencies = RotaryFrequencies(pairs, base);
  for (int64_t pair = 0; pair < pairs; ++pair) {
    double kept = 0;
    if (type == "llama3") kept = KeptByLlama3(*this, frequencies[pair]);
    if (type == "yarn")
      kept = KeptByYarn(*this, static_cast<double>(pair), static_cast<double>(pairs));
    frequencies[pair] *= kept + (1 - kept) / factor;
  }
  return frequencies;
}

RotarySettings ReadRotary(ModelSettings& config, RotaryLayers layers, double usual_base,
                          int64_t positions) {
  ModelSettings group = config.Part("the rotary settings", GroupFor(config, layers).dump());
  RotarySettings rotary = ReadRotaryGroup(group, usual_base, positions);
  config.Fail(group.Finish());
  return rotary;
}

}  // namespace scull
