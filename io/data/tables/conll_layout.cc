#include "scull/io/data/tables/conll_layout.h"

#include <algorithm>
#include <map>

#include "scull/framework/status.h"

namespace scull {
namespace {

using Views = std::vector<std::string_view>;

constexpr std::string_view kSpaces = " \t";
constexpr std::string_view kDigits = "0123456789";
constexpr size_t kConlluWidth = 10;

std::string_view WithoutLastSpaces(std::string_view text) {
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

std::string_view WithoutFirstSpaces(std::string_view text) {
  return text.substr(std::min(text.size(), text.find_first_not_of(kSpaces)));
}

std::string_view FirstField(std::string_view line) {
  line = WithoutFirstSpaces(line);
  return line.substr(0, line.find_first_of(kSpaces));
}

std::string_view LastField(std::string_view line) {
  return line.substr(line.find_last_of(kSpaces) + 1);
}

Views SplitAtBlanks(std::string_view line) {
  Views fields;
  for (line = WithoutFirstSpaces(line); !line.empty(); line = WithoutFirstSpaces(line)) {
    fields.push_back(FirstField(line));
    line.remove_prefix(fields.back().size());
  }
  return fields;
}

Views SplitAtTabs(std::string_view line) {
  Views fields;
  for (size_t start = 0; start <= line.size();) {
    const size_t end = std::min(line.size(), line.find('\t', start));
    fields.push_back(WithoutLastSpaces(WithoutFirstSpaces(line.substr(start, end - start))));
    start = end + 1;
  }
  return fields;
}

bool HasTab(std::string_view line) { return line.find('\t') != std::string_view::npos; }

// The start of a file.
struct ConllSample {
  Views words;  // The lines that are surely words, which those that start with # are not.
  int sentences = 0;
};

ConllSample ConllSampleOf(std::string_view head, bool is_last) {
  ConllSample sample;
  bool is_in_sentence = false;
  while (const std::optional<std::string_view> line = TakeConllLine(head, is_last)) {
    if (EndsSentence(*line)) {
      is_in_sentence = false;
    } else if (!line->starts_with('#')) {
      if (!is_in_sentence) ++sample.sentences;
      is_in_sentence = true;
      sample.words.push_back(*line);
    }
  }
  return sample;
}

// The number of fields that the most lines can be divided into. Taking the first line's would blame
// all others for a fault in it.
size_t CommonestWidth(const Views& lines) {
  if (lines.empty()) return 1;
  std::map<size_t, int> votes;
  for (const std::string_view line : lines) {
    const size_t at_spaces = SplitAtBlanks(line).size(), at_tabs = SplitAtTabs(line).size();
    ++votes[at_spaces];
    if (HasTab(line) && at_tabs != at_spaces) ++votes[at_tabs];
  }
  size_t commonest = SplitAtBlanks(lines[0]).size();
  for (const auto& [width, count] : votes) {
    if (count > votes.at(commonest)) commonest = width;
  }
  return commonest;
}

// A few faulty lines must not change what a file is taken for, so that the error can name them.
bool HoldsForNearlyAll(const Views& lines, bool (*holds)(std::string_view line)) {
  return !lines.empty() && holds(lines[0]) &&
         10 * std::ranges::count_if(lines, holds) >= 9 * std::ssize(lines);
}

bool StartsWithNumber(std::string_view line) {
  return IsWordNumber(FirstField(line)) || IsRangeOrEmptyNode(FirstField(line));
}

// Whether the words are numbered, and are not merely numbers themselves.
bool AreNumbered(const Views& lines, size_t width) {
  if (width < 3 || !HoldsForNearlyAll(lines, StartsWithNumber)) return false;
  const std::string_view first = FirstField(lines[0]);
  const std::string_view start = first.substr(0, first.find_first_not_of(kDigits));
  return (start == "0" || start == "1") && (lines.size() > 1 || width == kConlluWidth);
}

ConllLayout LayoutOfSample(const ConllSample& sample) {
  const size_t width = CommonestWidth(sample.words);
  return {width, AreNumbered(sample.words, width)};
}

bool IsConllu(const ConllLayout& layout) {
  return layout.is_numbered && layout.width == kConlluWidth;
}

bool EndsInsideChunk(std::string_view line) {
  const std::string_view tag = LastField(line);
  if (tag.find_first_of("BIESLUM") != 0) return false;
  return tag.size() == 1 || (tag.size() > 2 && (tag[1] == '-' || tag[1] == '_'));
}

bool EndsInTag(std::string_view line) { return LastField(line) == "O" || EndsInsideChunk(line); }

// Other bare letters could be anything, such as the sizes S, M and L.
bool ShowsChunkScheme(std::string_view line) {
  const std::string_view tag = LastField(line);
  return EndsInsideChunk(line) && (tag.size() > 1 || tag == "B" || tag == "I");
}

// In CoNLL-U the seventh field is the number of the word's head, or _, and the fourth is a part of
// speech. A table of ten measurements has no such pair.
bool HasConlluFields(std::string_view line) {
  const Views fields = SplitAtTabs(line);
  if (fields.size() != kConlluWidth) return false;
  const bool has_head = fields[6] == "_" || IsWordNumber(fields[6]);
  return has_head && fields[3].find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == fields[3].npos;
}

}  // namespace

std::optional<std::string_view> TakeConllLine(std::string_view& text, bool is_last) {
  // A program that writes \r\n to a text file on Windows gets the first of these.
  constexpr std::string_view kEndings[] = {"\r\r\n", "\r\n", "\n", "\r", ""};
  const size_t size =
      std::ranges::find_if(text, [](char c) { return c == '\r' || c == '\n'; }) - text.begin();
  const std::string_view line = text.substr(0, size), rest = text.substr(size);
  const bool may_go_on = rest.empty() || rest == "\r" || rest == "\r\r";
  if (text.empty() || (may_go_on && !is_last)) return std::nullopt;
  const auto* const ending =
      std::ranges::find_if(kEndings, [&](std::string_view end) { return rest.starts_with(end); });
  text = rest.substr(ending->size());
  return WithoutLastSpaces(line);
}

bool EndsSentence(std::string_view line) {
  return line.empty() || FirstField(line) == "-DOCSTART-";
}

ConllLayout ConllLayout::Of(std::string_view head, bool is_last) {
  return LayoutOfSample(ConllSampleOf(head, is_last));
}

std::vector<std::string> ConllLayout::ColumnNames() const {
  if (IsConllu(*this))
    return {"tokens", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"};
  std::vector<std::string> names = {"tokens"};
  for (size_t field = is_numbered ? 3 : 2; field <= width; ++field)
    names.push_back(field == width ? "tags" : Text("column_", field));
  return names;
}

std::vector<std::string_view> ConllLayout::Fields(std::string_view line) const {
  if (!HasTab(line)) return SplitAtBlanks(line);
  Views at_tabs = SplitAtTabs(line);
  if (at_tabs.size() == width) return at_tabs;
  Views at_spaces = SplitAtBlanks(line);
  // If neither fits, the error should count the fields as the file most likely means them.
  if (at_spaces.size() == width) return at_spaces;
  return at_tabs;
}

bool ConllLayout::IsComment(std::string_view line, bool starts_sentence) const {
  if (!line.starts_with('#')) return false;
  if (is_numbered) return true;
  const Views parts = SplitAtBlanks(line);
  if (!starts_sentence || parts[0] != "#") return false;
  if (Fields(line).size() != width) return true;
  // The usual comments, such as "# sent_id = 7" and "# id 7 domain=en", may fit by chance.
  if (parts.size() > 2 && parts[2] == "=") return true;
  return parts.size() > 1 && (parts[1] == "id" || parts[1] == "newdoc" || parts[1] == "newpar");
}

bool IsWordNumber(std::string_view field) {
  return !field.empty() && field.find_first_not_of(kDigits) == std::string_view::npos;
}

bool IsRangeOrEmptyNode(std::string_view field) {
  const size_t mark = field.find_first_of("-.");
  return mark != std::string_view::npos && IsWordNumber(field.substr(0, mark)) &&
         IsWordNumber(field.substr(mark + 1));
}

bool StartsAsConll(std::string_view head, bool is_last) {
  const ConllSample sample = ConllSampleOf(head, is_last);
  if (sample.sentences < 2) return false;
  const ConllLayout layout = LayoutOfSample(sample);
  if (IsConllu(layout)) return HoldsForNearlyAll(sample.words, HasConlluFields);
  return layout.width > 1 && HoldsForNearlyAll(sample.words, EndsInTag) &&
         std::ranges::any_of(sample.words, ShowsChunkScheme);
}

bool FirstLineNames(std::string_view head, std::string_view column) {
  const Views cells = SplitAtTabs(TakeConllLine(head, /*is_last=*/true).value_or(""));
  return !column.empty() && std::ranges::find(cells, column) != cells.end();
}

}  // namespace scull
