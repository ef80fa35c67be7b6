// The normalisers, which rewrite a text before it is split.
#include <utf8proc.h>

#include "scull/io/data/text/characters.h"
#include "scull/io/data/tokenizers/pattern.h"
#include "scull/io/data/tokenizers/stages.h"

namespace scull::tokenizers {
namespace {

void Remove(AlignedText& text, bool (*is_removed)(char32_t)) {
  text.Rewrite([&](char32_t point, Span origin, AlignedText& result) {
    if (!is_removed(point)) result.Append(point, origin);
  });
}

void ToLowercase(AlignedText& text) {
  text.Rewrite([](char32_t point, Span origin, AlignedText& result) {
    // This is the one letter whose small form has two characters.
    constexpr char32_t kCapitalIWithDot = 0x130;
    if (point == kCapitalIWithDot) return result.Append("i\u0307", origin);
    result.Append(utf8proc_tolower(static_cast<utf8proc_int32_t>(point)), origin);
  });
}

Normalizer ReadBert(Settings& settings) {
  const bool cleans = settings.Get("clean_text", true), lowers = settings.Get("lowercase", true);
  const bool spaces_chinese = settings.Get("handle_chinese_chars", true);
  const bool strips_accents = settings.Get("strip_accents", lowers);
  return [=](AlignedText& text) {
    text.Rewrite([&](char32_t point, Span origin, AlignedText& result) {
      if (cleans && IsInvisible(point)) return;
      const bool stands_alone = spaces_chinese && IsChinese(point);
      if (stands_alone) result.Append(' ', origin);
      result.Append(cleans && IsWhiteSpace(point) ? ' ' : point, origin);
      if (stands_alone) result.Append(' ', origin);
    });
    if (strips_accents && !IsAscii(text.text())) {
      ToNormalForm(text, /*is_compatible=*/false, /*composes=*/false);
      Remove(text, IsNonspacingMark);
    }
    if (lowers) ToLowercase(text);
  };
}

Normalizer ReadStrip(Settings& settings) {
  const bool left = settings.Get<bool>("strip_left"), right = settings.Get<bool>("strip_right");
  return [=](AlignedText& text) {
    Span visible{text.size(), 0};
    text.ForCharacters([&](char32_t point, Span bytes) {
      if (!IsWhiteSpace(point)) visible = {std::min(visible.begin, bytes.begin), bytes.end};
    });
    const size_t begin = left ? visible.begin : 0, end = right ? visible.end : text.size();
    text = text.Slice({begin, std::max(begin, end)});
  };
}

}  // namespace

Normalizer ReadNormalizer(Settings& settings) {
  const auto type = settings.Get<std::string>("type");
  if (type == "BertNormalizer") return ReadBert(settings);
  if (type == "Precompiled") return ReadCharacterMap(settings);
  if (type == "Strip") return ReadStrip(settings);
  if (type == "Lowercase") return ToLowercase;
  if (type == "StripAccents") return [](AlignedText& text) { Remove(text, IsMark); };
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    return [type](AlignedText& text) {
      ToNormalForm(text, type.starts_with("NFK"), type.ends_with('C'));
    };
  }
  if (type == "Prepend") {
    return
        [start = settings.Get<std::string>("prepend")](AlignedText& text) { text.Prepend(start); };
  }
  if (type == "Replace") {
    return [pattern = PatternIn(settings), content = settings.Get<std::string>("content")](
               AlignedText& text) { Replace(pattern, content, text); };
  }
  if (type != "Sequence") settings.RefuseType();
  return [steps = settings.ReadEach("normalizers", ReadNormalizer)](AlignedText& text) {
    for (const Normalizer& step : steps) step(text);
  };
}

}  // namespace scull::tokenizers
