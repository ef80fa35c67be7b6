// A config is held as a tree of ConfigNodes. Every value knows where it was written, so that any
// reader's error can name the file and the line.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "scull/framework/status.h"

namespace scull {

// A null value is the same as one that was left out.
struct ConfigNode {
  enum class Kind : uint8_t { kNull, kScalar, kList, kMap };

  bool is_null() const { return kind == Kind::kNull; }
  bool is_scalar() const { return kind == Kind::kScalar; }
  bool is_list() const { return kind == Kind::kList; }
  bool is_map() const { return kind == Kind::kMap; }

  // A map's value; a null node if there is none.
  const ConfigNode& operator[](std::string_view name) const;
  // Makes this a map and adds a null value if need be, which invalidates references to the others.
  ConfigNode& Child(const std::string& name);
  // Makes this a list and adds a null item, which invalidates references to the others.
  ConfigNode& Append();
  // Makes this a list, even if there are no `texts`, and adds a scalar for each.
  void AppendAll(const std::vector<std::string>& texts);
  // Makes this a scalar.
  void Set(std::string value);
  // Takes on all of `value` but its key, and so stays the same entry of its map.
  void Replace(ConfigNode value);
  // Makes a scalar the only item of a list.
  void WrapInList();

  // Each error says where the value is, what it is, and what was expected.
  absl::StatusOr<std::string> AsString() const;
  absl::StatusOr<int64_t> AsInt() const;
  absl::StatusOr<double> AsDouble() const;
  absl::StatusOr<bool> AsBool() const;

  // The name in a bare `name` or in {type: name}, as it is written.
  const std::string& TypeName() const {
    return (*this)["type"].is_null() ? text : (*this)["type"].text;
  }
  // The text of a scalar, or of each item of a list.
  std::vector<std::string> Texts() const;

  // "lenet.yaml:12: run.seed".
  std::string Where() const;
  template <typename... Pieces>
  absl::Status Error(const Pieces&... pieces) const {
    return InvalidArgument(Where(), ": ", pieces...);
  }
  // `result`, with this value's place before the message if it is an error.
  template <typename T>
  absl::StatusOr<T> Blame(absl::StatusOr<T> result) const {
    if (!result.ok()) return WithContext(result.status(), Where());
    return result;
  }
  // "Where(): expected `what`, found ...".
  absl::Status Expected(std::string_view what) const;
  // Refuses a value that is given, and is none of two or more `choices`.
  absl::Status CheckOneOf(const std::vector<std::string>& choices) const;
  // Refuses the first child whose key is not among `valid`.
  absl::Status CheckKeys(const std::vector<std::string>& valid) const;

  Kind kind = Kind::kNull;
  // A scalar's text. A map keeps that of a scalar that it replaced, which may be its bare type.
  std::string text;
  std::vector<ConfigNode> children;

  std::string key;          // In the parent map.
  std::string path;         // From the root: "model.layers.0.type".
  std::string place;        // "lenet.yaml:12", or the override that gave the value.
  bool overridden = false;  // It comes from the command line, and not from the file.
  bool is_default = false;  // The schema supplied it.
  bool is_path = false;     // The schema knows it for a file's name, and has made it absolute.
};

// The node at a path of keys, such as "run.seed"; a null node if there is none.
const ConfigNode& NodeAt(const ConfigNode& root, std::string_view path);
// Makes the node at such a path, and the maps above it, if need be.
ConfigNode& MakeNodeAt(ConfigNode& root, std::string_view path);

// Sets the path of everything below `node` from its own.
void AssignPaths(ConfigNode& node);

}  // namespace scull
