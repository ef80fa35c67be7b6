// `scull catalogue` prints the reference page, from the tables that configs are checked against.
#include "scull/operators/catalogue.h"

#include "scull/estimator/metrics.h"
#include "scull/tools/commands/command.h"

namespace scull {
namespace {

constexpr char kIntroduction[] = R"(# Catalogue

What a [config](config.md) can name. `scull catalogue` prints this page, and `scull catalogue NAME`
one entry, from the options structs of the C++ functions in `operators/`. Axes count the batch axis,
and negative ones count from the end. Every layer has its gradient.
)";

// `only` is a name, or "" for all.
template <typename Table>
std::string Section(const std::string& title, const Table& table, const std::string& only,
                    std::vector<std::string>& names) {
  std::string text;
  for (const auto& [name, entry] : table.entries()) {
    names.push_back(name);
    if (!only.empty() && name != only) continue;
    text += Text("\n### ", name, "\n\n", entry.summary, "\n");
    const auto instance = entry.instantiate();
    if (!instance.fields.empty()) text += "\n| option | default | meaning |\n| --- | --- | --- |\n";
    for (const OptionField& field : instance.fields) {
      text += Text("| `", field.name, "` | ", ToString(field.value), " | ", field.doc, " |\n");
    }
  }
  return text.empty() ? text : Text("\n## ", title, "\n", text);
}

absl::Status PrintCatalogue(const Arguments& arguments) {
  const Catalogue& catalogue = StandardCatalogue();
  const std::string& only = arguments.path;
  std::vector<std::string> names;
  const std::string text = Text(Section("Layers", catalogue.layers, only, names),
                                Section("Losses", catalogue.losses, only, names),
                                Section("Optimizers", catalogue.optimizers, only, names),
                                Section("Schedules", catalogue.schedules, only, names),
                                Section("Initializers", catalogue.initializers, only, names),
                                Section("Metrics", StandardMetrics(), only, names));
  if (text.empty()) return UsageError("the catalogue has no '", only, "'", DidYouMean(only, names));
  Print(only.empty() ? kIntroduction + text : text.substr(1));
  return {};
}

}  // namespace

Command CatalogueCommand() {
  return {
      .name = "catalogue",
      .summary = "Lists the layers, losses, optimizers and schedules, with their options.",
      .usage = "[NAME]",
      .details =
          "Prints Markdown: everything that a config can name, or only the entries called NAME.",
      .takes_assignments = false,
      .needs_path = false,
      .run = PrintCatalogue};
}

}  // namespace scull
