#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <hookline/core/finding.h>

namespace hookline {

/// How a set of classes differs from the one of training, in a sentence.
std::string class_differences(const std::vector<std::string>& names, const std::vector<std::string>& trained);

/// The label that training gave each of `names`, or nothing if they can keep their own. Warns of any difference, and
/// throws an Error if no labels would be right.
std::vector<int64_t> match_classes(const std::vector<std::string>& given,
                                   const std::vector<std::string>& given_in_training, const Location& place);

/// For a dataset without class names. Folders named 0 to 11 sort as 0, 1, 10, 11, 2 and so on.
void warn_of_numbers_as_names(const std::vector<std::string>& trained, const Location& place);

void warn_of_class_count(const std::vector<std::string>& names, int64_t model_classes, const Location& place);

}  // namespace hookline
