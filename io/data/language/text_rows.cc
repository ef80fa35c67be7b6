#include "scull/io/data/language/text_rows.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace scull {
namespace {

using OrderedJson = nlohmann::ordered_json;
using Columns = TextRowReader::Columns;
using Layout = TextRowReader::Layout;

// Limits on the lists that are put together from columns.
constexpr size_t kMostItems = 10'000, kMostLevels = 32;

// A row's value, which is a string or a list.
struct JoinedValue {
  bool is_empty() const { return text.empty(); }

  std::string text;  // JSON, for a list.
  bool is_list = false;
};

std::string AsJson(const OrderedJson& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/false, OrderedJson::error_handler_t::replace);
}

Columns FindColumns(const RowSource& file, const std::string& name) {
  Columns found{name};
  const std::string folded = FoldedName(name);
  for (size_t i = 0; i < file.columns.size(); ++i) {
    const std::string& column = file.columns[i];
    const size_t end =
        column == name ? column.size()
                       : std::min({column.size(), column.find('.'), column.find(kNestedSuffix)});
    if (FoldedName(column.substr(0, end)) == folded)
      found.pieces.push_back({i, column.substr(end + (column[end] == '.' ? 1 : 0))});
  }
  return found;
}

// `names` are the user's columns, if any.
absl::StatusOr<Layout> LayoutOf(const RowSource& file, const std::vector<std::string>& names) {
  const auto find = [&](const std::string& name) { return FindColumns(file, name); };
  if (file.columns.empty()) return Layout();
  for (const std::string& name : names) {
    if (find(name).pieces.empty()) return NoColumn(file, file.columns, name);
  }
  Layout layout{.system = find("system"), .tools = find("tools")};
  if (names.size() == 1) layout.text = find(names[0]);
  if (names.size() == 2) {
    layout.prompt = find(names[0]);
    layout.completion = find(names[1]);
    if (FoldedName(names[0]) == "instruction" && FoldedName(names[1]) != "input")
      layout.prompt_input = find("input");
  }
  if (!names.empty()) return layout;
  layout.messages = find("messages");
  layout.conversations = find("conversations");
  layout.prompt = find("prompt");
  layout.completion = find("completion");
  layout.text = find("text");
  // Alpaca's files often also have a text, which spells out the other three.
  if (layout.completion.pieces.empty() && !find("instruction").pieces.empty() &&
      !find("output").pieces.empty()) {
    layout.prompt = find("instruction");
    layout.prompt_input = find("input");
    layout.completion = find("output");
  }
  for (const Columns* form :
       {&layout.messages, &layout.conversations, &layout.completion, &layout.text}) {
    if (!form->pieces.empty()) return layout;
  }
  return InvalidArgument(
      "a language model needs rows with 'messages', or 'prompt' and 'completion', or 'text', but ",
      file.path, " has ", NameList(file.columns),
      ". data.text.column can name another column of text, or another prompt and completion. "
      R"(Plain text needs JSON Lines too, with each text as {"text": "..."})");
}

// Whether a string of a format that has no lists is meant as a list of messages.
bool SpellsMessages(std::string_view cell) {
  if (!Trimmed(cell).starts_with('[')) return false;
  const OrderedJson list = OrderedJson::parse(cell, nullptr, /*allow_exceptions=*/false);
  return list.is_array() && !list.empty() && std::ranges::all_of(list, [](const OrderedJson& item) {
           return (item.contains("role") && item.contains("content")) ||
                  (item.contains("from") && item.contains("value"));
         });
}

// Puts a cell at a path such as "0.content". False if the path does not suit what is there.
bool Place(std::string_view cell, const std::string& path, OrderedJson& root) {
  const std::vector<std::string> keys = absl::StrSplit(path, '.');
  if (keys.size() > kMostLevels) return false;
  OrderedJson* at = &root;
  for (const std::string& key : keys) {
    size_t index = 0;
    const bool is_index = absl::SimpleAtoi(key, &index);
    if (index >= kMostItems || !(at->is_null() || (is_index ? at->is_array() : at->is_object())))
      return false;
    at = is_index ? &(*at)[index] : &(*at)[key];
  }
  *at = std::string(cell);
  return true;
}

// JSON Lines gives a list whole, Parquet spreads it over columns, and other formats hold its text.
absl::StatusOr<JoinedValue> JoinedValueOf(const Columns& source, const RowView& row) {
  OrderedJson spread;
  for (const auto& [column, path] : source.pieces) {
    std::string_view cell = row.cells[column];
    if (row.source->is_spaced && column > 0 && cell.starts_with(' ')) cell.remove_prefix(1);
    if (cell.empty()) continue;
    if (path == kNestedSuffix) return JoinedValue{std::string(cell), true};
    if (path.empty()) {
      const bool has_lists = row.source->kind == RowSource::Kind::kJsonLines;
      return JoinedValue{std::string(cell), !has_lists && SpellsMessages(cell)};
    }
    // A cell does not show whether it was a number or a string, which a tool's JSON must keep.
    const bool has_types = source.name == "tools" || path.find(".arguments.") != std::string::npos;
    if (has_types || !Place(cell, path, spread)) {
      return InvalidArgument("the column ", Quoted(Text(source.name, ".", path)),
                             " cannot be read back as JSON; save the rows as JSON Lines");
    }
  }
  if (!spread.is_array())
    return spread.is_null() ? JoinedValue() : JoinedValue{AsJson(spread), true};
  for (OrderedJson& message : spread) {  // An empty string looks like a missing value.
    if (message.contains("role") && !message.contains("tool_calls")) message.emplace("content", "");
  }
  return JoinedValue{AsJson(spread), true};
}

