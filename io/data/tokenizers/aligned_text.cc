#include "scull/io/data/tokenizers/aligned_text.h"

#include <algorithm>
#include <stdexcept>

namespace scull::tokenizers {

AlignedText AlignedText::Of(std::string_view original) {
  AlignedText aligned;
  aligned.origins_.reserve(original.size());
  for (size_t at = 0; at < original.size();) {
    const auto [point, bytes] = FirstCharacter(original.substr(at));
    aligned.Append(point, {at, at + bytes});
    at += bytes;
  }
  return aligned;
}

// Normalising may have put marks in another order, so the last byte need not be from further on.
Span AlignedText::OriginOf(Span bytes) const {
  if (empty()) return {};
  if (bytes.begin < bytes.end) {
    const Origin first = origins_[bytes.begin], last = origins_[bytes.end - 1];
    return {std::min(first.begin, last.begin), std::max(first.end, last.end)};
  }
  const size_t point = bytes.begin < size() ? origins_[bytes.begin].begin : origins_.back().end;
  return {point, point};
}

AlignedText AlignedText::Slice(Span bytes) const {
  AlignedText slice;
  slice.Append(*this, bytes);
  return slice;
}

void AlignedText::Append(char32_t point, Span origin) {
  if (point < 0x80) {
    text_ += static_cast<char>(point);
  } else {
    AppendUtf8(point, text_);
  }
  Align(origin);
}

void AlignedText::Append(std::string_view characters, Span origin) {
  text_ += characters;
  Align(origin);
}

void AlignedText::Append(const AlignedText& other, Span bytes) {
  text_ += other.View(bytes);
  origins_.insert(origins_.end(), other.origins_.data() + bytes.begin,
                  other.origins_.data() + bytes.end);
}

void AlignedText::Prepend(std::string_view characters) {
  if (empty()) return;
  text_.insert(0, characters);
  origins_.insert(origins_.begin(), characters.size(), Origin(origins_[0]));
}

void AlignedText::Align(Span origin) {
  constexpr size_t kMostBytes = 512 << 20;
  if (size() > kMostBytes)
    throw std::length_error("the tokeniser makes more than 512 MiB of the text");
  const Origin stored{static_cast<uint32_t>(origin.begin), static_cast<uint32_t>(origin.end)};
  while (origins_.size() < size()) origins_.push_back(stored);
}

}  // namespace scull::tokenizers
