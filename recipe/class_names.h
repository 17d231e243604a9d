#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace hookline {

/// How a set of classes differs from the one of training, in a sentence.
std::string class_differences(const std::vector<std::string>& names, const std::vector<std::string>& trained);

/// The label that training gave each of `names`, or nothing if they can keep their own. Warns of any difference, and
/// throws an Error if no labels would be right.
std::vector<int64_t> match_classes(const std::vector<std::string>& names, const std::vector<std::string>& trained,
                                   const std::string& place);

void warn_of_class_count(const std::vector<std::string>& names, int64_t model_classes, const std::string& place);

}  // namespace hookline
