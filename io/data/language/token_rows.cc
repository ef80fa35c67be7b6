#include "scull/io/data/language/token_rows.h"

#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>

#include "scull/framework/tensor.h"
#include "scull/io/data/chat/chat_tokens.h"
#include "scull/io/data/language/text_rows.h"

namespace scull {
namespace {

// Attention costs the square of a row's length. Plain text loses nothing by being divided, so its
// rows can be shorter.
constexpr int64_t kUsualChatTokens = 2048, kUsualTextTokens = 1024;
constexpr size_t kPlacesShown = 5;

TokenRow RowOf(const Ints& ids, std::vector<bool> trained) {
  TokenRow row{.trained = std::move(trained)};
  row.ids.reserve(ids.size());
  for (const int64_t id : ids) row.ids.push_back(static_cast<int32_t>(id));
  if (!row.trained.empty()) row.trained[0] = false;
  return row;
}

// Ends the ids with a stop token, and trains them from `first` on.
absl::StatusOr<TokenRow> TrainedFrom(size_t first, Ints ids, const Language& language) {
  if (language.stop_ids.empty())
    return InvalidArgument("the model has no end token to end a text with");
  if (ids.size() <= first || std::ranges::count(language.stop_ids, ids.back()) == 0)
    ids.push_back(language.stop_ids[0]);
  std::vector<bool> trained(first, false);
  trained.resize(ids.size(), true);
  return RowOf(ids, std::move(trained));
}

// The text as it is encoded in the middle of another. Some tokenisers put a space before a whole
// text, so this one is put after a line break, unless that would join its first token.
absl::StatusOr<Ints> EncodeMiddle(const Tokenizer& tokenizer, const std::string& text) {
  SCULL_ASSIGN_OR_RETURN(std::vector<Token> tokens,
                         tokenizer.Encode("\n" + text, {.special_tokens = false}));
  std::erase_if(tokens, [](const Token& token) { return token.end <= 1; });
  if (tokens.empty() || tokens[0].begin == 0) {
    SCULL_ASSIGN_OR_RETURN(tokens, tokenizer.Encode(text, {.special_tokens = false}));
  }
  return IdsOf(tokens);
}

// For a model that has no chat template.
absl::StatusOr<TokenRow> EncodeContinuation(const TextRow& row, const Language& language) {
  const Tokenizer& tokenizer = language.tokenizer;
  SCULL_ASSIGN_OR_RETURN(const Ints prompt, EncodeStart(tokenizer, row.prompt));
  SCULL_ASSIGN_OR_RETURN(Ints ids, EncodeStart(tokenizer, row.prompt + row.text));
  // One token may span the seam. The model will be given the prompt's own tokens, so those stay.
  if (std::ranges::mismatch(prompt, ids).in1 != prompt.end()) {
    SCULL_ASSIGN_OR_RETURN(ids, EncodeMiddle(tokenizer, row.text));
    ids.insert(ids.begin(), prompt.begin(), prompt.end());
  }
  return TrainedFrom(prompt.size(), std::move(ids), language);
}

absl::StatusOr<TokenRow> Encode(const TextRow& row, const Language& language) {
  if (row.conversation) {
    SCULL_RETURN_IF_ERROR(
        WithContext(language.chat_template.status(), "messages need the model's chat template"));
    SCULL_ASSIGN_OR_RETURN(
        ChatTokens chat, EncodeChat(language.tokenizer, *language.chat_template, language.stop_ids,
                                    *row.conversation, row.prompt_messages));
    return RowOf(chat.ids, std::move(chat.trained));
  }
  if (row.text.empty()) return TokenRow();
  if (!row.prompt.empty()) return EncodeContinuation(row, language);
  SCULL_ASSIGN_OR_RETURN(Ints ids, EncodeStart(language.tokenizer, row.text));
  SCULL_ASSIGN_OR_RETURN(TokenRow plain, TrainedFrom(0, std::move(ids), language));
  plain.is_plain_text = true;
  return plain;
}

TokenRow PartOf(const TokenRow& row, int64_t begin, int64_t end) {
  TokenRow part{{row.ids.begin() + begin, row.ids.begin() + end},
                {row.trained.begin() + begin, row.trained.begin() + end},
                row.is_plain_text,
                row.place};
  part.trained[0] = false;
  return part;
}

bool TrainsAnything(const TokenRow& row) {
  return std::find(row.trained.begin(), row.trained.end(), true) != row.trained.end();
}

// Such as "2 rows (a.jsonl:3 and a.jsonl:9)".
std::string Counted(const std::vector<std::string>& places) {
  return Text(places.size(), places.size() == 1 ? " row (" : " rows (",
              NameList(places, kPlacesShown), ")");
}

}  // namespace

absl::StatusOr<Ints> EncodeStart(const Tokenizer& tokenizer, std::string_view text) {
  SCULL_ASSIGN_OR_RETURN(std::vector<Token> tokens, tokenizer.Encode(text));
  while (!tokens.empty() && tokens.back().text < 0) tokens.pop_back();
  if (tokens.size() > 1 && tokens[0].text < 0 && tokens[0].id == tokens[1].id)
    tokens.erase(tokens.begin());
  return IdsOf(tokens);
}

absl::StatusOr<TokenRows> EncodeTokenRows(const RawData& data, const Language& language,
                                          const TokenRowOptions& options) {
  // A template that cannot be read is an error for a row that would go through it.
  const bool has_template = !absl::IsNotFound(language.chat_template.status());
  SCULL_ASSIGN_OR_RETURN(const TextRowReader reader,
                         TextRowReader::Of(data, options.columns, has_template));
  std::vector<TokenRows> blocks(reader.block_count());
  std::vector<absl::Status> statuses(blocks.size());
  const auto encode_block = [&](size_t block) {
    statuses[block] = reader.ReadBlock(block, [&](const TextRow& row) -> absl::Status {
      SCULL_ASSIGN_OR_RETURN(blocks[block].emplace_back(), Encode(row, language));
      blocks[block].back().place = row.place;
      return {};
    });
  };
  tbb::task_arena(options.threads > 0 ? options.threads : tbb::task_arena::automatic).execute([&] {
    tbb::parallel_for(size_t{0}, blocks.size(), encode_block);
  });
  TokenRows rows;
  for (size_t block = 0; block < blocks.size(); ++block) {
    SCULL_RETURN_IF_ERROR(statuses[block]);
    std::ranges::move(blocks[block], std::back_inserter(rows));
  }
  return rows;
}

int64_t UsualTokenLimit(const TokenRows& rows, const Language& language) {
  const bool is_all_text = std::ranges::all_of(
      rows, [](const TokenRow& row) { return row.is_plain_text || row.ids.empty(); });
  return std::clamp<int64_t>(language.most_tokens, 2,
                             is_all_text ? kUsualTextTokens : kUsualChatTokens);
}

absl::StatusOr<TokenRows> FitTokenRows(TokenRows rows, int64_t most_tokens,
                                       std::vector<std::string>& warnings) {
  if (most_tokens < 2) return InvalidArgument("a row needs 2 tokens or more, not ", most_tokens);
  TokenRows fitted;
  std::vector<std::string> empty, cut, emptied;
  for (TokenRow& row : rows) {
    if (!TrainsAnything(row)) {
      empty.push_back(row.place);
    } else if (row.size() <= most_tokens) {
      fitted.push_back(std::move(row));
    } else if (row.is_plain_text) {
      // Each part starts with the last token of the one before, so every token is predicted once.
      for (int64_t begin = 0; begin + 1 < row.size(); begin += most_tokens - 1)
        fitted.push_back(PartOf(row, begin, std::min(begin + most_tokens, row.size())));
    } else if (TokenRow start = PartOf(row, 0, most_tokens); TrainsAnything(start)) {
      cut.push_back(row.place);
      fitted.push_back(std::move(start));
    } else {
      emptied.push_back(row.place);
    }
  }
  const std::string no_answer = Text("no answer starts within the first ", most_tokens, " tokens");
  if (fitted.empty()) {
    return InvalidArgument(
        "there is nothing to train on: ",
        emptied.empty() ? Text("there is no text or no completion in ") : Text(no_answer, " of "),
        Counted(emptied.empty() ? empty : emptied));
  }
  if (!empty.empty())
    warnings.push_back(Text("left out ", Counted(empty), " with no text or no completion"));
  if (!emptied.empty())
    warnings.push_back(Text("left out ", Counted(emptied), " in which ", no_answer));
  if (!cut.empty()) {
    warnings.push_back(Text("cut ", Counted(cut), " after ", most_tokens,
                            " tokens; an answer that is cut does not teach the model to stop"));
  }
  return fitted;
}

}  // namespace scull
