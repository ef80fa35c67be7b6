#include "scull/io/formats/gguf/rotary.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "scull/io/formats/huggingface/model_settings.h"

namespace scull::gguf {
namespace {

// One kind of layer's settings in the new spelling. What `group` lacks comes from the top level of
// the config, where the base is under `base_key`.
absl::StatusOr<ModelSettings> Complete(Json group, const Json& config,
                                       const std::string& base_key) {
  const auto fill = [&group](const std::string& key, const Json& value) {
    if (Member(group, key).is_null()) group[key] = value;
  };
  fill("rope_theta", Member(config, base_key));
  fill("partial_rotary_factor", Member(config, "partial_rotary_factor"));
  fill("rope_type", Json(Member(group, "type")));
  SCULL_ASSIGN_OR_RETURN(ModelSettings settings,
                         ModelSettings::Parse(group.dump(), "config.json's rotary settings"));
  if (settings.Number("partial_rotary_factor", 1) != 1)
    settings.Refuse("partial_rotary_factor", kNotInLlamaCpp);
  return settings;
}

// The object under `key`, which is empty if there is none.
absl::StatusOr<Json> Group(const Json& parent, const std::string& key) {
  const Json& group = Member(parent, key);
  if (group.is_null()) return Json::object();
  if (group.is_object()) return group;
  return InvalidArgument("config.json: '", key, "' is ", Shown(group), ", expected an object");
}

// Refuses a number that is not positive, or that float32 cannot hold. Without `usual`, the key is
// required.
double Positive(ModelSettings& settings, const std::string& key, double usual = 0) {
  const double number = settings.Number(key, usual);
  if (number > 0 && number <= std::numeric_limits<float>::max()) return number;
  settings.Refuse(key, "expected a positive number");
  return 1;
}

// Llama 3 slows the waves that turn few times in the original context by `factor`, keeps those that
// turn often, and blends those between. llama.cpp takes the result as a divisor for each frequency.
void PlanLlama3(ModelSettings& settings, const RotaryModel& model, double base, Plan& plan) {
  if (plan.architecture != "llama")
    settings.Refuse("rope_type", "which llama.cpp has only for Llama and Mistral");
  const double factor = Positive(settings, "factor");
  const double few_turns = Positive(settings, "low_freq_factor");
  const double many_turns = Positive(settings, "high_freq_factor");
  if (many_turns < few_turns) settings.Refuse("high_freq_factor", "below low_freq_factor");
  const int64_t original = settings.Size("original_max_position_embeddings", model.positions);

  const int64_t pairs = model.head_size / 2;
  PlannedTensor divisors{.name = "rope_freqs.weight", .dims = {pairs}};
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const double frequency =
        std::pow(base, -static_cast<double>(pair) / static_cast<double>(pairs));
    const double turns = static_cast<double>(original) * frequency / (2 * std::numbers::pi);
    double kept = turns > few_turns ? 1 : 0;
    if (turns > few_turns && turns < many_turns)
      kept = (turns - few_turns) / (many_turns - few_turns);
    divisors.values.push_back(static_cast<float>(1 / (kept + (1 - kept) / factor)));
  }
  plan.tensors.push_back(std::move(divisors));
}

void PlanYarn(ModelSettings& settings, const RotaryModel& model, Plan& plan) {
  const int64_t original = settings.Size("original_max_position_embeddings", model.positions);
  const double factor = Positive(
      settings, "factor", static_cast<double>(model.positions) / static_cast<double>(original));
  if (factor < 1) settings.Refuse("factor", "expected at least 1");
  // For these families, llama.cpp reads none of the three from a file.
  if (settings.Number("beta_fast", 32) != 32) settings.Refuse("beta_fast", kNotInLlamaCpp);
  if (settings.Number("beta_slow", 1) != 1) settings.Refuse("beta_slow", kNotInLlamaCpp);
  if (!settings.Flag("truncate", true)) settings.Refuse("truncate", kNotInLlamaCpp);
  plan.SetModelKey("rope.scaling.type", std::string("yarn"));
  plan.SetModelNumber("rope.scaling.factor", factor);
  plan.SetModelSize("rope.scaling.original_context_length", original);

  // YaRN also magnifies queries and keys. llama.cpp always applies the usual gain, and then the
  // file's on top of it.
  const auto gain = [factor](double strength) { return 1 + 0.1 * strength * std::log(factor); };
  const double above = settings.Number("mscale", 0), below = settings.Number("mscale_all_dim", 0);
  const double implied = above != 0 && below != 0 ? gain(above) / gain(below) : gain(1);
  const double extra_gain = Positive(settings, "attention_factor", implied) / gain(1);
  if (std::abs(extra_gain - 1) < 1e-6) return;
  // It would reach the layers with a sliding window too.
  if (plan.architecture == "gemma3")
    settings.Refuse(settings.Has("attention_factor") ? "attention_factor" : "mscale",
                    kNotInLlamaCpp);
  plan.SetModelNumber("rope.scaling.attn_factor", extra_gain);
}

absl::Status PlanBaseAndScaling(ModelSettings& settings, const RotaryModel& model, Plan& plan) {
  // The base is always written, because llama.cpp takes an absent one as 10,000 in every family.
  const double base = Positive(settings, "rope_theta", model.usual_base);
  plan.SetModelNumber("rope.freq_base", base);
  plan.SetModelSize("rope.dimension_count", model.head_size);

  const std::string type = settings.String("rope_type", "default");
  if (type == "linear") {
    plan.SetModelKey("rope.scaling.type", type);
    plan.SetModelNumber("rope.scaling.factor", Positive(settings, "factor"));
  } else if (type == "yarn") {
    PlanYarn(settings, model, plan);
  } else if (type == "llama3") {
    PlanLlama3(settings, model, base, plan);
  } else if (type != "default") {
    settings.Refuse("rope_type", "and a GGUF file can have default, linear, yarn or llama3");
  }
  return settings.status();
}

// Refuses settings that are not where the family looks for them, which would otherwise be lost.
absl::Status CheckNesting(const Json& group, bool by_layer_type) {
  for (const auto& [key, value] : group.items()) {
    if (value.is_null() || value.is_object() == by_layer_type) continue;
    return InvalidArgument("config.json: the rotary settings have '", key, "', but this family ",
                           by_layer_type ? "keeps them under full_attention and sliding_attention"
                                         : "has one set of them for all layers");
  }
  return {};
}

}  // namespace

