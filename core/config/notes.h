#pragma once

// What a config remembers of its bases and variables, for messages. Not part of the public API.

#include <filesystem>

#include <hookline/core/config/node.h>

namespace hookline {

/// The key under which the converter of Python recipes, which merges their bases itself, says what it saw.
inline constexpr std::string_view kConverterNotes = "__notes__";

/// Call it before `dict` takes the value for `key`. If that changes the type of a component, an error about one of its
/// other options will say that the option was meant for the old type, and how to drop it.
void note_new_type(ConfigNode& dict, std::string_view key, const Value& value, bool is_from_file);

/// Moves the converter's notes from under their key to the values that they are about.
/// Returns the files of its bases.
std::vector<std::filesystem::path> take_converter_notes(ConfigNode& root);

/// Warns of each variable of a Python recipe that was changed after the options that have been read took its value.
HOOKLINE_API void warn_of_late_variables(const Config& config);

}  // namespace hookline
