#include "scull/estimator/reporting/sample_answers.h"

#include "scull/estimator/reporting/plot.h"
#include "scull/framework/status.h"

namespace scull {
namespace {

std::string Cell(const std::string& text) {
  return Text(R"(<td class=text style="white-space:pre-wrap;vertical-align:top">)", Escaped(text));
}

}  // namespace

std::string ToHtml(const std::map<int64_t, std::vector<SampleAnswer>>& answers_by_step) {
  if (answers_by_step.empty()) return "";
  std::string html =
      "<h2>Sample answers</h2>\n<p class=remark>The prompts are not trained on. The model always "
      "takes its likeliest token.</p>\n";
  for (auto at = answers_by_step.rbegin(); at != answers_by_step.rend(); ++at) {
    html += Text("<details", at == answers_by_step.rbegin() ? " open" : "", "><summary>At step ",
                 at->first, "</summary>\n<table class=list><tr><th class=text>prompt",
                 "<th class=text>expected<th class=text>the model's answer");
    for (const SampleAnswer& sample : at->second) {
      html += Text("\n<tr>", Cell(sample.prompt), Cell(sample.expected), Cell(sample.answer),
                   sample.has_ended ? "" : "<small> (and more)</small>");
    }
    html += "</table></details>\n";
  }
  return html;
}

}  // namespace scull
