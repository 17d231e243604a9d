#pragma once

// Which checkpoints are a run's own. Not part of the public API.

#include <filesystem>
#include <string>

#include <hookline/core/value.h>

namespace hookline {

// A run gets a new id each time it starts or is resumed. Its ancestry maps its own id and its earlier ones to the last
// iteration that it shares with each. So what an earlier start did after the point of a resume is another run's.

std::string make_run_id(const std::string& timestamp);

/// `contents` are those of a checkpoint, with or without its tensors.
Dict ancestry_of(const Value& contents);

/// Whether the file is a sound checkpoint that belongs to this ancestry.
bool is_ancestor(const std::filesystem::path& file, const Dict& ancestry);

}  // namespace hookline
