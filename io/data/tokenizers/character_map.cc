// The normaliser "Precompiled" is SentencePiece's table of replacements, in base64. It holds the
// size in bytes of a tree of the texts to replace, then that tree, and then the replacements, each
// ended by a zero byte.
//
// The tree is a double array, as the library Darts-clone writes it. A node's child for a byte lies
// at the node's base XOR that byte, and shows that it is that child by holding the byte as its
// label.
#include <utf8proc.h>

#include <cstring>

#include "absl/strings/escaping.h"
#include "scull/io/data/tokenizers/stages.h"

namespace scull::tokenizers {
namespace {

struct Node {
  uint32_t label() const { return bits & 0x800000FF; }
  // The child for the byte 0 then holds a value.
  bool ends_a_key() const { return (bits & 0x100) != 0; }
  // Its base is its own position XOR this.
  uint32_t offset() const { return bits >> 10 << ((bits & 0x200) != 0 ? 8 : 0); }
  uint32_t value() const { return bits & 0x7FFFFFFF; }

  uint32_t bits;
};

class CharacterMap {
 public:
  explicit CharacterMap(const std::string& table) {
    uint32_t tree_bytes = 0;
    if (table.size() >= sizeof(tree_bytes))
      std::memcpy(&tree_bytes, table.data(), sizeof(tree_bytes));
    if (tree_bytes < sizeof(Node) || tree_bytes > table.size() - sizeof(tree_bytes))
      Refuse("'precompiled_charsmap' is cut short");
    nodes_.resize(tree_bytes / sizeof(Node));
    std::memcpy(nodes_.data(), table.data() + sizeof(tree_bytes), nodes_.size() * sizeof(Node));
    replacements_ = table.substr(sizeof(tree_bytes) + tree_bytes);
  }

  // A short cluster, which is what a reader sees as one character, is looked up whole. Otherwise
  // each of its characters is.
  void Apply(AlignedText& text) const {
    constexpr size_t kLongestWholeCluster = 5;
    AlignedText result;
    for (const Span cluster : ClustersOf(text)) {
      const bool is_short = cluster.end - cluster.begin <= kLongestWholeCluster;
      if (is_short && AppendReplacement(text, cluster, result)) continue;
      for (Span one{cluster.begin, cluster.begin}; one.end < cluster.end; one.begin = one.end) {
        one.end += FirstCharacter(text.View({one.begin, cluster.end})).bytes;
        if (!AppendReplacement(text, one, result)) result.Append(text, one);
      }
    }
    text = std::move(result);
  }

 private:
  static std::vector<Span> ClustersOf(const AlignedText& text) {
    std::vector<Span> clusters;
    utf8proc_int32_t previous = 0, state = 0;
    text.ForCharacters([&](char32_t point, Span bytes) {
      const auto code = static_cast<utf8proc_int32_t>(point);
      if (clusters.empty() || utf8proc_grapheme_break_stateful(previous, code, &state))
        clusters.push_back(bytes);
      clusters.back().end = bytes.end;
      previous = code;
    });
    return clusters;
  }

  // The shortest key that starts those bytes stands for them all, as in the `tokenizers` package.
  bool AppendReplacement(const AlignedText& text, Span bytes, AlignedText& result) const {
    uint32_t base = nodes_[0].offset();
    for (const unsigned char byte : text.View(bytes)) {
      const uint32_t child = base ^ byte;
      if (byte == 0 || child >= nodes_.size() || nodes_[child].label() != byte) return false;
      base = child ^ nodes_[child].offset();
      if (!nodes_[child].ends_a_key()) continue;
      if (base >= nodes_.size() || nodes_[base].value() >= replacements_.size())
        Refuse("'precompiled_charsmap' is damaged");
      const std::string_view replacement = replacements_.c_str() + nodes_[base].value();
      if (ValidUtf8Length(replacement) < replacement.size())
        Refuse("'precompiled_charsmap' is damaged");
      result.Append(replacement, text.OriginOf(bytes));
      return true;
    }
    return false;
  }

  std::vector<Node> nodes_;
  std::string replacements_;
};

}  // namespace

Normalizer ReadCharacterMap(Settings& settings) {
  std::string table;
  if (!absl::Base64Unescape(settings.Get<std::string>("precompiled_charsmap"), &table))
    Refuse("'precompiled_charsmap' is not base64");
  return
      [map = std::make_shared<const CharacterMap>(table)](AlignedText& text) { map->Apply(text); };
}

}  // namespace scull::tokenizers
