#include <hookline/core/problems.h>

#include <algorithm>
#include <utility>

#include <hookline/core/text.h>

namespace hookline {
namespace {

/// A file with more faults than this is no config, and each costs a search for the nearest spelling.
constexpr size_t kMostProblems = 200;

thread_local ProblemList* current_list = nullptr;

}  // namespace

ProblemList::ProblemList() : outer_(std::exchange(current_list, this)) {}
ProblemList::~ProblemList() { current_list = outer_; }

void ProblemList::add_finding(const Finding& finding) {
  if (std::ranges::count(messages_, finding.text()) > 0) return;
  messages_.push_back(finding.text());
  findings_.push_back(finding);
}

std::optional<ConfigError> attempt(const std::function<void()>& step) {
  try {
    step();
    return std::nullopt;
  } catch (const ConfigError& error) {
    if (current_list == nullptr || current_list->messages().size() >= kMostProblems) throw;
    current_list->add_finding(Finding::of(std::current_exception()));
    return error;
  }
}

ConfigErrors::ConfigErrors(std::vector<std::string> messages)
    : ConfigError(join(messages, "\n")), messages_(std::make_shared<std::vector<std::string>>(std::move(messages))) {
  for (const std::string& message : *messages_) findings_->push_back({.message = message});
}

ConfigErrors::ConfigErrors(const ProblemList& problems) : ConfigErrors(problems.messages()) {
  *findings_ = problems.findings();
}

}  // namespace hookline