// The messages of a value, as JSON with no brackets around them. A string is one of that role.
absl::StatusOr<std::string> ItemsOf(const JoinedValue& value, const std::string& name,
                                    const char* role) {
  if (!value.is_list) return AsJson({{"role", role}, {"content", value.text}});
  const std::string_view list = Trimmed(value.text);
  if (!list.starts_with('[') || !OrderedJson::accept(list)) {
    return InvalidArgument(Quoted(name), " is ", Quoted(list),
                           R"(, expected a JSON list such as [{"role": "user", "content": "Hi"}])");
  }
  const std::string_view items = Trimmed(list.substr(1, list.size() - 2));
  if (items.empty()) return InvalidArgument(Quoted(name), " has no messages");
  return std::string(items);
}

absl::StatusOr<Conversation> ConversationOf(const std::string& items, const JoinedValue& system,
                                            const JoinedValue& tools) {
  const std::string first = system.is_list ? system.text : AsJson(system.text);
  return Conversation::FromJson(Text(R"({"system": )", first, R"(, "messages": [)", items, "]}"),
                                tools.text);
}

}  // namespace

absl::StatusOr<TextRowReader> TextRowReader::Of(const RawData& data,
                                                const std::vector<std::string>& columns,
                                                bool makes_chats) {
  if (columns.size() > 2) {
    return InvalidArgument("a language model reads one column, or a prompt and a completion, not ",
                           columns.size(), " columns");
  }
  std::vector<Layout> layouts;
  for (const auto& file : data.row_set().sources) {
    SCULL_ASSIGN_OR_RETURN(layouts.emplace_back(), LayoutOf(*file, columns));
  }
  return TextRowReader(ColumnReader::OfWholeRows(data), std::move(layouts), makes_chats);
}

absl::StatusOr<TextRow> TextRowReader::Read(const RowView& row, const Layout& layout) const {
  SCULL_ASSIGN_OR_RETURN(const JoinedValue system, JoinedValueOf(layout.system, row));
  SCULL_ASSIGN_OR_RETURN(const JoinedValue tools, JoinedValueOf(layout.tools, row));
  SCULL_ASSIGN_OR_RETURN(const JoinedValue completion, JoinedValueOf(layout.completion, row));
  TextRow result;
  for (const Columns* source : {&layout.messages, &layout.conversations, &layout.text}) {
    SCULL_ASSIGN_OR_RETURN(JoinedValue value, JoinedValueOf(*source, row));
    const bool is_text = source == &layout.text;
    if (value.is_empty() || (is_text && !completion.is_empty())) continue;
    if (is_text && !value.is_list) {
      SCULL_ASSIGN_OR_RETURN(const JoinedValue prompt, JoinedValueOf(layout.prompt, row));
      if (prompt.is_empty()) return TextRow{.text = std::move(value.text)};
      return InvalidArgument("the row has ", Quoted(layout.prompt.name),
                             " and 'text', but no completion; set data.text.column to 'text' to "
                             "train on that alone, or to both names if the text is the answer");
    }
    SCULL_ASSIGN_OR_RETURN(const std::string items, ItemsOf({value.text, true}, source->name, ""));
    SCULL_ASSIGN_OR_RETURN(result.conversation, ConversationOf(items, system, tools));
    return result;
  }
  if (completion.is_empty()) return result;

  SCULL_ASSIGN_OR_RETURN(JoinedValue prompt, JoinedValueOf(layout.prompt, row));
  SCULL_ASSIGN_OR_RETURN(const JoinedValue input, JoinedValueOf(layout.prompt_input, row));
  if (!input.is_empty()) prompt = {Text(prompt.text, prompt.is_empty() ? "" : "\n\n", input.text)};
  if (prompt.is_empty()) return InvalidArgument("the row has a completion, but no prompt");
  const bool is_chat = makes_chats_ || prompt.is_list || completion.is_list || !system.is_empty();
  if (!is_chat) return TextRow{.prompt = prompt.text, .text = completion.text};
  SCULL_ASSIGN_OR_RETURN(const std::string asked, ItemsOf(prompt, layout.prompt.name, "user"));
  SCULL_ASSIGN_OR_RETURN(const std::string answered,
                         ItemsOf(completion, layout.completion.name, "assistant"));
  SCULL_ASSIGN_OR_RETURN(const Conversation start, ConversationOf(asked, system, tools));
  result.prompt_messages = start.size();
  SCULL_ASSIGN_OR_RETURN(result.conversation,
                         ConversationOf(Text(asked, ", ", answered), system, tools));
  return result;
}

absl::Status TextRowReader::ReadBlock(
    size_t block, const std::function<absl::Status(const TextRow& row)>& visit) const {
  const Layout& layout = layouts_[reader_.data().row_set().blocks[block].source];
  return reader_.ReadBlock(block, [&](const RowView& view) {
    absl::StatusOr<TextRow> row = Read(view, layout);
    if (row.ok()) row->place = view.Where();
    return WithContext(row.ok() ? visit(*row) : row.status(), view.Where());
  });
}

}  // namespace scull
