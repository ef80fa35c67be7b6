#include "scull/framework/op_registry.h"

#include "scull/framework/op_def.h"

namespace scull {

absl::Status OpRegistry::Add(const OpDef& def) {
  if (defs_->contains(def.type())) {
    return absl::AlreadyExistsError(Text("op '", def.type(), "' is already registered"));
  }
  SCULL_RETURN_IF_ERROR(def.CheckComplete());
  if (defs_.use_count() > 1) defs_ = std::make_shared<Map>(*defs_);
  defs_->emplace(def.type(), std::make_shared<const OpDef>(def));
  return absl::OkStatus();
}

const OpDef* OpRegistry::Find(const std::string& type) const {
  const auto found = defs_->find(type);
  return found == defs_->end() ? nullptr : found->second.get();
}

std::vector<std::string> OpRegistry::Names() const { return NamesOf(*defs_); }

}  // namespace scull
