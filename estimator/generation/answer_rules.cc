#include "scull/estimator/generation/answer_rules.h"

#include <cmath>

#include "nlohmann/json.hpp"
#include "scull/io/formats/task_head.h"

namespace scull {
namespace {

absl::Status CheckRanges(const AnswerRules& rules) {
  const auto& [temperature, top_k, top_p, seed] = rules.sampling;
  if (!(temperature >= 0 && std::isfinite(temperature)))
    return InvalidArgument("temperature is ", temperature, ", expected 0 or more");
  if (top_k < 0) return InvalidArgument("top_k is ", top_k, ", expected 0 or more");
  if (!(top_p >= 0 && top_p <= 1)) return InvalidArgument("top_p is ", top_p, ", expected 0 to 1");
  if (!(rules.repetition_penalty > 0 && std::isfinite(rules.repetition_penalty))) {
    return InvalidArgument("repetition_penalty is ", rules.repetition_penalty,
                           ", expected more than 0");
  }
  if (rules.max_tokens < 1)
    return InvalidArgument("max_tokens is ", rules.max_tokens, ", expected 1 or more");
  for (const std::string& text : rules.stop_texts) {
    if (text.empty()) return InvalidArgument("a stop text is empty");
    if ((text[0] & 0xC0) == 0x80)
      return InvalidArgument("a stop text starts in the middle of a UTF-8 character");
  }
  return {};
}

}  // namespace

ModelDefaults ModelDefaults::Read(const ModelInfo& info, std::vector<int64_t> stop_ids) {
  ModelDefaults defaults{.stop_ids = std::move(stop_ids)};
  const auto text = info.metadata.find(Text(kFolderKeys, "generation_config.json"));
  if (text == info.metadata.end()) return defaults;
  nlohmann::json file = nlohmann::json::parse(text->second, nullptr, /*allow_exceptions=*/false);
  if (!file.is_object()) return defaults;

  const auto read = [&]<typename Number>(const char* key, double least, double most, Number& into) {
    const nlohmann::json& value = file[key];
    if (value.is_number() && value >= least && value <= most) into = value.get<Number>();
  };
  constexpr double kLarge = 1e9;
  defaults.samples = file["do_sample"] == true;
  constexpr int64_t kUsualTopK = 50;  // Transformers leaves that value out when it saves the file.
  if (defaults.samples) defaults.sampling.top_k = kUsualTopK;
  read("repetition_penalty", 1 / kLarge, kLarge, defaults.repetition_penalty);
  read("temperature", 0, kLarge, defaults.sampling.temperature);
  read("top_k", 0, kLarge, defaults.sampling.top_k);
  read("top_p", 0, 1, defaults.sampling.top_p);
  read("max_new_tokens", 1, kLarge, defaults.max_tokens);
  return defaults;
}

absl::StatusOr<AnswerRules> AnswerRules::Of(const GenerationOptions& options,
                                            const ModelDefaults& defaults) {
  const Sampling& usual = defaults.sampling;
  const bool samples = defaults.samples || options.top_k || options.top_p;
  AnswerRules rules{
      .sampling = {.temperature = options.temperature.value_or(samples ? usual.temperature : 0),
                   .top_k = options.top_k.value_or(usual.top_k),
                   .top_p = options.top_p.value_or(usual.top_p),
                   .seed = options.seed},
      .repetition_penalty = options.repetition_penalty.value_or(defaults.repetition_penalty),
      .max_tokens = options.max_tokens.value_or(defaults.max_tokens),
      .stop_ids = options.stop_ids,
      .stop_texts = options.stop_texts};
  if (!options.ignores_model_stop_ids)
    rules.stop_ids.insert(rules.stop_ids.end(), defaults.stop_ids.begin(), defaults.stop_ids.end());
  SCULL_RETURN_IF_ERROR(CheckRanges(rules));
  return rules;
}

}  // namespace scull
