#include <hookline/tools/cli/plot.h>

#include <algorithm>

#include <hookline/core/log.h>
#include <hookline/formats/atomic_file.h>
#include <hookline/tools/cli/charts.h>

namespace hookline {
namespace {

constexpr int kLegendRow = 20;
constexpr size_t kMostPanels = 60;

std::vector<std::string> choose_keys(const std::vector<TrainingLog>& runs, const std::vector<std::string>& wanted) {
  OrderedMap<bool> known;
  for (const TrainingLog& run : runs) {
    for (const std::string& key : run.series.keys()) known.set(key, true);
  }
  std::vector<std::string> keys;
  for (const std::string& key : wanted) {
    keys.push_back(known.contains(key) ? key : "val " + key);
    if (!known.contains(keys.back()))
      throw ConfigError(concat("--keys: no log has ", in_quotes(key), "; ", suggest(key, known.keys())));
  }
  for (const std::string& key : wanted.empty() ? known.keys() : std::vector<std::string>{}) {
    if (!key.ends_with("time") && !key.ends_with("memory") && key != "skipped_updates") keys.push_back(key);
  }
  if (keys.empty() || keys.size() > kMostPanels) {
    throw ConfigError(
        concat("there are ", keys.size(), " things to draw; name from 1 to ", kMostPanels, " with --keys"));
  }
  return keys;
}

}  // namespace

void plot_logs(const std::vector<std::string>& logs, const std::vector<std::string>& keys,
               const std::filesystem::path& output) {
  for (const std::string& log : logs) {
    std::error_code ignored;
    if (std::filesystem::equivalent(log, output, ignored))
      throw ConfigError(log + ": would be overwritten; choose another -o");
  }
  const std::vector<TrainingLog> runs = read_training_logs(logs);
  if (std::ranges::all_of(runs, [](const auto& run) { return run.series.empty(); }))
    throw ConfigError(join(logs) + ": nothing to plot; name the <timestamp>.log.json of a run that has logged");
  const std::vector<std::string> panels = choose_keys(runs, keys);
  const size_t columns = std::min<size_t>(panels.size(), 2);
  const size_t legend = kLegendRow * runs.size() + 10;
  const size_t width = kPanelWidth * columns;
  const size_t height = legend + kPanelHeight * ((panels.size() + columns - 1) / columns);
  std::string svg;
  for (size_t run = 0; run < runs.size(); ++run) {
    const size_t top = kLegendRow * (run + 1);
    svg += concat("<path d='M", kLeft, ' ', top - 4, "h24' ", stroke_of(run), "/><text x='", kLeft + 32, "' y='", top,
                  "'>", as_xml(logs[run], 55 * columns), "</text>\n");
  }
  for (size_t i = 0; i < panels.size(); ++i) {
    svg += concat("<g transform='translate(", kPanelWidth * (i % columns), ' ', legend + kPanelHeight * (i / columns),
                  ")'>\n", draw_panel(panels[i], runs), "</g>\n");
  }
  AtomicFile file(output);
  file.write(svg_of(width, height, svg));
  file.commit();
}

}  // namespace hookline
