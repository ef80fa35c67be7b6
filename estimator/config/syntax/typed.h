// A TypedReader turns `{type: name, option: value}` into a function from one of the catalogue's
// tables, with its options set.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "scull/estimator/config/syntax/node.h"
#include "scull/operators/catalogue.h"

namespace scull {

// Rewrites a bare name as {type: name}, and returns the name.
absl::StatusOr<std::string> NormalizeType(ConfigNode& node);

class TypedReader {
 public:
  // `catalogue` must outlive the reader. `run_steps` fills any `total_steps` that is left out.
  // Every other option that is left out is written into the config, with its default.
  TypedReader(const Catalogue& catalogue, int64_t run_steps)
      : catalogue_(catalogue), run_steps_(run_steps) {}

  const Catalogue& catalogue() const { return catalogue_; }

  // The entry's function with its options set. `own_keys` are the caller's to read. Writes what it
  // inferred back into `node`.
  template <typename Result, typename... Args>
  absl::StatusOr<std::function<Result(Args...)>> Read(
      const Table<Result, Args...>& table, ConfigNode& node,
      std::vector<std::string> own_keys = {}) const {
    own_keys.emplace_back("type");
    SCULL_ASSIGN_OR_RETURN(std::string type, NormalizeType(node));
    if (!table.entries().contains(type)) {  // Such as ReLU or AdamW.
      absl::AsciiStrToLower(&type);
      node.Child("type").Set(type);
    }
    SCULL_ASSIGN_OR_RETURN(const auto instance, node["type"].Blame(table.Instantiate(type)));
    SCULL_RETURN_IF_ERROR(SetOptions(instance.fields, node, own_keys));
    return instance.call;
  }

  // Sets `fields` from the map `node`, which may have only `other_keys` besides.
  absl::Status SetOptions(const std::vector<OptionField>& fields, ConfigNode& node,
                          const std::vector<std::string>& other_keys) const;
  // The same, whatever other keys the map has.
  absl::Status SetGivenOptions(const std::vector<OptionField>& fields, ConfigNode& node) const;

 private:
  template <typename T>
  absl::StatusOr<T> ReadValue(ConfigNode& node) const;

  const Catalogue& catalogue_;
  int64_t run_steps_;
};

}  // namespace scull
