// The pre-tokenisers, which split a text into the words that no token may cross.
#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "scull/io/data/text/characters.h"
#include "scull/io/data/tokenizers/pattern.h"
#include "scull/io/data/tokenizers/stages.h"

namespace scull::tokenizers {
namespace {

// What becomes of the matches at which a text is split.
enum class Behavior : uint8_t {
  kRemoved,
  kIsolated,
  kMergedWithPrevious,
  kMergedWithNext,
  kContiguous
};

Behavior BehaviorIn(Settings& settings) {
  static const std::map<std::string, Behavior> kNames = {
      {"Removed", Behavior::kRemoved},
      {"Isolated", Behavior::kIsolated},
      {"MergedWithPrevious", Behavior::kMergedWithPrevious},
      {"MergedWithNext", Behavior::kMergedWithNext},
      {"Contiguous", Behavior::kContiguous}};
  const auto name = settings.Get<std::string>("behavior", "Isolated");
  if (!kNames.contains(name)) Refuse("Scull does not know the behavior '", name, "'");
  return kNames.at(name);
}

// Whether a stretch is one word with the stretch before it.
bool Joins(Behavior behavior, bool follows_match, bool is_match) {
  if (behavior == Behavior::kMergedWithPrevious) return is_match && !follows_match;
  if (behavior == Behavior::kMergedWithNext) return follows_match && !is_match;
  return behavior == Behavior::kContiguous && follows_match == is_match;
}

// If it `inverts`, what lies between the pattern's matches counts as the matches.
PreTokenizer Splitter(Pattern pattern, Behavior behavior, bool inverts = false) {
  return
      [=, pattern = std::move(pattern)](const AlignedText& text, std::vector<AlignedText>& words) {
        std::vector<Span> kept;
        bool follows_match = false;
        const auto take = [&](Span stretch, bool is_match) {
          if (!kept.empty() && Joins(behavior, follows_match, is_match)) {
            kept.back().end = stretch.end;
          } else if (!is_match || behavior != Behavior::kRemoved) {
            kept.push_back(stretch);
          }
          follows_match = is_match;
        };
        size_t done = 0;
        for (const Span match : pattern(text.text())) {
          if (done < match.begin) take({done, match.begin}, inverts);
          take(match, !inverts);
          done = match.end;
        }
        if (done < text.size()) take({done, text.size()}, inverts);
        for (const Span word : kept) {
          if (word.begin < word.end) words.push_back(text.Slice(word));
        }
      };
}

PreTokenizer InSequence(std::vector<PreTokenizer> steps) {
  return [steps = std::move(steps)](const AlignedText& text, std::vector<AlignedText>& words) {
    std::vector<AlignedText> current = {text};
    for (const PreTokenizer& step : steps) {
      for (const AlignedText& word : std::exchange(current, {})) step(word, current);
    }
    std::ranges::move(current, std::back_inserter(words));
  };
}

PreTokenizer AtWhiteSpace() { return Splitter(CharacterPattern(IsWhiteSpace), Behavior::kRemoved); }

PreTokenizer Whole() { return InSequence({}); }

// GPT-2's way: each byte becomes one printable character, so that any text can be spelled.
PreTokenizer ReadByteLevel(Settings& settings) {
  constexpr const char* kWords =
      R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
  settings.Ignore({"trim_offsets"});  // Only the post-processor's setting counts.
  const bool adds_space = settings.Get("add_prefix_space", true);
  const PreTokenizer split = settings.Get("use_regex", true)
                                 ? Splitter(RegexPattern(kWords), Behavior::kIsolated)
                                 : Whole();
  return [=](AlignedText text, std::vector<AlignedText>& words) {
    if (adds_space && !text.text().starts_with(' ')) text.Prepend(" ");
    const size_t first = words.size();
    split(text, words);
    for (AlignedText& word : std::span(words).subspan(first)) {
      AlignedText spelled;
      for (size_t at = 0; at < word.size(); ++at)
        spelled.Append(CharacterOfByte(word.text()[at]), word.OriginOf({at, at + 1}));
      word = std::move(spelled);
    }
  };
}

// SentencePiece's way: a space becomes a visible character, which starts the next word.
PreTokenizer ReadMetaspace(Settings& settings) {
  const Metaspace meta = Metaspace::Read(settings);
  std::string marker;
  AppendUtf8(meta.replacement, marker);
  const Pattern markers =
      CharacterPattern([meta](char32_t point) { return point == meta.replacement; });
  const PreTokenizer split = meta.splits ? Splitter(markers, Behavior::kMergedWithNext) : Whole();
  return [=](AlignedText text, std::vector<AlignedText>& words) {
    text.Rewrite([&](char32_t point, Span origin, AlignedText& result) {
      result.Append(point == ' ' ? meta.replacement : point, origin);
    });
    const bool is_first = text.OriginOf({0, 0}).begin == 0;
    const bool needs_marker = meta.scheme == "always" || (meta.scheme == "first" && is_first);
    if (needs_marker && !text.text().starts_with(marker)) text.Prepend(marker);
    split(text, words);
  };
}

}  // namespace

Metaspace Metaspace::Read(Settings& settings) {
  settings.Ignore({"str_rep"});  // Older files repeat the replacement there.
  const bool adds_space = settings.Get("add_prefix_space", true);
  const auto scheme = settings.Get<std::string>("prepend_scheme", adds_space ? "always" : "never");
  if (scheme != "always" && scheme != "first" && scheme != "never")
    Refuse("Scull does not know the prepend_scheme '", scheme, "'");
  return {settings.Character("replacement"), scheme, settings.Get("split", true)};
}

// A byte that is printable in Latin-1 stands for itself, and the others take the next characters.
char32_t CharacterOfByte(unsigned char byte) {
  static constexpr auto kCharacters = [] {
    std::array<char32_t, 256> characters{};
    char32_t spare = 256;
    for (char32_t i = 0; i < characters.size(); ++i) {
      const bool is_printable = (i > 0x20 && i < 0x7F) || (i > 0xA0 && i != 0xAD);
      characters[i] = is_printable ? i : spare++;
    }
    return characters;
  }();
  return kCharacters[byte];
}

PreTokenizer ReadPreTokenizer(Settings& settings) {
  const auto type = settings.Get<std::string>("type");
  if (type == "ByteLevel") return ReadByteLevel(settings);
  if (type == "Metaspace") return ReadMetaspace(settings);
  if (type == "WhitespaceSplit") return AtWhiteSpace();
  if (type == "Punctuation") return Splitter(CharacterPattern(IsPunctuation), BehaviorIn(settings));
  if (type == "Split" && !settings.Has("behavior")) Refuse("'behavior' is missing");
  if (type == "Split")
    return Splitter(PatternIn(settings), BehaviorIn(settings), settings.Get("invert", false));
  if (type == "BertPreTokenizer")
    return InSequence(
        {AtWhiteSpace(), Splitter(CharacterPattern(IsPunctuation), Behavior::kIsolated)});
  if (type == "Whitespace")
    return InSequence(
        {AtWhiteSpace(), Splitter(CharacterPattern(IsWordCharacter), Behavior::kContiguous)});
  if (type == "Digits") {
    const bool stand_alone = settings.Get("individual_digits", false);
    return Splitter(CharacterPattern(IsNumeral),
                    stand_alone ? Behavior::kIsolated : Behavior::kContiguous);
  }
  if (type != "Sequence") settings.RefuseType();
  return InSequence(settings.ReadEach("pretokenizers", ReadPreTokenizer));
}

}  // namespace scull::tokenizers
