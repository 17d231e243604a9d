#pragma once

#include <filesystem>
#include <functional>

#include <hookline/tools/cli/review.h>

namespace hookline {

/// One HTML file about some runs, which needs no script and no other file. `review` may be null. It gets the first
/// run's resolved config, if that has one.
HOOKLINE_API void write_report(const std::vector<std::string>& paths, const std::filesystem::path& output,
                               const std::function<Review(const std::filesystem::path& config)>& review);

std::string review_section(const Review& review);

}  // namespace hookline
