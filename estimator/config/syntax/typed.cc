#include "scull/estimator/config/syntax/typed.h"

#include <algorithm>
#include <concepts>

#include "scull/operators/nn/initializers.h"

namespace scull {

absl::StatusOr<std::string> NormalizeType(ConfigNode& node) {
  if (node["type"].is_null()) {
    const std::string type = node.text;
    if (node.is_map() && type.empty()) {
      return node.Error("has no 'type'; write {type: name, option: value}");
    }
    if (node.is_list() || type.empty()) return node.Expected("a name or {type: name, ...}");
    node.Child("type").Set(type);
    std::ranges::rotate(node.children,
                        std::ranges::find(node.children, std::string("type"), &ConfigNode::key));
  }
  return node["type"].AsString();
}

template <typename T>
absl::StatusOr<T> TypedReader::ReadValue(ConfigNode& node) const {
  if constexpr (std::same_as<T, bool>) {
    return node.AsBool();
  } else if constexpr (std::same_as<T, int64_t>) {
    return node.AsInt();
  } else if constexpr (std::same_as<T, double>) {
    return node.AsDouble();
  } else if constexpr (std::same_as<T, std::string>) {
    return node.AsString();
  } else if constexpr (std::same_as<T, DType>) {
    SCULL_ASSIGN_OR_RETURN(const std::string name, node.AsString());
    return node.Blame(DTypeNamed(name));
  } else if constexpr (std::same_as<T, Sizes>) {
    SCULL_ASSIGN_OR_RETURN(Ints sizes, ReadValue<Ints>(node));
    return Sizes(std::move(sizes));
  } else if constexpr (std::same_as<T, Schedule>) {
    if (const auto rate = node.AsDouble(); rate.ok()) return Schedule(*rate);
    if (node.is_scalar() && !catalogue_.schedules.entries().contains(node.text)) {
      return node.Expected("a number or a schedule such as {type: cosine, rate: 0.001}");
    }
    SCULL_ASSIGN_OR_RETURN(const auto make, Read(catalogue_.schedules, node));
    return Schedule([schedule = make(), where = node.Where()](const Var& step) {
      const auto at = step.builder().At(where);
      return schedule(step);
    });
  } else if constexpr (std::same_as<T, Initializer>) {
    if (const auto value = node.AsDouble(); value.ok()) return ConstantInit(*value);
    SCULL_ASSIGN_OR_RETURN(const auto make, Read(catalogue_.initializers, node));
    return make();
  } else {  // An optional or a vector.
    using Item = typename T::value_type;
    if constexpr (std::same_as<T, std::vector<Item>>) {
      if (node.is_list()) {
        T items;
        for (ConfigNode& item : node.children) {
          SCULL_ASSIGN_OR_RETURN(items.emplace_back(), ReadValue<Item>(item));
        }
        return items;
      }
    }
    SCULL_ASSIGN_OR_RETURN(const Item item, ReadValue<Item>(node));
    return T{item};
  }
}

absl::Status TypedReader::SetOptions(const std::vector<OptionField>& fields, ConfigNode& node,
                                     const std::vector<std::string>& other_keys) const {
  std::vector<std::string> keys = other_keys;
  for (const OptionField& field : fields) keys.emplace_back(field.name);
  SCULL_RETURN_IF_ERROR(node.CheckKeys(keys));
  return SetGivenOptions(fields, node);
}

absl::Status TypedReader::SetGivenOptions(const std::vector<OptionField>& fields,
                                          ConfigNode& node) const {
  for (const OptionField& field : fields) {
    ConfigNode& value = node.Child(field.name);
    const bool follows_run = value.is_null() && value.key == "total_steps";
    if (follows_run) value.Set(Text(run_steps_));
    if (value.is_null()) {
      // Lists are left out, and so are names, whose default depends on the rest.
      const std::string text = value.key != "name" ? ToString(field.value) : "";
      if (!text.empty() && !text.starts_with('[')) value.Set(text);
      continue;
    }
    const auto set = [&]<typename T>(T* option) -> absl::Status {
      SCULL_ASSIGN_OR_RETURN(*option, ReadValue<T>(value));
      return {};
    };
    SCULL_RETURN_IF_ERROR(std::visit(set, field.value));
    if (follows_run) value.kind = ConfigNode::Kind::kNull;  // The run's length may change.
  }
  return {};
}

}  // namespace scull
