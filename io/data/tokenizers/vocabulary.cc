#include "scull/io/data/tokenizers/vocabulary.h"

#include "scull/io/data/tokenizers/settings.h"

namespace scull::tokenizers {

Vocabulary Vocabulary::Of(const nlohmann::json& ids) {
  if (!ids.is_object()) Refuse("'vocab' is not an object from tokens to ids");
  Vocabulary vocabulary;
  for (const auto& [token, id] : ids.items()) {
    if (!id.is_number_unsigned()) Refuse("the token '", token, "' has no whole number as its id");
    vocabulary.Add(token, IdIn(id));
  }
  return vocabulary;
}

void Vocabulary::Add(const std::string& token, int32_t id) {
  size_ = std::max(size_, int64_t{id} + 1);
  int32_t node = kRoot;
  for (const char byte : token) {
    const auto [child, is_new] = children_.try_emplace(Edge(node, byte), ids_.size());
    if (is_new) ids_.push_back(kNone);
    node = child->second;
  }
  ids_[node] = id;
  tokens_[id] = token;
}

int32_t Vocabulary::Follow(int32_t node, std::string_view bytes) const {
  for (const char byte : bytes) {
    const auto child = children_.find(Edge(node, byte));
    if (child == children_.end()) return kNone;
    node = child->second;
  }
  return node;
}

std::optional<int32_t> Vocabulary::IdOf(std::string_view token) const {
  const int32_t node = Follow(kRoot, token);
  if (node == kNone || ids_[node] == kNone) return std::nullopt;
  return ids_[node];
}

const std::string* Vocabulary::TokenOf(int64_t id) const {
  const auto found = tokens_.find(id);
  return found == tokens_.end() ? nullptr : &found->second;
}

}  // namespace scull::tokenizers
