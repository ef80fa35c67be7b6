// ReadTraining reads the section `optimizer`: the optimizer itself, and the keys beside its
// options, such as clipping, accumulation and groups of parameters.
#include "scull/estimator/config/context.h"

namespace scull {
namespace {

struct Controls {
  SCULL_OPTIONS((int64_t, accumulate, 1, ""), (std::optional<double>, clip_value, {}, ""),
                (std::optional<double>, clip_norm, {}, ""),
                (std::optional<double>, average_decay, {}, ""), (bool, average_warmup, false, ""));
};

struct GroupSettings {
  SCULL_OPTIONS((std::string, match, "", ""), (std::optional<double>, learning_rate_scale, {}, ""),
                (std::optional<double>, weight_decay, {}, ""));
};

absl::StatusOr<ParameterGroup> ReadGroup(ConfigNode& node, const TypedReader& typed) {
  if (!node.is_map() || node["match"].is_null())
    return node.Expected("a map with 'match', a pattern such as \"*.bias\"");
  GroupSettings settings;
  SCULL_RETURN_IF_ERROR(typed.SetOptions(settings.Fields(), node, {"optimizer"}));
  ParameterGroup group{settings.match, {}, settings.learning_rate_scale, settings.weight_decay};
  if (!node["optimizer"].is_null()) {
    SCULL_ASSIGN_OR_RETURN(const auto make,
                           typed.Read(typed.catalogue().optimizers, node.Child("optimizer")));
    group.optimizer = make();
  }
  return group;
}

}  // namespace

absl::StatusOr<std::function<void(const Var& loss)>> ReadTraining(ConfigNode& node,
                                                                  ConfigContext& context) {
  context.InferType(node, "adam", "the default");
  const TypedReader& typed = context.typed;
  Controls controls;
  std::vector<std::string> own_keys = {"groups"};
  for (const OptionField& field : controls.Fields()) own_keys.emplace_back(field.name);
  SCULL_ASSIGN_OR_RETURN(const auto make, typed.Read(typed.catalogue().optimizers, node, own_keys));
  SCULL_RETURN_IF_ERROR(typed.SetGivenOptions(controls.Fields(), node));

  MinimizeOptions options{{},
                          {},
                          controls.accumulate,
                          controls.clip_value,
                          controls.clip_norm,
                          controls.average_decay,
                          controls.average_warmup};
  ConfigNode& groups = node.Child("groups");
  if (!groups.is_list() && !groups.is_null()) return groups.Expected("a list");
  for (ConfigNode& group : groups.children) {
    SCULL_ASSIGN_OR_RETURN(options.groups.emplace_back(), ReadGroup(group, typed));
  }
  return [optimizer = make(), options, where = node.Where()](const Var& loss) {
    const auto at = loss.builder().At(where);
    Minimize(loss, optimizer, options);
  };
}

}  // namespace scull
