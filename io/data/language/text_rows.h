// A TextRowReader finds what each row of a table holds for a language model: a conversation, a
// prompt with its completion, or plain text. It hides how each format of tables stores a list.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "scull/io/data/chat/conversation.h"
#include "scull/io/data/rows/column_reader.h"

namespace scull {

// It has a conversation; or a text, which may complete a prompt; or, if the row is empty, neither.
struct TextRow {
  std::optional<Conversation> conversation;
  size_t prompt_messages = 0;  // So many of its first messages are not to be trained.
  std::string prompt, text;
  std::string place;
};

// Immutable and thread-safe.
class TextRowReader {
 public:
  // `columns` is as in TokenRowOptions. With `makes_chats`, a prompt and a completion that are
  // strings become a user's message and the assistant's answer.
  static absl::StatusOr<TextRowReader> Of(const RawData& data,
                                          const std::vector<std::string>& columns,
                                          bool makes_chats);

  size_t block_count() const { return reader_.data().row_set().blocks.size(); }
  // Any error, also one of `visit`, gets the row's place in front.
  absl::Status ReadBlock(size_t block,
                         const std::function<absl::Status(const TextRow& row)>& visit) const;

  // One of a file's columns, with its path below the value that it is part of, such as
  // "0.role". The path is empty for the column that has the value's own name.
  struct Piece {
    size_t column = 0;
    std::string path;
  };
  // The columns that hold one value of a row.
  struct Columns {
    std::string name;
    std::vector<Piece> pieces;
  };
  // Files may differ in this, as where one has longer conversations than another.
  struct Layout {
    Columns messages, conversations, prompt, completion, text, system, tools;
    Columns prompt_input;  // Alpaca's "input", which follows its "instruction".
  };

 private:
  TextRowReader(ColumnReader reader, std::vector<Layout> layouts, bool makes_chats)
      : reader_(std::move(reader)), layouts_(std::move(layouts)), makes_chats_(makes_chats) {}

  absl::StatusOr<TextRow> Read(const RowView& row, const Layout& layout) const;

  ColumnReader reader_;
  std::vector<Layout> layouts_;  // One for each file.
  bool makes_chats_;
};

}  // namespace scull
