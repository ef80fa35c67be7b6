#include "scull/tests/operators/fixture_row.h"

#include <filesystem>

#include "nlohmann/json.hpp"
#include "scull/io/safetensors.h"
#include "scull/io/tensor_file.h"

namespace scull {
namespace {

using Json = nlohmann::json;

template <typename Result, typename... Args>
absl::StatusOr<std::function<Result(Args...)>> Configure(const Table<Result, Args...>& table,
                                                         const std::string& name,
                                                         const Json& options);

// {"type": NAME, OPTION: VALUE...}.
template <typename Result>
absl::Status SetToEntry(const Table<Result>& table, Json value, Result* field) {
  const std::string name = value.at("type");
  value.erase("type");
  SCULL_ASSIGN_OR_RETURN(const auto make, Configure(table, name, value));
  *field = make();
  return {};
}

template <typename T>
absl::Status Set(const Json& value, T* field) {
  if constexpr (std::is_same_v<T, Initializer>) {
    return SetToEntry(StandardCatalogue().initializers, value, field);
  } else if constexpr (std::is_same_v<T, Schedule>) {
    if (value.is_object()) return SetToEntry(StandardCatalogue().schedules, value, field);
    *field = value.get<double>();
  } else if constexpr (std::is_same_v<T, Sizes>) {
    *field = value.is_array() ? value.get<Ints>() : Ints{value.get<int64_t>()};
  } else if constexpr (std::is_same_v<T, DType>) {
    SCULL_ASSIGN_OR_RETURN(*field, DTypeNamed(value.get<std::string>()));
  } else if constexpr (requires { field->has_value(); }) {
    return Set(value, &field->emplace(0));
  } else {
    *field = value.get<T>();
  }
  return {};
}

template <typename Result, typename... Args>
absl::StatusOr<std::function<Result(Args...)>> Configure(const Table<Result, Args...>& table,
                                                         const std::string& name,
                                                         const Json& options) {
  SCULL_ASSIGN_OR_RETURN(const auto instance, table.Instantiate(name));
  for (const auto& option : options.items()) {
    const auto field = std::ranges::find(instance.fields, option.key(), &OptionField::name);
    if (field == instance.fields.end()) {
      return InvalidArgument("'", name, "' has no option '", option.key(), "'");
    }
    SCULL_RETURN_IF_ERROR(
        std::visit([&](auto* pointer) { return Set(option.value(), pointer); }, field->value));
  }
  return instance.call;
}

FixtureRow ToRow(const Json& json) {
  FixtureRow row{json.at("kind"), json.at("name"), json.at("options").dump()};
  if (!json.contains("shapes")) return row;
  for (const Json& sizes : json.at("shapes")) {
    Shape& shape = row.shapes.emplace_back();
    for (const Json& size : sizes) {
      shape.push_back(size.is_string() ? Dim(size.get<std::string>().c_str())
                                       : Dim(size.get<int64_t>()));
    }
  }
  const auto scoped = [](const Json& name) { return "layer." + name.get<std::string>(); };
  for (const Json& name : json.at("parameters")) row.parameters.push_back(scoped(name));
  for (const Json& name : json.at("state")) row.state.push_back(scoped(name));
  row.smooth = json.at("smooth");
  row.roles = json.value("roles", row.roles);
  return row;
}

}  // namespace

absl::StatusOr<std::function<Vars(const LayerCall&)>> FixtureRow::AsLayer() const {
  if (kind == "layer") return Configure(StandardCatalogue().layers, name, Json::parse(options));
  SCULL_ASSIGN_OR_RETURN(const auto loss,
                         Configure(StandardCatalogue().losses, name, Json::parse(options)));
  return [loss, roles = roles](const LayerCall& call) -> Vars {
    std::map<std::string, Var> in;
    for (size_t i = 0; i < call.inputs.size(); ++i) in[roles.at(i)] = call.inputs[i];
    return {loss({in["prediction"], in["target"], in["sample_weights"], in["groups"]})};
  };
}

absl::StatusOr<Optimizer> FixtureRow::AsOptimizer() const {
  SCULL_ASSIGN_OR_RETURN(const auto make,
                         Configure(StandardCatalogue().optimizers, name, Json::parse(options)));
  return make();
}

absl::StatusOr<Schedule> FixtureRow::AsSchedule() const {
  SCULL_ASSIGN_OR_RETURN(const auto make,
                         Configure(StandardCatalogue().schedules, name, Json::parse(options)));
  return make();
}

absl::StatusOr<std::vector<FixtureRow>> ReadFixtureRows() {
  std::vector<FixtureRow> rows;
  for (const auto& entry : std::filesystem::directory_iterator(SCULL_FIXTURES_DIR)) {
    if (entry.path().extension() != ".safetensors") continue;
    SCULL_ASSIGN_OR_RETURN(const Safetensors file, ReadSafetensors(entry.path()));
    const size_t first = rows.size();
    for (const Json& json : Json::parse(file.metadata.at("rows"))) rows.push_back(ToRow(json));
    for (const auto& [name, tensor] : file.tensors) {
      FixtureRow& row = rows.at(first + std::stoul(name));
      SCULL_ASSIGN_OR_RETURN(row.tensors[name.substr(name.find('/') + 1)], WidenHalves(tensor));
    }
  }
  return rows;
}

}  // namespace scull
