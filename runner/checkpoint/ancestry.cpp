#include <hookline/runner/checkpoint/ancestry.h>

#include <algorithm>
#include <random>

#include <hookline/core/json.h>
#include <hookline/core/log.h>
#include <hookline/formats/pth.h>
#include <hookline/runner/checkpoint.h>

namespace hookline {
namespace {

namespace fs = std::filesystem;

/// Where a file has no id, its seed is the best sign of its run.
std::string run_id_of(const Value& contents) {
  const Value& id = contents.get("hookline").get("run_id");
  return id.is(Value::Kind::text) ? id.text() : "seed " + to_json(contents.get("meta").get("seed"));
}

/// Null if it cannot be read.
Value read_without_tensors(const fs::path& file) {
  try {
    return read_pth(file, Tensors::skip);
  } catch (const Error&) {
    return nullptr;
  }
}

bool belongs_to(const Value& contents, const Dict& ancestry) {
  const Value& iter = contents.get("meta").get("iter");
  const Value* last = ancestry.find(run_id_of(contents));
  return last != nullptr && last->is_number() && iter.is_number() && iter.real() <= last->real();
}

bool is_numbered(std::string_view name, std::string_view prefix, std::string_view suffix = ".pth") {
  return name.starts_with(prefix) && name.ends_with(suffix) && name.size() > prefix.size() + suffix.size() &&
         name.find_first_not_of("0123456789", prefix.size()) >= name.size() - suffix.size();
}

}  // namespace

std::string make_run_id(const std::string& timestamp) {
  return concat(timestamp, '-', std::hex, std::random_device()());
}

Dict ancestry_of(const Value& contents) {
  const Value& earlier = contents.get("hookline").get("ancestry");
  Dict ancestry = earlier.is(Value::Kind::dict) ? earlier.dict() : Dict();
  ancestry.set(run_id_of(contents), contents.get("meta").get("iter"));
  return ancestry;
}

bool is_ancestor(const fs::path& file, const Dict& ancestry) {
  return belongs_to(read_without_tensors(file), ancestry);
}

void delete_old_checkpoints(const fs::path& newest, std::string_view prefix, int64_t kept) {
  delete_old_checkpoints(newest, prefix, ".pth", kept);
}

void delete_old_checkpoints(const fs::path& newest, std::string_view prefix, std::string_view suffix, int64_t kept) {
  const Dict ancestry = ancestry_of(read_without_tensors(newest));
  std::vector<std::string> damaged;
  for (const fs::path& file : list_checkpoints(newest.parent_path(), damaged)) {
    const std::string name = file.filename();
    const bool is_periodic = is_numbered(name, prefix, suffix);
    if (name == newest.filename() || !(is_periodic || is_numbered(name, "epoch_") || is_numbered(name, "iter_")))
      continue;
    const Value contents = read_without_tensors(file);
    const bool counts = is_periodic || contents.get("hookline").get("is_unscheduled") == Value(true);
    std::error_code problem;
    if (counts && belongs_to(contents, ancestry) && --kept <= 0) fs::remove(file, problem);
    if (problem) log_warning(file.string(), ": cannot be deleted: ", problem.message());
  }
}

}  // namespace hookline
