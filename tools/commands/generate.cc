// `scull generate` answers a prompt, a file of prompts or a chat, with a language model.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <iterator>
#include <map>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "nlohmann/json.hpp"
#include "scull/estimator/generator.h"
#include "scull/estimator/settings/precision.h"
#include "scull/executor/devices.h"
#include "scull/tools/commands/command.h"
#include "scull/tools/support/download_display.h"
#include "scull/tools/support/loading.h"
#include "scull/tools/support/plan_report.h"
#include "scull/tools/support/prompt_file.h"
#include "scull/tools/support/terminal_text.h"

DEFINE_string(prompt, "", "The user's message, or with --raw the text to continue.");
DEFINE_string(system, "", "A system message, to put before the user's.");
DEFINE_bool(raw, false, "Continue the text as it is, without the chat template.");
DEFINE_int64(max_tokens, 1024, "The longest answer, 1 or more; by default the model's, or 1024.");
DEFINE_validator(max_tokens, [](const char*, int64_t count) { return count > 0; });
DEFINE_double(temperature, 0, "0 or more, where 0 takes the likeliest; by default the model's.");
DEFINE_validator(temperature, [](const char*, double value) { return value >= 0 && value < 1e9; });
DEFINE_double(top_p, 1, "Draw from the likeliest tokens that have this probability, 0 to 1.");
DEFINE_validator(top_p, [](const char*, double share) { return share >= 0 && share <= 1; });
DEFINE_int64(top_k, 0, "Draw from this many of the likeliest tokens; 0 is all.");
DEFINE_validator(top_k, [](const char*, int64_t count) { return count >= 0; });
DEFINE_double(repetition_penalty, 1, "Above 1, avoid earlier tokens; by default the model's.");
DEFINE_validator(repetition_penalty,
                 [](const char*, double value) { return value > 0 && value < 1e9; });
DEFINE_int64(seed, 0, "A whole number that keys the draws; by default 0.");
DEFINE_string(stop, "", "End the answer before this text. Repeat the flag for several.");
DEFINE_bool(ignore_stop_tokens, false, "Go on past the model's stop tokens, to time it.");
DEFINE_int64(sequences, 16, "Answers to write at a time, 1 to 1024; by default 16.");
DEFINE_validator(sequences, [](const char*, int64_t count) { return count > 0 && count <= 1024; });
DECLARE_string(ignore_settings);

