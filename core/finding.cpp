#include <hookline/core/finding.h>

#include <utility>

#include <hookline/core/log.h>

namespace hookline {
namespace {

FindingDiversion::Receiver& finding_receiver() {
  thread_local FindingDiversion::Receiver receiver;
  return receiver;
}

}  // namespace

Error::Error(const Finding& finding) : runtime_error(finding.text()), finding_(std::make_shared<Finding>(finding)) {}

Finding Finding::of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const Error& ours) {
    return ours.finding() != nullptr ? *ours.finding() : Finding{.message = ours.what()};
  } catch (...) {
    return {.message = message_of(error)};
  }
}

std::string Finding::text() const {
  return concat(origin, origin.empty() ? "" : ": ", key, key.empty() ? "" : ": ", message);
}

void Location::report(Finding::Kind kind, std::string message) const {
  const Finding finding{key, std::move(message), origin, kind};
  if (finding_receiver()) return finding_receiver()(finding);
  log_line(kind == Finding::Kind::changed ? LogLevel::info : LogLevel::warning, finding.text());
}

void Location::rethrow() const {
  const Finding finding{key, message_of(std::current_exception()), origin};
  try {
    throw;
  } catch (const ConfigError&) {
    std::throw_with_nested(ConfigError(finding));
  } catch (...) {
    std::throw_with_nested(Error(finding));
  }
}

FindingDiversion::FindingDiversion(Receiver receiver)
    : outer_(std::exchange(finding_receiver(), std::move(receiver))) {}
FindingDiversion::~FindingDiversion() { finding_receiver() = std::move(outer_); }

}  // namespace hookline
