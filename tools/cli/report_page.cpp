#include <hookline/tools/cli/report_page.h>

#include <cmath>
#include <set>

#include <hookline/core/json.h>
#include <hookline/core/metric_names.h>
#include <hookline/formats/atomic_file.h>
#include <hookline/tools/cli/html.h>
#include <hookline/tools/cli/run_folder.h>

namespace hookline {
namespace {

using Runs = std::vector<RunFolder>;

constexpr const char* kPageHead = R"(<!DOCTYPE html>
<html lang='en'><head><meta charset='utf-8'><meta name='viewport' content='width=device-width'>
<meta http-equiv='Content-Security-Policy' content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>hookline report</title><style>
body { font: 14px/1.4 sans-serif; margin: 2em; color: #222; background: white }
h2 { margin-top: 1.6em; border-bottom: 1px solid #ccc; overflow-wrap: anywhere }
table { border-collapse: collapse }
th, td { padding: 3px 12px; text-align: left; vertical-align: top; border-bottom: 1px solid #eee; max-width: 40em }
.wide { overflow-x: auto }
.long { max-height: 40em; overflow-y: auto }
.flow { display: flex; flex-wrap: wrap; gap: 12px }
.flow svg { max-width: 100%; height: auto }
.bar { display: inline-block; height: 0.8em; margin-right: 6px; background: #0072B2 }
.matrix td { padding: 0; text-align: right }
.matrix td div { padding: 3px 8px }
.matrix th span { writing-mode: vertical-rl }
figure { margin: 0; width: 128px; overflow-wrap: anywhere }
figure img { width: 128px; height: 128px; object-fit: contain; image-rendering: pixelated }
.pair { width: 456px }
.pair img { width: 224px; height: auto; margin-right: 4px }
small { color: #666 }
</style></head><body><h1>hookline report</h1>
)";

/// A column for each run.
class RunTable {
 public:
  explicit RunTable(const Runs& runs) : runs_(runs), rows_(1, {""}) {
    for (size_t run = 0; run < runs.size(); ++run)
      rows_.front().push_back(concat("<svg width='28' height='10'><path d='M0 5h24' ", stroke_of(run), "/></svg>",
                                     as_xml(runs[run].name, 60)));
  }

  /// A row in which no run has anything is left out.
  void add(const std::string& title, const std::function<std::string(const RunFolder&)>& cell) {
    std::vector row{as_xml(title)};
    std::ranges::transform(runs_, std::back_inserter(row), cell);
    if (std::any_of(row.begin() + 1, row.end(), [](const std::string& text) { return !text.empty(); }))
      rows_.push_back(row);
  }

  std::string section(std::string_view title) const {
    return rows_.size() > 1 ? concat("<h2>", title, "</h2>", html_table(rows_)) : "";
  }

 private:
  const Runs& runs_;
  Rows rows_;
};

std::string cell_of(const Value& value) {
  if (value.is_null() || value.is(Value::Kind::real)) return value.is_null() ? "" : concat(value.real());
  return as_xml(value.is(Value::Kind::text) ? value.text() : to_json(value));
}

/// The loss first, and then the scores.
std::vector<std::string> curves_of(const Runs& runs) {
  OrderedMap<bool> known;
  for (const RunFolder& run : runs) {
    for (const std::string& key : run.log.series.keys()) known.set(key, true);
  }
  std::vector<std::string> keys = known.keys();
  std::erase_if(keys, [](const std::string& key) {
    return key.ends_with("time") || key.ends_with("memory") || key == "skipped_updates" || key == "base_lr" ||
           contains(key, "confusion_matrix");
  });
  // Scores of single classes, which can be hundreds, come last.
  std::ranges::stable_sort(keys, {}, [](const std::string& key) {
    return key == "loss" ? 0 : !key.starts_with("val ") ? 2 : contains(key, ".") || contains(key, "classwise") ? 3 : 1;
  });
  return keys;
}

std::string summary_of(const Runs& runs, const std::vector<std::string>& keys) {
  RunTable table(runs);
  for (const char* key :
       {"status", "reason", "epoch", "iter", "skipped_updates", "samples_per_second", "peak_memory_mb"})
    table.add(key, [&](const RunFolder& run) { return cell_of(run.results.get(key)); });
  for (const std::string& key : keys) {
    const std::optional<bool> is_greater = MetricRule().prefers_greater(key);
    if (key != "loss" && !key.starts_with("val ")) continue;
    table.add(key, [&](const RunFolder& run) {
      const std::vector<Point>* points = run.log.series.find(key);
      if (points == nullptr || !is_greater || key == "loss")
        return points != nullptr ? concat(points->back().value) : "";
      const Point best = std::ranges::max(*points, {}, [&](const Point& point) {
        return std::isnan(point.value) ? -INFINITY : *is_greater ? point.value : -point.value;
      });
      return concat(points->back().value, " <small>best ", best.value, " at iteration ",
                    format_fixed(best.iteration, 0), "</small>");
    });
  }
  return table.section("Results");
}

/// Without a results.json, they are worked out from the log's times for an iteration.
Scalars seconds_of(const RunFolder& run) {
  Scalars parts;
  for (const char* key : {"setup", "data", "training", "evaluation", "checkpoints"}) {
    if (const Value& seconds = run.results.get("seconds").get(key); seconds.is_number()) parts.set(key, seconds.real());
  }
  if (!parts.empty() || !run.log.series.contains("time")) return parts;
  const auto sum_of = [&](const char* key) {
    double sum = 0;
    double done = 0;
    for (const Point& point : run.log.series.contains(key) ? run.log.series.at(key) : std::vector<Point>())
      sum += point.value * std::max(point.iteration - std::exchange(done, point.iteration), 0.0);
    return sum;
  };
  return {{"data", sum_of("data_time")}, {"training", sum_of("time") - sum_of("data_time")}};
}

std::string times_of(const Runs& runs) {
  RunTable table(runs);
  for (const auto& [key, title] : OrderedMap<const char*>{{"setup", "setting up"},
                                                          {"data", "waiting for data"},
                                                          {"training", "forward, backward, update and hooks"},
                                                          {"evaluation", "evaluation"},
                                                          {"checkpoints", "checkpoints"}}) {
    table.add(title, [&, &part = key](const RunFolder& run) {
      const Scalars parts = seconds_of(run);
      double total = 1e-12;
      for (const auto& each : parts) total += each.second;
      if (!parts.contains(part)) return std::string();
      const double seconds = parts.at(part);
      return concat("<span class='bar' style='width:", format_fixed(120 * seconds / total, 0), "px'></span>",
                    percent_of(seconds, total), " <small>",
                    seconds < 100 ? format_fixed(seconds, 2) + " s" : format_duration(seconds), "</small>");
    });
  }
  table.add("counted from the resume at", [](const RunFolder& run) {
    return run.results.get("start_iter") == Value(0) ? "" : cell_of(run.results.get("start_iter"));
  });
  return table.section("Where the time went");
}

std::string settings_that_differ(const Runs& runs) {
  OrderedMap<bool> keys;
  for (const RunFolder& run : runs) {
    for (const std::string& key : run.settings.keys()) keys.set(key, true);
  }
  RunTable table(runs);
  for (const std::string& key : keys.keys()) {
    const auto cell = [&](const RunFolder& run) {
      return run.settings.contains(key) ? as_xml(run.settings.at(key)) : "";
    };
    std::set<std::string> values;
    for (const RunFolder& run : runs) {
      if (!run.settings.empty()) values.insert(cell(run));
    }
    if (key != "work_dir" && values.size() > 1) table.add(key, cell);
  }
  return table.section("Settings that differ");
}

std::string curves_section(const Runs& runs, const std::vector<std::string>& keys, size_t left_out) {
  std::vector<TrainingLog> logs;
  for (const RunFolder& run : runs) logs.push_back(run.log);
  std::string html = "<h2>Curves</h2>";
  if (std::ranges::any_of(logs, [](const TrainingLog& log) { return log.series.contains("skipped_updates"); }))
    html += "<p>A red mark is a line of the log with skipped updates.</p>";
  if (left_out > 0) html += concat("<p>", left_out, " more are left out; hookline plot --keys draws any.</p>");
  html += "<div class='flow'>";
  for (const std::string& key : keys) html += svg_of(kPanelWidth, kPanelHeight, draw_panel(key, logs));
  return html + (keys.empty() ? "<p>Nothing has been logged.</p></div>" : "</div>");
}

}  // namespace

void write_report(const std::vector<std::string>& paths, const std::filesystem::path& output,
                  const std::function<Review(const std::filesystem::path& config)>& review) {
  constexpr size_t kMostCurves = 36;
  if (output.extension() != ".html" && output.extension() != ".htm")
    throw ConfigError(output.string() + ": a report is a web page; give -o a name that ends in .html");
  Runs runs;
  std::ranges::transform(paths, std::back_inserter(runs), RunFolder::read);
  std::vector<std::string> keys = curves_of(runs);
  const size_t left_out = keys.size() - std::min(keys.size(), kMostCurves);
  keys.resize(keys.size() - left_out);
  const std::string page =
      concat(kPageHead, summary_of(runs, keys), settings_that_differ(runs), curves_section(runs, keys, left_out),
             times_of(runs), review ? review_section(review(runs.front().config_file)) : "", "</body></html>\n");
  AtomicFile file(output);
  file.write(page);
  file.commit();
}

}  // namespace hookline