absl::Status PlanRotary(const Json& config, const RotaryModel& model, Plan& plan) {
  SCULL_ASSIGN_OR_RETURN(Json group, Group(config, "rope_scaling"));
  if (group.empty()) {
    SCULL_ASSIGN_OR_RETURN(group, Group(config, "rope_parameters"));
  }
  SCULL_RETURN_IF_ERROR(CheckNesting(group, /*by_layer_type=*/false));
  // This is the one setting for which the top level wins.
  const std::string original = "original_max_position_embeddings";
  if (!Member(config, original).is_null()) group[original] = Member(config, original);
  SCULL_ASSIGN_OR_RETURN(ModelSettings settings, Complete(group, config, "rope_theta"));
  return PlanBaseAndScaling(settings, model, plan);
}

absl::Status PlanRotaryByLayerType(const Json& config, const RotaryModel& model,
                                   double usual_sliding_base, Plan& plan) {
  SCULL_ASSIGN_OR_RETURN(const Json groups, Group(config, "rope_parameters"));
  SCULL_RETURN_IF_ERROR(CheckNesting(groups, /*by_layer_type=*/true));

  SCULL_ASSIGN_OR_RETURN(Json full_group, Group(groups, "full_attention"));
  SCULL_ASSIGN_OR_RETURN(const Json scaling, Group(config, "rope_scaling"));
  SCULL_RETURN_IF_ERROR(CheckNesting(scaling, /*by_layer_type=*/false));
  full_group.update(scaling);
  SCULL_ASSIGN_OR_RETURN(ModelSettings full, Complete(full_group, config, "rope_theta"));
  SCULL_RETURN_IF_ERROR(PlanBaseAndScaling(full, model, plan));

  SCULL_ASSIGN_OR_RETURN(const Json sliding_group, Group(groups, "sliding_attention"));
  SCULL_ASSIGN_OR_RETURN(ModelSettings sliding,
                         Complete(sliding_group, config, "rope_local_base_freq"));
  if (sliding.String("rope_type", "default") != "default")
    sliding.Refuse("rope_type", "and llama.cpp never scales the layers of sliding_attention");
  plan.SetModelNumber("rope.freq_base_swa", Positive(sliding, "rope_theta", usual_sliding_base));
  return sliding.status();
}

}  // namespace scull::gguf
