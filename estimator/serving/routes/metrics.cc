// Writes /metrics in Prometheus's text format. A model's name has no character that needs escaping.
#include <ranges>

#include "scull/estimator/memory/process_memory.h"
#include "scull/estimator/serving/routes/routes.h"

namespace scull::serving {
namespace {

std::string Heading(const char* name, const char* type, const char* help) {
  return Text("# HELP ", name, " ", help, "\n# TYPE ", name, " ", type, "\n");
}

std::string OfEachModel(const Models& models, const char* name, const char* type, const char* help,
                        int64_t (*read)(ServedModel&)) {
  std::string text = Heading(name, type, help);
  for (const auto& model : models)
    text += Text(name, "{model=\"", model->name(), "\"} ", read(*model), "\n");
  return text;
}

std::string OfAnswers(const Models& models) {
  std::string counts =
      Heading("scull_requests_total", "counter", "Requests to a model, by their status.");
  std::string times = Heading("scull_request_seconds", "histogram",
                              "The time from a whole request to its whole answer.");
  for (const auto& model : models) {
    const Answers answers = model->counters().answers();
    const std::string label = Text("{model=\"", model->name(), "\"");
    for (const auto& [status, count] : answers.by_status)
      counts += Text("scull_requests_total", label, ",code=\"", status, "\"} ", count, "\n");
    int64_t within = 0;
    for (size_t i = 0; i < answers.by_seconds.size(); ++i) {
      within += answers.by_seconds[i];
      const std::string bound = i < kSecondsBounds.size() ? Text(kSecondsBounds[i]) : "+Inf";
      times += Text("scull_request_seconds_bucket", label, ",le=\"", bound, "\"} ", within, "\n");
    }
    times += Text("scull_request_seconds_sum", label, "} ", answers.seconds, "\n");
    times += Text("scull_request_seconds_count", label, "} ", within, "\n");
  }
  return counts + times;
}

}  // namespace

HttpResponse ShowMetrics(const Models& models, const std::map<int, int64_t>& responses) {
  std::string text = Heading("scull_responses_total", "counter", "All responses, by their status.");
  for (const auto& [status, count] : responses)
    text += Text("scull_responses_total{code=\"", status, "\"} ", count, "\n");
  text += OfAnswers(models);
  text += OfEachModel(models, "scull_open_requests", "gauge",
                      "Requests that have been taken and not yet answered.",
                      [](ServedModel& model) { return model.queue().used(); });
  text += OfEachModel(models, "scull_batches_total", "counter",
                      "Batches of requests, or steps of a language model.",
                      [](ServedModel& model) { return model.counters().batches.load(); });
  text += OfEachModel(models, "scull_rows_total", "counter", "Rows in those batches.",
                      [](ServedModel& model) { return model.counters().rows.load(); });
  text += OfEachModel(models, "scull_generated_tokens_total", "counter",
                      "Tokens in the answers that were finished.",
                      [](ServedModel& model) { return model.counters().generated_tokens.load(); });
  text += OfEachModel(
      models, "scull_model_version", "gauge", "The version that serves; 0 before the first.",
      [](ServedModel& model) { return model.current() ? model.current()->number : 0; });
  text += OfEachModel(models, "scull_refused_exports_total", "counter",
                      "New exports that could not be loaded.",
                      [](ServedModel& model) { return model.counters().refused_exports.load(); });
  if (const absl::StatusOr<ProcessMemory> memory = MeasureProcess(); memory.ok()) {
    text += Heading("process_resident_memory_bytes", "gauge", "Resident memory.");
    text += Text("process_resident_memory_bytes ", static_cast<int64_t>(memory->resident), "\n");
  }
  return {.body = text, .content_type = "text/plain; version=0.0.4"};
}

}  // namespace scull::serving
