#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <hookline/core/api.h>

namespace hookline {

/// Draws .log.json files, ours or mmcv's, as an SVG with a panel for each key and a line for each run. Without `keys`
/// it draws the losses, the learning rate, the gradient's norm and the metrics.
HOOKLINE_API void plot_logs(const std::vector<std::string>& logs, const std::vector<std::string>& keys,
                            const std::filesystem::path& output);

}  // namespace hookline
