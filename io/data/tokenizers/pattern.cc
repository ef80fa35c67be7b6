#include "scull/io/data/tokenizers/pattern.h"

namespace scull::tokenizers {
namespace {

Pattern ReadPattern(Settings& settings) {
  if (settings.Has("Regex")) return RegexPattern(settings.Get<std::string>("Regex"));
  const auto sought = settings.Get<std::string>("String");
  if (sought.empty()) Refuse("'String' is empty");
  return [sought](std::string_view text) {
    std::vector<Span> matches;
    for (size_t at = text.find(sought); at != text.npos; at = text.find(sought, at + sought.size()))
      matches.push_back({at, at + sought.size()});
    return matches;
  };
}

}  // namespace

Pattern CharacterPattern(std::function<bool(char32_t)> is_in_class) {
  return [is_in_class = std::move(is_in_class)](std::string_view text) {
    std::vector<Span> matches;
    for (size_t at = 0; at < text.size();) {
      const auto [point, bytes] = FirstCharacter(text.substr(at));
      if (is_in_class(point)) matches.push_back({at, at + bytes});
      at += bytes;
    }
    return matches;
  };
}

Pattern PatternIn(Settings& settings) { return settings.ReadRequired("pattern", ReadPattern); }

void Replace(const Pattern& pattern, std::string_view replacement, AlignedText& text) {
  if (text.empty()) return;
  AlignedText result;
  size_t done = 0;
  for (const Span match : pattern(text.text())) {
    result.Append(text, {done, match.begin});
    // As in the `tokenizers` package, the replacement stands for the match's last character.
    const Span last{match.begin < match.end ? match.end - 1 : match.end, match.end};
    result.Append(replacement, text.OriginOf(last));
    done = match.end;
  }
  result.Append(text, {done, text.size()});
  text = std::move(result);
}

}  // namespace scull::tokenizers
