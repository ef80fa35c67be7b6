#include "scull/io/data/text/word_lists.h"

#include <algorithm>

#include "scull/io/data/columns/cells.h"
#include "scull/io/data/columns/tag_lists.h"
#include "scull/io/data/text/characters.h"
#include "scull/io/data/text/unicode.h"

namespace scull {
namespace {

using Words = std::vector<std::string>;

// Plain text may be in brackets too, as "[laughs]" is, so only quoted items make a list.
std::optional<Words> ListedWords(std::string_view cell) {
  cell = Trimmed(cell);
  const std::string_view items = cell.starts_with('[') ? Trimmed(cell.substr(1)) : "";
  if (!items.starts_with('"') && !items.starts_with('\'') && items != "]") return std::nullopt;
  return ParseList(cell);
}

// Cuts the text at spaces, and around each character that `stands_alone`.
Words Split(std::string_view text, bool (*stands_alone)(char32_t)) {
  Words words;
  bool is_in_word = false;
  while (!text.empty()) {
    const auto [point, bytes] = FirstCharacter(text);
    if (!IsWhiteSpace(point)) {
      if (!is_in_word || stands_alone(point)) words.emplace_back();
      words.back() += text.substr(0, bytes);
    }
    is_in_word = !IsWhiteSpace(point) && !stands_alone(point);
    text.remove_prefix(bytes);
  }
  return words;
}

Words SplitAtSpaces(std::string_view text) {
  return Split(text, [](char32_t) { return false; });
}

void AddWithMarksApart(std::string_view word, Words& words) {
  while (!word.empty() && IsPunctuation(FirstCharacter(word).point)) {
    const size_t bytes = FirstCharacter(word).bytes;
    words.emplace_back(word.substr(0, bytes));
    word.remove_prefix(bytes);
  }
  Words last_marks;
  while (!word.empty() && IsPunctuation(LastCharacter(word).point)) {
    const size_t bytes = LastCharacter(word).bytes;
    last_marks.emplace_back(word.substr(word.size() - bytes));
    word.remove_suffix(bytes);
  }
  if (!word.empty()) words.emplace_back(word);
  words.insert(words.end(), last_marks.rbegin(), last_marks.rend());
}

}  // namespace

Words LabelledWords(std::string_view cell) {
  std::optional<Words> listed = ListedWords(cell);
  return listed ? *std::move(listed) : SplitAtSpaces(cell);
}

Words WordsToLabel(std::string_view cell) {
  if (std::optional<Words> listed = ListedWords(cell)) return *std::move(listed);
  Words words;
  for (const std::string& word : Split(cell, IsChinese)) AddWithMarksApart(word, words);
  return words;
}

Words LabelsOfWords(std::string_view cell) {
  const std::optional<Words> listed = ParseList(cell);
  // NumPy writes a list of numbers with no commas.
  Words labels =
      listed && listed->size() != 1 ? *listed : SplitAtSpaces(listed ? (*listed)[0] : cell);
  std::ranges::transform(labels, labels.begin(), CategoryOf);
  return labels;
}

}  // namespace scull