namespace scull {
namespace {

bool WritesToTerminal() { return isatty(STDOUT_FILENO) != 0; }

// Prints at once. False if nothing reads the output any more.
bool Show(std::string_view text) {
  Print(WritesToTerminal() ? WithoutControlSequences(text) : std::string(text));
  return std::fflush(stdout) == 0;
}

// A timing has no more than four digits that mean anything.
double RoundedSpeed(double speed) {
  return std::strtod(absl::StrFormat("%.4g", speed).c_str(), nullptr);
}

bool ShowJson(const Answer& answer) {
  const nlohmann::ordered_json object = {
      {"text", answer.text},
      {"token_ids", answer.token_ids},
      {"stop_reason", ToString(answer.stop_reason)},
      {"prompt_tokens", answer.prompt_tokens},
      {"reused_tokens", answer.reused_tokens},
      {"prompt_tokens_per_s", RoundedSpeed(answer.prompt_tokens_per_second())},
      {"tokens_per_s", RoundedSpeed(answer.tokens_per_second())}};
  return Show(object.dump(-1, ' ', /*ensure_ascii=*/WritesToTerminal(),
                          nlohmann::json::error_handler_t::replace) +
              "\n");
}

absl::StatusOr<std::string> ReadStandardInput() {
  std::string text(std::istreambuf_iterator<char>(std::cin), {});
  if (text.empty()) return UsageError("'scull generate' needs --prompt=TEXT or --input=FILE");
  return text;
}

absl::Status CheckFlags(const Arguments& arguments) {
  for (const char* flag : {"prompt", "system"}) {
    if (IsGiven(flag) && arguments.flag_values.at(flag).size() > 1)
      return UsageError("--", flag, " is given twice; put several prompts in --input=FILE");
  }
  if (IsGiven("prompt") && IsGiven("input"))
    return UsageError("give --prompt or --input, not both");
  if (FLAGS_raw && IsGiven("system"))
    return UsageError("--system needs the chat template, which --raw leaves out");
  if (FLAGS_profile && !IsGiven("prompt")) return UsageError("--profile needs --prompt");
  return AsUsageError(CheckDeviceOpens(FLAGS_device));
}

absl::StatusOr<Generator> OpenGenerator(const std::string& path) {
  ExecutorOptions executor{.threads = FLAGS_threads, .device = FLAGS_device};
  if (IsGiven("precision")) {
    const absl::StatusOr<RunPrecision> named = ParsePrecision(FLAGS_precision);
    SCULL_RETURN_IF_ERROR(AsUsageError(named.status()));
    executor.precision = *named;
    SCULL_RETURN_IF_ERROR(AsUsageError(CheckPrecision(executor)));
  }
  ImportOptions options{.weight_bits = FLAGS_weight_bits};
  options.ignored_settings = absl::StrSplit(FLAGS_ignore_settings, ',', absl::SkipEmpty());
  options.on_download = DownloadDisplay();
  SCULL_ASSIGN_OR_RETURN(const ImportedModel model, LoadLanguageModel(path, options));
  if (!IsGiven("precision")) executor.precision = DefaultPrecision(model.report(), executor.device);
  if (executor.precision != RunPrecision::kFloat32)
    Log(Text("using precision: ", executor.precision));
  return Generator::Create(model, {.executor = executor, .most_sequences = FLAGS_sequences});
}

absl::StatusOr<RequestStyle> StyleOfFlags(const Arguments& arguments, const Language& language) {
  RequestStyle style{.is_raw = FLAGS_raw};
  if (IsGiven("system")) style.system = FLAGS_system;
  GenerationOptions& options = style.options;
  if (IsGiven("max_tokens")) options.max_tokens = FLAGS_max_tokens;
  if (IsGiven("temperature")) options.temperature = FLAGS_temperature;
  if (IsGiven("top_k")) options.top_k = FLAGS_top_k;
  if (IsGiven("top_p")) options.top_p = FLAGS_top_p;
  if (IsGiven("repetition_penalty")) options.repetition_penalty = FLAGS_repetition_penalty;
  options.seed = FLAGS_seed;
  if (IsGiven("stop")) options.stop_texts = arguments.flag_values.at("stop");
  options.ignores_model_stop_ids = FLAGS_ignore_stop_tokens;
  if (style.is_raw || language.chat_template.ok()) return style;

  const absl::Status& lack = language.chat_template.status();
  if (!absl::IsNotFound(lack))
    return absl::Status(lack.code(), Text(lack.message(), "; --raw does without the template"));
  if (style.system) return UsageError(lack.message(), ", so it takes no --system");
  Log("using --raw: the model has no chat template");
  style.is_raw = true;
  return style;
}

// Streams the answer, or with --json prints it at its end.
absl::StatusOr<Answer> AnswerOne(Generator& generator, GenerationRequest request) {
  if (!FLAGS_json) request.on_text = Show;
  SCULL_ASSIGN_OR_RETURN(const Answer answer, generator.Generate(request));
  if (FLAGS_json) {
    ShowJson(answer);
    return answer;
  }
  Show("\n");
  if (answer.stop_reason == StopReason::kContextFull)
    Log("warning: the answer was cut at the end of the model's context");
  if (answer.stop_reason == StopReason::kMaxTokens && !IsGiven("max_tokens"))
    Log(Text("warning: the answer was cut at ", answer.token_ids.size(),
             " tokens; see --max-tokens"));
  return answer;
}

// The kernels that read a piece of such a prompt, and those that make a token of such an answer.
absl::Status ShowProfile(Generator& generator, const Answer& answer) {
  constexpr int kRepeats = 9;
  const int64_t piece = std::min(answer.prompt_tokens, GeneratorOptions().longest_piece);
  const int64_t middle = answer.prompt_tokens + std::ssize(answer.token_ids) / 2;
  for (const auto& [past, tokens] : {std::pair<int64_t, int64_t>{0, piece}, {middle, 1}}) {
    SCULL_ASSIGN_OR_RETURN(const PlanSummary plan, generator.Profile(past, tokens, kRepeats));
    Report report;
    report.Add("past_tokens", past);
    report.Add("new_tokens", tokens);
    report.Add("compile_s", plan.compile_seconds);
    AddProfile(plan.steps, generator.executor().threads(), report);
    report.Print();
  }
  return {};
}

// Prints each answer as soon as those of the lines before it have been printed.
absl::Status AnswerFile(Generator& generator, const RequestStyle& style) {
  constexpr uint64_t kMostBytes = uint64_t{1} << 30;
  SCULL_ASSIGN_OR_RETURN(const std::string text, FLAGS_input == "-"
                                                     ? ReadStandardInput()
                                                     : ReadFile(FLAGS_input, kMostBytes));
  const absl::StatusOr<std::vector<NumberedRequest>> requests = ParsePromptLines(text, style);
  SCULL_RETURN_IF_ERROR(WithContext(requests.status(), FLAGS_input));
  const auto at_line = [](const absl::Status& status, int64_t line) {
    return WithContext(status, Text(FLAGS_input, ": line ", line));
  };
  for (const auto& [line, request] : *requests)
    SCULL_RETURN_IF_ERROR(at_line(generator.Add(request).status(), line));

  std::map<int64_t, absl::StatusOr<Answer>> ready;  // By ticket, which is the request's index.
  for (int64_t next = 0; next < std::ssize(*requests); ++next) {
    while (!ready.contains(next)) {
      for (auto& [ticket, answer] : generator.Step()) ready.emplace(ticket, std::move(answer));
    }
    const absl::StatusOr<Answer> answer = std::move(ready.extract(next).mapped());
    SCULL_RETURN_IF_ERROR(at_line(answer.status(), (*requests)[next].line));
    if (!ShowJson(*answer)) break;
  }
  return {};
}

// Each line is a message. With --raw, each is continued by itself.
absl::Status Chat(Generator& generator, const RequestStyle& style) {
  Log("Type a message. /new starts another chat, and Ctrl-D ends.");
  std::vector<ChatMessage> messages = style.Opening();
  for (std::string line; std::cerr << "> " && std::getline(std::cin, line);) {
    if (line == "/new") messages = style.Opening();
    if (line == "/new" || line.empty()) continue;
    messages.push_back({"user", line});
    GenerationRequest request{line, style.options};
    if (!style.is_raw) {
      SCULL_ASSIGN_OR_RETURN(request.prompt, Conversation::FromMessages(messages));
    }
    const absl::StatusOr<Answer> answer = AnswerOne(generator, request);
    if (absl::IsOutOfRange(answer.status())) {
      Log(Text(answer.status().message(), ", or type /new"));
      messages.pop_back();
      continue;
    }
    SCULL_RETURN_IF_ERROR(answer.status());
    messages.push_back({"assistant", answer->text});
  }
  Log("");
  return {};
}

absl::Status Generate(const Arguments& arguments) {
  SCULL_RETURN_IF_ERROR(CheckFlags(arguments));
  SCULL_ASSIGN_OR_RETURN(Generator generator, OpenGenerator(arguments.path));
  SCULL_ASSIGN_OR_RETURN(const RequestStyle style, StyleOfFlags(arguments, generator.language()));
  if (IsGiven("input")) return AnswerFile(generator, style);
  if (!IsGiven("prompt") && isatty(STDIN_FILENO) != 0) return Chat(generator, style);

  SCULL_ASSIGN_OR_RETURN(const std::string prompt,
                         IsGiven("prompt") ? FLAGS_prompt : ReadStandardInput());
  SCULL_ASSIGN_OR_RETURN(const GenerationRequest request, style.For(prompt));
  SCULL_ASSIGN_OR_RETURN(const Answer answer, AnswerOne(generator, request));
  return FLAGS_profile ? ShowProfile(generator, answer) : absl::OkStatus();
}

// A chat template can raise an error, whose text is then the model's too.
absl::Status GenerateWithPlainErrors(const Arguments& arguments) {
  const absl::Status status = Generate(arguments);
  const absl::Status plain(status.code(), WithoutControlSequences(Text(status.message())));
  return ExitStatusOf(status) == 2 ? AsUsageError(plain) : plain;
}

}  // namespace

Command GenerateCommand() {
  return {
      .name = "generate",
      .summary = "Answers a prompt with a language model.",
      .usage = "MODEL [--prompt=TEXT | --input=FILE]",
      .details =
          R"(MODEL is a Hugging Face model, a PEFT adapter's folder, an export or a model directory.
With no prompt it chats on a terminal, and otherwise reads the prompt from standard input.
FILE is JSON Lines, each with a "prompt" or "messages"; each answer is then a line of JSON.
If the last message is the assistant's, it is left out and the model answers in its place.

  scull generate hf:HuggingFaceTB/SmolLM2-135M-Instruct --prompt="Name three rivers."
  scull generate out/chat --input=questions.jsonl --temperature=0 > answers.jsonl)",
      .flags = {"prompt",
                "system",
                "raw",
                "input",
                "max-tokens",
                "temperature",
                "top-p",
                "top-k",
                "repetition-penalty",
                "seed",
                "stop",
                "ignore-stop-tokens",
                "sequences",
                "json",
                "profile",
                "weight-bits",
                "ignore-settings",
                "threads",
                "device",
                "precision"},
      .flag_descriptions = {{"input", "A file of prompts, or - for those on standard input."}},
      .takes_assignments = false,
      .opens_export = true,
      .run = GenerateWithPlainErrors};
}

}  // namespace scull
