#include "scull/framework/scope.h"

#include <atomic>

#include "scull/framework/support/resident_value.h"

namespace scull {

absl::StatusOr<Tensor> Scope::Entry::Read() const { return resident ? resident->Read() : value; }

absl::StatusOr<Tensor> Scope::Get(const std::string& name) const {
  SCULL_RETURN_IF_ERROR(status_);
  if (const auto found = entries_.find(name); found != entries_.end()) return found->second.Read();
  return absl::NotFoundError(
      Text("there is no state '", name, "'", DidYouMean(name, NamesOf(entries_))));
}

absl::StatusOr<TensorMap> Scope::GetAll() const {
  SCULL_RETURN_IF_ERROR(status_);
  TensorMap values;
  for (const auto& [name, entry] : entries_) {
    SCULL_ASSIGN_OR_RETURN(values[name], entry.Read());
  }
  return values;
}

void Scope::Set(const std::string& name, const Tensor& value) {
  last_count_uses_.erase(name);
  Entry& entry = entries_[name];
  entry.value.Evict();  // A startup program may go on holding a mapped weight that this replaces.
  entry = {value.is_borrowed() ? value.Clone() : value, NextVersion()};
}

void Scope::Restore(const TensorMap& values) {
  for (const auto& [name, entry] : entries_) entry.value.Evict();
  entries_.clear();
  last_count_uses_.clear();
  status_ = absl::OkStatus();
  for (const auto& [name, value] : values) Set(name, value);
}

uint64_t Scope::NextVersion() {
  static std::atomic<uint64_t> last = 0;
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

uint64_t Scope::Version(const std::string& name) const {
  const auto found = entries_.find(name);
  return found == entries_.end() ? 0 : found->second.version;
}

}  // namespace scull
