#include "scull/io/data/chat/chat_template.h"

#include <thread>

#include "scull/tests/io/data/chat/cases.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

using chat_cases::ConversationNamed, chat_cases::Json, chat_cases::Section;

absl::StatusOr<std::string> Rendered(const std::string& source, const std::string& conversation) {
  SCULL_ASSIGN_OR_RETURN(const ChatTemplate parsed, chat_cases::Parsed(source));
  return parsed.Render(ConversationNamed(conversation));
}

// A smaller budget than the usual one keeps the tests of limits quick.
absl::StatusOr<std::string> RenderedWith(const std::string& source,
                                         const ChatTemplateOptions& options = {
                                             .max_steps = 500'000}) {
  SCULL_ASSIGN_OR_RETURN(const ChatTemplate parsed, ChatTemplate::Parse(source, {}, options));
  return parsed.Render(Conversation::FromMessages({{"user", "Row?"}}).value());
}

std::string Repeated(const std::string& text, int times) {
  std::string repeated;
  while (times-- > 0) repeated += text;
  return repeated;
}

// A null `expected` means that transformers failed.
void ExpectText(const absl::StatusOr<std::string>& text, const Json& expected) {
  if (expected.is_null()) {
    EXPECT_ERROR(text, "of the chat template: ");
  } else {
    ASSERT_OK(text);
    EXPECT_EQ(*text, expected.get<std::string>());
  }
}

TEST(ChatTemplateTest, SnippetsPrintOrFailAsInTransformers) {
  ASSERT_GT(Section("snippets").size(), 100);
  for (const Json& snippet : Section("snippets")) {
    SCOPED_TRACE(snippet["source"].dump());
    ExpectText(Rendered(snippet["source"], "data"), snippet["text"]);
  }
}

TEST(ChatTemplateTest, EachFamilyGivesTheTextOfTransformers) {
  ASSERT_GT(Section("chats").size(), 60);
  for (const Json& chat : Section("chats")) {
    SCOPED_TRACE(chat["template"].dump() + chat["conversation"].dump());
    ExpectText(Rendered(chat_cases::SourceNamed(chat["template"]), chat["conversation"]),
               chat["text"]);
  }
}

TEST(ChatTemplateTest, PartsAreJoinedForATemplateThatReadsOnlyStrings) {
  for (const char* content :
       {"'' + m.content", "m.content | trim", "m.content if m.content is string"}) {
    const std::string source = Text("{% for m in messages %}{{ ", content, " }};{% endfor %}");
    EXPECT_EQ(Rendered(source, "parts").value(), Repeated("Row  on.;", 3)) << content;
  }
}

TEST(ChatTemplateTest, ThereIsNoDateUnlessTheCallerGivesOne) {
  EXPECT_EQ(RenderedWith("{{ strftime_now is defined }}").value(), "False");
  EXPECT_EQ(RenderedWith("{{ strftime_now('%d %b') }}", {.date = "2000-02-29"}).value(), "29 Feb");
  EXPECT_ERROR(RenderedWith("", {.date = "2001-02-29"}), "the date '2001-02-29' is not a day");
  EXPECT_ERROR(RenderedWith("{{ strftime_now('%s') }}", {.date = "2000-02-29"}), "format '%s'");
}

TEST(ChatTemplateTest, FlagsAreVariables) {
  EXPECT_EQ(RenderedWith("{{ enable_thinking }}", {.flags = {{"enable_thinking", false}}}).value(),
            "False");
}

TEST(ChatTemplateTest, RefusesByNameAndLine) {
  const std::pair<const char*, const char*> faults[] = {
      {"{% include 'a' %}", "the tag 'include'"},
      {"{% for a in b recursive %}{% endfor %}", "'recursive'"},
      {"{{ 'a' | wordwrap }}", "the filter 'wordwrap'"},
      {"{{ ['a'] | map('random') | list }}", "the filter 'random'"},
      {"{{ 'a' is escaped }}", "the test 'escaped'"},
      {"{{ 'a'.zfill(3) }}", "the method 'zfill' of a string"},
      {"{{ lipsum() }}", "'lipsum' is undefined"},
      {"{{ '{:>3}'.format(1) }}", "the format '{:>3}'"},
      {"{{ '%.2f' % 1 }}", "the format '%.'"},
      {"{{ range(*[1]) }}", "unpack arguments with '*'"},
      {"{{ 1 | tojson(width=2) }}", "'tojson' has no parameter 'width'"},
      {"{{ messages.append(1) }}", "'append' would change a list"},
      {"{{ ''.__class__.__mro__ }}", "a string has no '__class__'"},
      {"{{ messages | select }}", "a generator cannot be printed"},
      {"{{ 2 ** 64 }}", "more than 64 bits"},
      {"{{ (-9223372036854775807 - 1) // -1 }}", "more than 64 bits"},
      {"{{ 99999999999999999999 }}", "does not fit in 64 bits"},
      {"{{ '\\ud800' }}", "spells no character"},
      {"{{ 1 ? 2 }}", "unexpected '?'"},
      {"{% if 1 %}{% endfor %}", "unexpected 'endfor'"},
      {"{% for a in b %}", "no 'endfor'"},
      {"{{ raise_exception('Roles must alternate') }}", "conversation: Roles must alternate"}};
  for (const auto& [source, message] : faults) {
    EXPECT_ERROR(RenderedWith(Text("{# a\n#}{{- 'b\n' -}}\n", source)),
                 "line 4 of the chat template: ", message);
  }
  EXPECT_ERROR(RenderedWith("{% macro m() %}\n{{ a.b }}{% endmacro %}\n{{ m() }}"), "line 2 ");
  EXPECT_ERROR(RenderedWith("\xFF"), "not UTF-8");
  EXPECT_EQ(RenderedWith("{{ 'a' | wordwrap if tools else 'b' }}").value(), "b");
}

TEST(ChatTemplateTest, BoundsTheSteps) {
  const std::string often = "{% for i in range(9999) %}";
  for (const std::string& source : std::vector<std::string>{
           often + often + "{% endfor %}{% endfor %}",
           "{% macro m(n) %}{{ m(n - 1) ~ m(n - 1) if n }}{% endmacro %}{{ m(40) }}",
           "{{ '' * 9999999999999 }}", "{{ [1] * 9999999999999 }}", "{{ 1 ** 9999999999999 }}",
           "{{ range(9999) | unique | list }}",
           "{% set text = 'a' * 99999 %}" + often + "{% if 'b' in text %}{% endif %}{% endfor %}",
           // Printing this list would take 2^40 steps, though it takes little memory.
           "{% set a = [] %}" + Repeated("{% set a = [a, a] %}", 40) + "{{ a }}"})
    EXPECT_ERROR(RenderedWith(source), "more than 500000 steps") << source;
  EXPECT_ERROR(RenderedWith("{{ range(100001) }}"), "a range has more than 100000 items");
}

TEST(ChatTemplateTest, BoundsTheSizeOfTexts) {
  const std::string start = "{% set a = 'a' * 9999 %}";
  for (const char* rest : {"{{ a * 9999 }}", "{% for i in range(9999) %}{{ a }}{% endfor %}",
                           "{{ a.replace('a', a) }}", "{{ a | join(a) }}"})
    EXPECT_ERROR(RenderedWith(start + rest, {}), "a text of more than 16777216 bytes") << rest;
  EXPECT_ERROR(RenderedWith(std::string((1 << 20) + 1, 'a')), "may have 1048576");
}

TEST(ChatTemplateTest, BoundsTheDepth) {
  constexpr int kDeep = 20'000;
  const std::string often = "{% set s = namespace(a=1) %}{% for i in range(9999) %}";
  for (const std::string& source : std::vector<std::string>{
           "{{ " + Repeated("(", kDeep) + " }}", "{{ " + Repeated("not ", kDeep) + " }}",
           "{{ " + Repeated("-", kDeep) + "1 }}", "{{ 1" + Repeated(" + 1", kDeep) + " }}",
           "{{ a" + Repeated(".a", kDeep) + " }}", "{% set " + Repeated("(", kDeep) + " %}",
           Repeated("{% if 1 %}", kDeep), "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
           often + "{% set s.a = [s.a] %}{% endfor %}",
           often + "{% set s.a = [s.a].count %}{% endfor %}",
           often + "{% for j in [s.a] %}{% set s.a = loop %}{% endfor %}{% endfor %}"})
    EXPECT_ERROR(RenderedWith(source), "levels deep") << source.substr(0, 100);
}

// The sanitizers watch these for leaks, deep recursion and dangling references.
TEST(ChatTemplateTest, NamespacesMayHoldWhatHasEnded) {
  const std::string start = "{% set s = namespace(a=1) %}";
  EXPECT_EQ(RenderedWith(start + "{% set s.a = s %}{{ s.a.a is defined }}").value(), "True");
  EXPECT_OK(RenderedWith(
      start + "{% for i in range(99999) %}{% set s.a = namespace(a=s.a) %}{% endfor %}", {}));
  EXPECT_EQ(RenderedWith(start + "{% for i in [1, 2] if i %}{% set s.a = loop %}{% break %}"
                                 "{% endfor %}{{ s.a.index }}{{ s.a.nextitem }}")
                .value(),
            "1");
  EXPECT_ERROR(RenderedWith(start + "{% for i in [1] %}{% macro m() %}{% endmacro %}"
                                    "{% set s.a = m %}{% endfor %}{{ s.a() }}"),
               "the macro 'm' has outlived its scope");
}

TEST(ChatTemplateTest, ThreadsShareATemplateAndAConversation) {
  ASSERT_OK_AND_ASSIGN(const ChatTemplate parsed,
                       chat_cases::Parsed(chat_cases::SourceNamed("chatml")));
  const Conversation conversation = ConversationNamed("tool calls");
  const std::string expected = parsed.Render(conversation).value();
  const auto render = [&] {
    for (int i = 0; i < 100; ++i) EXPECT_EQ(parsed.Render(conversation).value_or(""), expected);
  };
  std::thread other(render);
  render();
  other.join();
}

}  // namespace
}  // namespace scull
