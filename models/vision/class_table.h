#pragma once

#include <cmath>
#include <iomanip>

#include <hookline/core/ordered_map.h>

namespace hookline {

/// A row for each class, with its label, its numbers and its name.
inline std::string format_class_table(const std::vector<std::string>& names,
                                      const OrderedMap<std::vector<double>>& columns, int decimals) {
  const auto cell = [](const std::string& text) { return concat(' ', std::setw(9), text); };
  std::string table = cell("label");
  for (const std::string& title : columns.keys()) table += cell(title);
  for (size_t label = 0; !columns.empty() && label < columns.begin()->second.size(); ++label) {
    table += '\n' + cell(std::to_string(label));
    for (const auto& [title, numbers] : columns)
      table += cell(std::isnan(numbers[label]) ? "nan" : format_fixed(numbers[label], decimals));
    if (label < names.size()) table += "  " + names[label];
  }
  return table;
}

}  // namespace hookline
