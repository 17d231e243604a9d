#pragma once

#include <string>
#include <string_view>

namespace hookline {

/// Respells what JSON configs take over from Python recipes, and keeps the line numbers: True, False and None, `#`
/// comments, a bare {{_base_.key}}, and the invisible characters that come along when one is pasted.
std::string respell_python_literals(std::string_view text);

}  // namespace hookline
