#include <hookline/tools/cli/results.h>

#include <algorithm>
#include <iomanip>

#include <hookline/core/json.h>
#include <hookline/core/log.h>
#include <hookline/core/metric_names.h>

namespace hookline {

std::string format_scores(const Scalars& scores, bool as_json) {
  if (scores.empty()) return "";
  Dict object;
  std::string table;
  size_t width = 0;
  for (const auto& [name, score] : scores) width = std::max(width, name.size());
  for (const auto& [name, score] : scores) {
    object.set(name, score);
    if (!is_of_absent_class(name, score))
      table += concat(std::left, std::setw(static_cast<int>(width) + 2), name, format_fixed(score, 4), '\n');
  }
  return as_json ? to_json(object) + '\n' : printable(table);
}

std::string format_prediction(const Prediction& prediction, bool as_json) {
  List classes;
  std::string table = prediction.image.string() + '\n';
  for (const auto& [label, name, score, box] : prediction.best) {
    Dict entry{{"label", label}, {"class", name.empty() ? Value() : Value(name)}, {"score", score}};
    if (!box.empty()) entry.set("box", List(box.begin(), box.end()));
    classes.emplace_back(entry);
    table += concat(std::setw(9), prediction.is_regression ? concat(score) : format_fixed(100 * score, 2) + '%',
                    std::setw(7), label, name.empty() ? "" : "  ", name);
    for (const double side : box) table += concat("  ", format_fixed(side, 1));
    table += '\n';
  }
  return as_json ? to_json(Dict{{"image", prediction.image.string()}, {"top", classes}}) + '\n' : printable(table);
}

std::string format_components(const std::vector<ComponentSource>& components) {
  std::string table;
  size_t width = 0;
  for (const ComponentSource& component : components) width = std::max(width, component.key.size());
  for (const auto& [key, type, source, reasons] : components) {
    table += concat("  ", std::left, std::setw(static_cast<int>(width) + 2), key, std::setw(12), source, type, '\n');
    for (const std::string& reason : reasons) table += concat("      needs Python: ", reason, '\n');
  }
  return table;
}

}  // namespace hookline
