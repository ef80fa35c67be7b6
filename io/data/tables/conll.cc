// Opens a CoNLL file as a RowSource. Each sentence is a row, and each cell is a JSON list with an
// item for each word. One scan checks the lines and finds the blocks; a block is parsed again
// whenever it is read.
#include "scull/io/bytes/errors.h"
#include "scull/io/data/columns/tag_lists.h"
#include "scull/io/data/tables/blocks.h"
#include "scull/io/data/tables/conll_layout.h"
#include "scull/io/data/tables/table_formats.h"

namespace scull {
namespace {

struct Head {
  std::string text;
  bool is_last = false;
};

absl::StatusOr<Head> HeadOf(const TextFile& file) {
  SCULL_ASSIGN_OR_RETURN(std::string text, file.Read(file.start(), kPieceBytes));
  const bool is_last = file.start() + text.size() == file.size();
  return Head{std::move(text), is_last};
}

struct Sentence {
  TextPlace start;                                // Of its first word.
  std::vector<std::vector<std::string>> columns;  // Empty until it has a word.
};

struct ConllFile {
  using Visitor = std::function<absl::Status(TextPlace start, Cells cells)>;

  // Adds the line's word to the sentence, if it has one.
  absl::Status AddLine(std::string_view line, TextPlace place, Sentence& sentence) const {
    if (layout.IsComment(line, sentence.columns.empty())) return {};
    std::vector<std::string_view> fields = layout.Fields(line);
    if (fields.size() != layout.width) {
      return Damaged(file.name(), ":", place.line, ": the line ", Quoted(line), " has ",
                     fields.size(), fields.size() == 1 ? " field" : " fields",
                     ", but the file's other words have ", layout.width);
    }
    if (layout.is_numbered) {
      if (IsRangeOrEmptyNode(fields[0])) return {};
      if (!IsWordNumber(fields[0])) {
        return Damaged(file.name(), ":", place.line, ": the line starts with ", Quoted(fields[0]),
                       ", but the file's other words start with their number");
      }
      fields.erase(fields.begin());
    }
    if (sentence.columns.empty()) sentence.start = place;
    sentence.columns.resize(fields.size());
    for (size_t i = 0; i < fields.size(); ++i) sentence.columns[i].emplace_back(fields[i]);
    return {};
  }

  // Visits the sentence, if it has a word, and empties it.
  static absl::Status Finish(Sentence& sentence, const Visitor& visit) {
    if (sentence.columns.empty()) return {};
    std::vector<std::string> lists;
    for (const auto& items : sentence.columns) lists.push_back(JoinTags(items, /*separator=*/""));
    sentence.columns.clear();
    return visit(sentence.start, std::vector<std::string_view>(lists.begin(), lists.end()));
  }

  // Visits the sentences in `text`, which starts at `place`, and moves that past the whole ones.
  absl::Status Parse(std::string_view text, bool is_last, TextPlace& place,
                     const Visitor& visit) const {
    const uint64_t end = place.offset + text.size();
    Sentence sentence;
    TextPlace next = place;
    while (const std::optional<std::string_view> line = TakeConllLine(text, is_last)) {
      SCULL_RETURN_IF_ERROR(EndsSentence(*line) ? Finish(sentence, visit)
                                                : AddLine(*line, next, sentence));
      next = {end - text.size(), next.line + 1};
      if (sentence.columns.empty()) place = next;
    }
    if (!is_last) return {};
    place = next;
    return Finish(sentence, visit);
  }

  // Reads the whole file, and divides the sentences into blocks.
  absl::Status Scan() {
    BlockCutter cutter(/*by_pieces=*/false);
    const auto add_row = [&](TextPlace start, Cells cells) {
      uint64_t long_bytes = 0;
      for (const std::string_view cell : cells) long_bytes += LongBytes(cell);
      cutter.AddRow(start, cells.size(), long_bytes);
      return absl::OkStatus();
    };
    SCULL_RETURN_IF_ERROR(
        file.Scan({file.start(), 1}, [&](std::string_view text, bool is_last, TextPlace& place) {
          return Parse(text, is_last, place, add_row);
        }));
    blocks = cutter.Blocks(file.size(), cutter.rows());
    return {};
  }

  absl::Status ReadBlock(size_t block, const RowVisitor& visit) const {
    TextPlace place = blocks[block].start;
    SCULL_ASSIGN_OR_RETURN(const std::string text, file.Read(place.offset, blocks[block].size));
    return Parse(text, /*is_last=*/true, place,
                 [&](TextPlace start, Cells cells) { return visit(start.line, cells); });
  }

  TextFile file;
  ConllLayout layout;
  std::vector<TextBlock> blocks;
};

}  // namespace

absl::StatusOr<bool> HoldsConll(const TextFile& file, const RawDataOptions& options) {
  const CsvOptions& csv = options.csv;
  const bool is_said_to_be_csv = !csv.delimiter.empty() || !csv.header.empty() ||
                                 csv.header_line > 0 || options.continues_old_run ||
                                 (options.trained && !options.trained->header.empty());
  if (is_said_to_be_csv) return false;
  SCULL_ASSIGN_OR_RETURN(const Head head, HeadOf(file));
  return !FirstLineNames(head.text, options.known_column) && StartsAsConll(head.text, head.is_last);
}

absl::StatusOr<RowSource> OpenConll(const TextFile& file, const RawDataOptions& options) {
  SCULL_ASSIGN_OR_RETURN(const Head head, HeadOf(file));
  ConllFile conll{file, ConllLayout::Of(head.text, head.is_last)};
  SCULL_RETURN_IF_ERROR(conll.Scan());
  RowSource source{.kind = RowSource::Kind::kCsv,
                   .path = file.name(),
                   .columns = conll.layout.ColumnNames(),
                   .block_rows = RowCounts(conll.blocks),
                   .notes = file.notes(),
                   .saved_as = options.csv};
  source.saved_as.encoding = file.unmarked_encoding();
  source.read = std::bind_front(&ConllFile::ReadBlock, std::move(conll));
  return source;
}

}  // namespace scull
