#include "scull/io/data/chat/turns.h"

#include <algorithm>
#include <map>
#include <optional>

#include "scull/io/data/chat/jinja/strings.h"
#include "scull/io/data/chat/messages.h"

namespace scull::chat {
namespace {

using Place = std::optional<size_t>;

constexpr size_t kNowhere = std::string::npos;

// A mark that `text` does not hold, since in practice no text holds its own hash. It is made of
// digits, which pass through trimming, changes of case and JSON unchanged.
std::string MarkFor(std::string_view text) {
  return Text("8407316259", std::hash<std::string_view>()(text));
}

// The length of `header` that `text` starts with. A generation prompt may go on to open the model's
// reasoning, which a finished turn need not have, so it is enough to match up to there.
Place LengthOfHeader(std::string_view text, std::string_view header) {
  if (text.starts_with(header)) return header.size();
  const size_t reasoning = header.rfind("<think>");
  if (reasoning != kNowhere && text.starts_with(header.substr(0, reasoning))) return reasoning;
  return std::nullopt;
}

class TurnFinder {
 public:
  TurnFinder(const ChatTemplate& chat_template, const Conversation& conversation,
             std::string_view text)
      : template_(chat_template), conversation_(conversation), text_(text), mark_(MarkFor(text)) {}

  absl::StatusOr<Turn> Find(size_t message) {
    Turn turn = {message};
    SCULL_ASSIGN_OR_RETURN(turn.begin, message == 0 ? BeginOfOpeningTurn() : Begin(message));

    SCULL_ASSIGN_OR_RETURN(const Place own_end, TextEnd(message));
    if (!own_end && !CallsTools(conversation_.messages().list[message]))
      return InvalidArgument("the chat template does not print its content");
    turn.text_end = own_end.value_or(turn.begin);
    if (turn.text_end < turn.begin)
      return InvalidArgument("the chat template prints its text before its header");

    SCULL_ASSIGN_OR_RETURN(turn.limit, Limit(turn));
    return turn;
  }

 private:
  // Where the text of the next message that is printed after `turn` starts.
  absl::StatusOr<size_t> Limit(const Turn& turn) {
    for (size_t later = turn.message + 1; later < conversation_.size(); ++later) {
      // The caller ends the turn before the next of the assistant's.
      if (conversation_.role(later) == "assistant") break;
      SCULL_ASSIGN_OR_RETURN(const size_t later_begin, FirstByteThatDependsOn(later));
      if (later_begin >= turn.text_end && later_begin < text_.size()) return later_begin;
      // The message is left out, is moved to the top, or changes how earlier ones are printed.
      SCULL_ASSIGN_OR_RETURN(const Place later_end, TextEnd(later));
      if (!later_end || *later_end < turn.begin) continue;
      if (*later_end < turn.text_end)
        return InvalidArgument("the chat template prints message ", later + 1, " inside it");
      return *later_end;
    }
    return text_.size();
  }

  // Where the text first differs once `message` has other content.
  absl::StatusOr<size_t> FirstByteThatDependsOn(size_t message) const {
    Messages messages = conversation_.messages();
    messages.list[message] = WithContent(messages.list[message], mark_);
    SCULL_ASSIGN_OR_RETURN(const std::string changed,
                           template_.Render(Conversation(std::move(messages))));
    return std::ranges::mismatch(text_, changed).in1 - text_.begin();
  }

  // Where the text of `message` ends in `rendered`, which is what `conversation` and `options`
  // give. There is no such place if the message has no text, or the template prints none of it.
  absl::StatusOr<Place> TextEndIn(std::string_view rendered, const Conversation& conversation,
                                  const ChatRenderOptions& options, size_t message) const {
    Messages messages = conversation.messages();
    messages.list[message] = WithTextsMarked(messages.list[message], mark_);
    SCULL_ASSIGN_OR_RETURN(const std::string marked,
                           template_.Render(Conversation(std::move(messages)), options));
    const size_t at = marked.rfind(mark_);
    if (at == kNowhere) return Place();
    const std::string_view rest = std::string_view(marked).substr(at + mark_.size());
    if (!rendered.ends_with(rest)) {
      return InvalidArgument("what the chat template prints after message ", message + 1,
                             " depends on that message's text");
    }
    return Place(rendered.size() - rest.size());
  }

