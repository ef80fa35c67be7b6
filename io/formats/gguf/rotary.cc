#include "scull/io/formats/gguf/rotary.h"

#include <cmath>

#include "scull/io/formats/gguf/source_files.h"
#include "scull/io/formats/huggingface/decoders/rotary_settings.h"

namespace scull::gguf {
namespace {

template <typename... Pieces>
absl::Status Lacks(const Pieces&... what) {
  return WithContext(NotInLlamaCpp(what...), "config.json's rotary settings");
}

// llama.cpp takes Llama 3's scaling as a divisor for each frequency.
absl::Status PlanLlama3(const RotarySettings& rotary, int64_t pairs, Plan& plan) {
  if (plan.architecture != "llama")
    return Lacks("the 'rope_type' llama3, which it has only for Llama and Mistral");
  const std::vector<double> plain = RotarySettings{.base = rotary.base}.Frequencies(pairs);
  const std::vector<double> scaled = rotary.Frequencies(pairs);
  PlannedTensor divisors{.name = "rope_freqs.weight", .dims = {pairs}};
  for (int64_t pair = 0; pair < pairs; ++pair)
    divisors.values.push_back(static_cast<float>(plain[pair] / scaled[pair]));
  plan.tensors.push_back(std::move(divisors));
  return {};
}

absl::Status PlanYarn(const RotarySettings& rotary, Plan& plan) {
  if (rotary.factor < 1) return Lacks("a 'factor' of ", rotary.factor, ", below 1");
  // For these families, llama.cpp reads none of the three from a file.
  if (rotary.many_turns != 32) return Lacks("a 'beta_fast' of ", rotary.many_turns);
  if (rotary.few_turns != 1) return Lacks("a 'beta_slow' of ", rotary.few_turns);
  if (!rotary.rounds_bounds) return Lacks("a 'truncate' of false");
  plan.SetModelKey("rope.scaling.type", rotary.type);
  plan.SetModelNumber("rope.scaling.factor", rotary.factor);
  plan.SetModelSize("rope.scaling.original_context_length", rotary.original_positions);

  // YaRN also magnifies queries and keys. llama.cpp always applies the usual gain, and then the
  // file's on top of it.
  const double extra_gain = rotary.gain / (1 + 0.1 * std::log(rotary.factor));
  if (std::abs(extra_gain - 1) < 1e-6) return {};
  // It would reach the layers with a sliding window too.
  if (plan.architecture == "gemma3") return Lacks("an 'attention_factor' or 'mscale' for Gemma");
  plan.SetModelNumber("rope.scaling.attn_factor", extra_gain);
  return {};
}

absl::Status PlanLayers(ModelSettings& config, RotaryLayers layers, const RotaryModel& model,
                        Plan& plan) {
  const RotarySettings rotary = ReadRotary(config, layers, model.usual_base, model.positions);
  SCULL_RETURN_IF_ERROR(config.status());
  // The base is always written, because llama.cpp takes an absent one as 10,000 in every family.
  plan.SetModelNumber("rope.freq_base", rotary.base);
  plan.SetModelSize("rope.dimension_count", model.head_size);
  if (rotary.type == "yarn") return PlanYarn(rotary, plan);
  if (rotary.type == "llama3") return PlanLlama3(rotary, model.head_size / 2, plan);
  if (rotary.type == "linear") {
    plan.SetModelKey("rope.scaling.type", rotary.type);
    plan.SetModelNumber("rope.scaling.factor", rotary.factor);
  } else if (rotary.type != "default") {
    return Lacks("the 'rope_type' ", rotary.type);
  }
  return {};
}

}  // namespace

absl::Status PlanRotary(ModelSettings& config, const RotaryModel& model, Plan& plan) {
  return PlanLayers(config, RotaryLayers::kAll, model, plan);
}

absl::Status PlanRotaryByLayerType(ModelSettings& config, const RotaryModel& model,
                                   double usual_sliding_base, Plan& plan) {
  SCULL_RETURN_IF_ERROR(PlanLayers(config, RotaryLayers::kFull, model, plan));
  const RotarySettings sliding =
      ReadRotary(config, RotaryLayers::kSliding, usual_sliding_base, model.positions);
  SCULL_RETURN_IF_ERROR(config.status());
  if (sliding.type != "default")
    return Lacks("the 'rope_type' ", sliding.type, " in the layers of sliding_attention");
  plan.SetModelNumber("rope.freq_base_swa", sliding.base);
  return {};
}

}  // namespace scull::gguf
