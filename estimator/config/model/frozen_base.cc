#include "scull/estimator/config/model/frozen_base.h"

#include "scull/io/adapters.h"

namespace scull {

absl::Status AddFrozenBase(const ConfigNode& section, ImportOptions& options) {
  if (!section["lora"].is_null()) {
    if (!options.freeze.empty())
      return section["freeze"].Error("cannot go with model.lora, which freezes the whole model");
    options.freeze = {"*"};
    options.keeps_stored_types = true;
  }
  const ConfigNode& bits = section["weight_bits"];
  if (bits.is_null()) return {};
  options.weight_bits = static_cast<int>(*bits.AsInt());
  return options.weight_bits == 8 || options.weight_bits == 4 ? absl::OkStatus()
                                                              : bits.Expected("8 or 4");
}

absl::StatusOr<std::optional<LoraOptions>> ReadLora(ConfigNode& section,
                                                    const ImportedModel* imported) {
  std::optional<LoraOptions> options;
  if (imported != nullptr && imported->folder() != nullptr) {
    SCULL_ASSIGN_OR_RETURN(const auto record, RecordedLora(imported->StoredInfo()));
    if (record) options = record->options;
  }
  if (imported == nullptr && !section["weight_bits"].is_null())
    return section["weight_bits"].Error("needs model.import");
  if (section["lora"].is_null()) return options;
  if (!section["program"].is_null())
    return section["lora"].Error("cannot change a saved program; build that under Lora");

  if (!options) options.emplace();
  ConfigNode& node = section.Child("lora");
  options->rank = node["rank"].AsInt().value_or(options->rank);
  options->alpha = node["alpha"].AsDouble().value_or(options->Alpha());
  options->dropout = node["dropout"].AsDouble().value_or(options->dropout);
  options->targets = node["targets"].Texts();
  if (options->Alpha() <= 0) return node["alpha"].Expected("a positive number");
  node.Child("rank").Set(Text(options->rank));
  node.Child("alpha").Set(Text(options->Alpha()));
  node.Child("dropout").Set(Text(options->dropout));
  return options;
}

Builder::Guard LoraIfAny(const Builder& builder, const std::optional<LoraOptions>& options) {
  return options ? Lora(builder, *options) : Builder::Guard([] {});
}

}  // namespace scull
