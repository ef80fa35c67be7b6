// CoNLL is a family of formats with one word on each line, followed by its annotations, and a blank
// line after each sentence. A file has no header, so its first lines must show how it is laid out.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace scull {

// Takes a line from the start of `text`, and returns it without its ending or spaces before that.
// No value if there is no whole line; unless `is_last`, more text may follow.
std::optional<std::string_view> TakeConllLine(std::string_view& text, bool is_last);

// Whether the line is blank, or is the -DOCSTART- that stands between documents.
bool EndsSentence(std::string_view line);

struct ConllLayout {
  // `head` is the start of a file, and with `is_last` all of it.
  static ConllLayout Of(std::string_view head, bool is_last);

  // One for each field but the number.
  std::vector<std::string> ColumnNames() const;

  // Tabs alone divide the line if that gives `width` fields, so that a word may hold a space.
  // Otherwise any run of spaces and tabs does.
  std::vector<std::string_view> Fields(std::string_view line) const;

  // A word may be # or start with it, so unless words are numbered, a comment must stand before its
  // sentence and must not pass for a word.
  bool IsComment(std::string_view line, bool starts_sentence) const;

  size_t width = 1;          // The fields of a line.
  bool is_numbered = false;  // Whether the first is the word's number, as in CoNLL-U.
};

// Whether a line's first field is a word's number, or else CoNLL-U's 3-4 for a token of several
// words or its 3.1 for an empty node.
bool IsWordNumber(std::string_view field);
bool IsRangeOrEmptyNode(std::string_view field);

// Whether the start of a file is plainly CoNLL, and not a table with a header: it has several
// sentences, and either it is CoNLL-U or its lines end in tags such as O and B-PER.
bool StartsAsConll(std::string_view head, bool is_last);

// Whether the first line, divided at tabs, has this name among its cells. A header such as "# id"
// or "B-cells" can pass for a comment or a tag, but not if it names a column that the user asks
// for.
bool FirstLineNames(std::string_view head, std::string_view column);

}  // namespace scull
