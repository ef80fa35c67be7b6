// A Vocabulary maps tokens to ids and back, and finds the tokens that a text starts with.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "nlohmann/json_fwd.hpp"

namespace scull::tokenizers {

class Vocabulary {
 public:
  // Reads an object from tokens to ids.
  static Vocabulary Of(const nlohmann::json& ids);

  // A token that is added again takes the new id.
  void Add(const std::string& token, int32_t id);

  std::optional<int32_t> IdOf(std::string_view token) const;
  // Null if no token has the id.
  const std::string* TokenOf(int64_t id) const;

  // One more than the largest id.
  int64_t size() const { return size_; }

  // The number of ids that have a token.
  int64_t count() const { return std::ssize(tokens_); }

  // Calls `visit(id, length)` for each token that is `prefix` and then that many of the first bytes
  // of `text`, shortest first.
  template <typename Visit>
  void ForStarts(std::string_view prefix, std::string_view text, const Visit& visit) const {
    int32_t node = Follow(kRoot, prefix);
    for (size_t length = 1; node != kNone && length <= text.size(); ++length) {
      node = Follow(node, text.substr(length - 1, 1));
      if (node != kNone && ids_[node] != kNone) visit(ids_[node], length);
    }
  }

 private:
  static constexpr int32_t kRoot = 0, kNone = -1;

  // The tokens form a tree with a byte on each edge.
  static uint64_t Edge(int32_t node, char byte) {
    return static_cast<uint64_t>(node) << 8 | static_cast<unsigned char>(byte);
  }
  int32_t Follow(int32_t node, std::string_view bytes) const;

  std::unordered_map<uint64_t, int32_t> children_;
  std::vector<int32_t> ids_ = {kNone};  // Of the token that ends at each node.
  std::unordered_map<int64_t, std::string> tokens_;
  int64_t size_ = 0;
};

}  // namespace scull::tokenizers
