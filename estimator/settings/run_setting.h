// A plain setting of a run, which is a number, a flag or a text, is declared once:
//
//   SCULL_SETTING(int64_t, keep_every_steps, 0, .key = "run.keep_every_steps",
//                 .doc = "checkpoints to keep for good; 0 none", .least = 0);
//
// That makes an ordinary member of RunConfig, with its type and default. The rest are the fields of
// RunSetting, in their order. The config's key, the range checks, the line in `scull init`, the
// run's identity and the comparison between ranks all follow from them (see declared_settings.h).
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include "scull/executor/options.h"

namespace scull {

// Where a setting is written out although it has its default.
enum class Printed : uint8_t {
  // In `scull init`, in every resolved config and, if it is part of the identity, in every
  // checkpoint. Do not use it for a new part of the identity: older checkpoints would lack that.
  kAlways,
  kInTemplate,  // Only in `scull init`.
  kNever,
};

// One setting of one RunConfig, pointing into that config.
struct RunSetting {
  std::string name;
  std::variant<bool*, int*, int64_t*, double*, std::string*, std::optional<int64_t>*,
               std::optional<RunPrecision>*>
      value;
  // Its path in a config, below `run`, `data` or `export.best`. It is empty if only C++ can set it.
  // A resume compares every key of `data`, so use that section only with `is_identity`.
  std::string key = "";
  // The comment that `scull init` prints beside the key.
  std::string doc = "";
  // The valid range of a number, with both ends.
  std::optional<double> least = std::nullopt, most = std::nullopt;
  // These replace the range and the default in a config, where it differs from C++.
  std::optional<double> config_least = std::nullopt, config_most = std::nullopt;
  std::optional<std::string> config_default = std::nullopt;
  bool is_path = false;         // A config's reader makes it absolute.
  bool is_device = false;       // It is a path only where it names a plug-in.
  bool is_alternative = false;  // A config may give only one such key in a section.
  Printed printed = Printed::kInTemplate;
  // Another value makes another run, which does not resume from this one's checkpoints.
  bool is_identity = false;
  // Ranks with different values would make different calls, and so are refused.
  bool ranks_must_agree = false;
};

// C++ cannot list the members of a struct. So each setting adds an overload of DeclaredOn for the
// line that it stands on, and DeclaredSettings tries every line up to this one.
inline constexpr int kLastSettingLine = 400;
template <int kLine>
struct SourceLine {};

}  // namespace scull

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SCULL_SETTING(type, member, initial, ...) \
  type member = initial;                          \
  SCULL_SETTING_AT(member, __VA_ARGS__)

// Makes a setting of a member that is declared elsewhere, such as `passes.winograd`.
#define SCULL_SETTING_AT(member, ...)                             \
  ::scull::RunSetting DeclaredOn(::scull::SourceLine<__LINE__>) { \
    return {.name = #member, .value = &member, __VA_ARGS__};      \
  }                                                               \
  static_assert(__LINE__ <= ::scull::kLastSettingLine)
// NOLINTEND(bugprone-macro-parentheses)
