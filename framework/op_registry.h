// A program names its ops by type, such as "conv". An OpRegistry gives each such name its OpDef,
// and so decides which ops a program may use.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace scull {

class OpDef;

// A value: copies are cheap, and adding to one changes no other. To add an op of your own, copy
// StandardOps() and call Add. Const methods are thread-safe.
class OpRegistry {
 public:
  // Refuses a name that is taken and an incomplete definition.
  absl::Status Add(const OpDef& def);

  // Null if there is no such op. The definition lives as long as any registry that holds it.
  const OpDef* Find(const std::string& type) const;
  // In alphabetical order.
  std::vector<std::string> Names() const;

  // True for copies of one registry to which nothing has been added since.
  friend bool operator==(const OpRegistry&, const OpRegistry&) = default;

 private:
  using Map = std::map<std::string, std::shared_ptr<const OpDef>>;
  std::shared_ptr<Map> defs_ = std::make_shared<Map>();
};

}  // namespace scull
