#include "scull/estimator/settings/declared_settings.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "scull/estimator/settings/precision.h"

namespace scull {
namespace {

// Adds the settings that `owner` declares on this line and the later ones.
template <int kLine = 1, typename Struct>
void Collect(Struct& owner, std::vector<RunSetting>& settings) {
  if constexpr (requires { owner.DeclaredOn(SourceLine<kLine>()); })
    settings.push_back(owner.DeclaredOn(SourceLine<kLine>()));
  if constexpr (kLine < kLastSettingLine) Collect<kLine + 1>(owner, settings);
}

std::string TextOf(const auto* value) { return Text(*value); }
std::string TextOf(const bool* value) { return *value ? "true" : "false"; }
template <typename T>
std::string TextOf(const std::optional<T>* value) {
  return *value ? Text(**value) : "";
}

std::optional<double> NumberOf(const auto* value) { return *value; }
std::optional<double> NumberOf(const std::string*) { return std::nullopt; }
std::optional<double> NumberOf(const std::optional<RunPrecision>*) { return std::nullopt; }

absl::Status CheckRange(const RunSetting& setting) {
  const std::optional<double> number =
      std::visit([](const auto* value) { return NumberOf(value); }, setting.value);
  const double least = setting.least.value_or(-HUGE_VAL), most = setting.most.value_or(HUGE_VAL);
  if (!number || (*number >= least && *number <= most)) return {};
  return InvalidArgument(setting.name, " is ", ValueText(setting), ", expected ", least,
                         setting.most ? Text(" to ", most) : " or more");
}

}  // namespace

std::vector<RunSetting> DeclaredSettings(RunConfig& config) {
  std::vector<RunSetting> settings;
  Collect(config, settings);
  Collect(config.best, settings);
  return settings;
}

const std::vector<RunSetting>& DefaultSettings() {
  static RunConfig defaults;
  static const std::vector<RunSetting> settings = DeclaredSettings(defaults);
  return settings;
}

std::string ValueText(const RunSetting& setting) {
  return std::visit([](const auto* value) { return TextOf(value); }, setting.value);
}

absl::Status CheckRunConfig(RunConfig config, bool evaluates) {
  if (!config.max_steps && !config.epochs) return InvalidArgument("set max_steps or epochs");
  for (const RunSetting& setting : DeclaredSettings(config))
    SCULL_RETURN_IF_ERROR(CheckRange(setting));
  const BestExport& best = config.best;
  if (!best.metric.empty() && !evaluates)
    return InvalidArgument("choosing the best model by '", best.metric, "' needs evaluation data");
  if (best.patience > 0 && (best.metric.empty() || config.eval_steps == 0))
    return InvalidArgument("patience needs a metric for the best model, and eval_steps above 0");
  if (best.metric.empty() && (best.is_better || best.checkpoint || best.is_final))
    return InvalidArgument("keeping the best model needs a metric");
  std::set<std::string> names = {""};  // The main set has the empty name.
  for (const auto& [name, data] : config.eval_sets) {
    if (data == nullptr || !names.insert(name).second)
      return InvalidArgument("the evaluation set '", name, "' needs data, and a name of its own");
  }
  if (std::count(config.hooks.begin(), config.hooks.end(), nullptr) > 0)
    return InvalidArgument("a hook is null");
  return {};
}

void AddIdentitySettings(RunConfig config, std::map<std::string, std::string>& identity) {
  const std::vector<RunSetting> settings = DeclaredSettings(config);
  for (size_t i = 0; i < settings.size(); ++i) {
    const RunSetting& setting = settings[i];
    if (!setting.is_identity) continue;
    const std::string& name = identity.contains(setting.key) ? setting.key : setting.name;
    identity[name] = ValueText(setting);
    // With its default left out, a run from before the setting existed is still the same run.
    if (setting.printed != Printed::kAlways && identity[name] == ValueText(DefaultSettings()[i]))
      identity.erase(name);
  }
}

bool IsIdentityKey(const std::string& key) {
  const auto found = std::ranges::find(DefaultSettings(), key, &RunSetting::key);
  return found != DefaultSettings().end() && found->is_identity;
}

std::string SettingsThatRanksShare(RunConfig config) {
  std::string text;
  for (const RunSetting& setting : DeclaredSettings(config)) {
    if (setting.ranks_must_agree) text += ValueText(setting) + "\n";
  }
  return text;
}

}  // namespace scull
