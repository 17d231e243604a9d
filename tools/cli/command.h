#pragma once

#include <exception>
#include <functional>
#include <string>
#include <vector>

#include <hookline/core/registry.h>

/// Runs the hookline command, and returns its exit status. `program` starts it again, for `--nproc`. `explain` sees an
/// error before its message is printed.
int run_command(const std::vector<std::string>& program, const std::vector<std::string>& words,
                hookline::Host* host = nullptr,
                const std::function<void(const std::exception_ptr&)>& explain = nullptr);
