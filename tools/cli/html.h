#pragma once

#include <hookline/tools/cli/charts.h>

namespace hookline {

/// Rows of cells, which are HTML already.
using Rows = std::vector<std::vector<std::string>>;

/// The first row and the first column are headers.
inline std::string html_table(const Rows& rows, std::string_view style = "") {
  std::string html = concat("<div class='wide'><table class='", style, "'>");
  for (const std::vector<std::string>& row : rows) {
    html += "<tr>";
    for (const std::string& cell : row) {
      const char* tag = &row == rows.data() || &cell == row.data() ? "th" : "td";
      html += concat('<', tag, '>', cell, "</", tag, '>');
    }
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

inline std::string percent_of(double part, double whole) {
  return whole > 0 ? format_fixed(100 * part / whole, 1) + '%' : "-";
}

}  // namespace hookline
