#pragma once

// Curves as SVG.

#include <hookline/tools/cli/training_log.h>

namespace hookline {

inline constexpr int kPanelWidth = 480;
inline constexpr int kPanelHeight = 300;
inline constexpr int kLeft = 70;

struct PanelOptions {
  std::string x_label = "iteration";
  /// The points' `iteration` is a logarithm to the base 10.
  bool has_log_x = false;
  /// The series at whose points there are red marks.
  std::string marks = "skipped_updates";
};

/// Text that stays text in SVG and HTML. Of one that is too long it keeps the end.
std::string as_xml(const std::string& text, size_t longest = 2000);
/// The attributes of a run's line.
std::string stroke_of(size_t run);
/// The axes, and a line for each run that has the key.
std::string draw_panel(const std::string& key, const std::vector<TrainingLog>& runs, const PanelOptions& options = {});
std::string svg_of(size_t width, size_t height, const std::string& contents);

}  // namespace hookline
