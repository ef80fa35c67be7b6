// ModelSettings reads one of a Hugging Face folder's JSON files, such as config.json.
//
// It notes each key that is asked for. A key that nothing asks for may change the model's results,
// so Finish refuses it by name. Like a Builder, it keeps its first error and goes on with usual
// values, so a reader needs no checks of its own.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scull/framework/status.h"
#include "scull/framework/tensor.h"

namespace scull {

class ModelSettings {
 public:
  // `name` is the file's, for errors. DataLoss unless the text is a JSON object.
  static absl::StatusOr<ModelSettings> Parse(const std::string& json, const std::string& name);

  // Whether the key has a value. In all of these, null counts as left out.
  bool Has(const std::string& key);

  // Whether the file says null, for the few keys where that differs from leaving them out.
  bool IsNull(const std::string& key);

  // A size from 1 to 2^24. Layers counts from 0 to 1,024.
  int64_t Size(const std::string& key, int64_t usual);
  int64_t Layers(const std::string& key, int64_t usual);
  // One size, or a list of up to 64.
  Ints Sizes(const std::string& key, const Ints& usual);
  // A token's id, from 0.
  std::optional<int64_t> Id(const std::string& key);
  double Number(const std::string& key, double usual);
  // One number, or a list.
  std::vector<double> Numbers(const std::string& key, const std::vector<double>& usual);
  // From 0 to below 1.
  double Rate(const std::string& key, double usual);
  bool Flag(const std::string& key, bool usual);
  std::string String(const std::string& key, const std::string& usual);
  // Any value as JSON; "null" if there is none.
  std::string Json(const std::string& key);

  // Refuses any value but this one, which is JSON, such as "false" or "\"absolute\"".
  void Require(const std::string& key, const std::string& json);
  // For the keys that cannot change a result.
  void Ignore(const std::vector<std::string>& keys);
  // Records that the key's value, which the message shows, is refused for this reason.
  void Refuse(const std::string& key, const std::string& reason);

  // Reads a JSON object that has been gathered from this file. Give what its Finish says to Fail.
  ModelSettings Part(const std::string& name, const std::string& json) const;
  // Records the error, if it is one and is the first.
  void Fail(const absl::Status& error);

  const absl::Status& status() const;
  // The first error, or else one that names the keys that nothing has asked for.
  absl::Status Finish() const;
  // Those keys, each in quotes.
  std::vector<std::string> UnreadKeys() const;

 private:
  struct State;
  explicit ModelSettings(std::shared_ptr<State> state) : state_(std::move(state)) {}

  int64_t Whole(const std::string& key, int64_t usual, int64_t least, int64_t most);

  std::shared_ptr<State> state_;
};

}  // namespace scull