  // The same for the whole text.
  absl::StatusOr<Place> TextEnd(size_t message) {
    if (!text_ends_.contains(message)) {
      SCULL_ASSIGN_OR_RETURN(text_ends_[message], TextEndIn(text_, conversation_, {}, message));
    }
    return text_ends_[message];
  }

  absl::StatusOr<size_t> Begin(size_t message) {
    constexpr ChatRenderOptions kAsPrompt = {.add_generation_prompt = true};
    SCULL_ASSIGN_OR_RETURN(const Conversation earlier, conversation_.First(message));
    SCULL_ASSIGN_OR_RETURN(const std::string prompt, template_.Render(earlier, kAsPrompt));
    // The nearest earlier message whose text is printed anchors the prompt in the whole text.
    size_t in_text = 0, in_prompt = 0;
    for (size_t anchor = message; anchor-- > 0;) {
      SCULL_ASSIGN_OR_RETURN(const Place text_end, TextEnd(anchor));
      if (!text_end) continue;
      if (*text_end <= prompt.size() && text_.starts_with(prompt)) return prompt.size();
      SCULL_ASSIGN_OR_RETURN(const Place prompt_end, TextEndIn(prompt, earlier, kAsPrompt, anchor));
      if (!prompt_end) return InvalidArgument("the prompt for it lacks message ", anchor + 1);
      in_text = *text_end;
      in_prompt = *prompt_end;
      break;
    }
    const Place length =
        LengthOfHeader(text_.substr(in_text), std::string_view(prompt).substr(in_prompt));
    if (!length) return InvalidArgument("it does not start with the template's generation prompt");
    return in_text + *length;
  }

  // A turn with no message before it has no prompt. Its header is taken to be the first text that
  // equals what the generation prompt adds to a user's message.
  absl::StatusOr<size_t> BeginOfOpeningTurn() const {
    SCULL_ASSIGN_OR_RETURN(const Conversation asked, Conversation::FromMessages({{"user", "?"}}));
    SCULL_ASSIGN_OR_RETURN(const std::string bare, template_.Render(asked));
    SCULL_ASSIGN_OR_RETURN(const std::string prompt,
                           template_.Render(asked, {.add_generation_prompt = true}));
    const std::string header(std::ranges::mismatch(prompt, bare).in1, prompt.end());
    const size_t at = header.empty() ? kNowhere : jinja::FindText(text_, header);
    if (at == kNowhere) return InvalidArgument("it opens the conversation, and has no header");
    return at + header.size();
  }

  const ChatTemplate& template_;
  const Conversation& conversation_;
  const std::string_view text_;
  const std::string mark_;
  std::map<size_t, Place> text_ends_;
};

}  // namespace

absl::StatusOr<std::vector<Turn>> FindAssistantTurns(const ChatTemplate& chat_template,
                                                     const Conversation& conversation,
                                                     const std::string& text) {
  TurnFinder finder(chat_template, conversation, text);
  std::vector<Turn> turns;
  for (size_t message = 0; message < conversation.size(); ++message) {
    if (conversation.role(message) != "assistant") continue;
    absl::StatusOr<Turn> turn = finder.Find(message);
    if (turn.ok() && !turns.empty() && turn->begin < turns.back().text_end)
      turn = InvalidArgument("the chat template prints it before the turn that it follows");
    if (!turn.ok()) {
      return WithContext(turn.status(),
                         Text("cannot find the assistant's turn of message ", message + 1));
    }
    if (!turns.empty()) turns.back().limit = std::min(turns.back().limit, turn->begin);
    turns.push_back(*turn);
  }
  return turns;
}

}  // namespace scull::chat
