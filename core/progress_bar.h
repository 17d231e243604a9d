#pragma once

#include <algorithm>
#include <string>

#include <hookline/core/text.h>

namespace hookline {

/// "label [====>    ] 42%  figures", always narrower than the terminal, so that it never wraps.
inline std::string progress_bar(const std::string& label, double fraction, const std::string& figures, int width) {
  constexpr int kWidestBar = 40;
  const std::string tail = concat("] ", static_cast<int>(100 * fraction), "%  ", figures);
  const int cells = std::clamp(width - static_cast<int>(label.size() + tail.size()) - 3, 0, kWidestBar);
  std::string bar(static_cast<size_t>(fraction * cells), '=');
  bar += '>';
  bar.resize(cells, ' ');
  return concat(label, " [", bar, tail).substr(0, std::max(width - 1, 0));
}

}  // namespace hookline
