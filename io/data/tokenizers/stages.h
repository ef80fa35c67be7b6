// The stages of a tokeniser, and the functions that make each from its object in a tokenizer.json.
// They are listed by source file, and all are thread-safe.
#pragma once

#include <functional>
#include <memory>

#include "scull/io/data/tokenizers/aligned_text.h"
#include "scull/io/data/tokenizers/settings.h"
#include "scull/io/data/tokenizers/vocabulary.h"

namespace scull::tokenizers {

// normalizers.cc.
using Normalizer = std::function<void(AlignedText& text)>;
Normalizer ReadNormalizer(Settings& settings);

// normal_forms.cc. Unicode's forms D, KD, C and KC.
void ToNormalForm(AlignedText& text, bool is_compatible, bool composes);

// character_map.cc. The table of replacements that SentencePiece compiles.
Normalizer ReadCharacterMap(Settings& settings);

// pre_tokenizers.cc. One appends the words of a text, none of which is empty.
using PreTokenizer = std::function<void(const AlignedText& text, std::vector<AlignedText>& words)>;
PreTokenizer ReadPreTokenizer(Settings& settings);

// The settings that the pre-tokeniser and the decoder of the type Metaspace share.
struct Metaspace {
  static Metaspace Read(Settings& settings);

  char32_t replacement;  // Stands for a space.
  std::string scheme;    // Which texts get one in front: "always", "first" or "never".
  bool splits;
};

// The printable character by which a byte-level vocabulary spells the byte.
char32_t CharacterOfByte(unsigned char byte);

// One token of a word.
struct Piece {
  int32_t id;
  Span bytes;
};

class Model {
 public:
  virtual ~Model() = default;

  const Vocabulary& vocabulary() const { return vocabulary_; }
  // Appends the tokens of a word that is not empty.
  virtual void Split(std::string_view word, std::vector<Piece>& pieces) const = 0;

 protected:
  // Appends the tokens <0x00> to <0xFF> that spell `text`, unless one of them is missing.
  bool AppendBytes(std::string_view text, Span bytes, std::vector<Piece>& pieces) const;

  Vocabulary vocabulary_;
};

// models.cc, byte_pairs.cc and unigram.cc.
std::unique_ptr<const Model> ReadModel(Settings& settings);
std::unique_ptr<const Model> ReadBytePairs(Settings& settings);
std::unique_ptr<const Model> ReadUnigram(Settings& settings);

// decoders.cc. One rewrites the tokens' texts, which are then joined with nothing between them.
using Decoder = std::function<void(std::vector<std::string>& tokens)>;
Decoder ReadDecoder(Settings& settings);

}  // namespace scull::tokenizers
