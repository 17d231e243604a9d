#include <hookline/runner/checkpoint/writer.h>

#include <algorithm>

#include <hookline/core/log.h>
#include <hookline/formats/atomic_file.h>
#include <hookline/formats/pth.h>
#include <hookline/runner/checkpoint/exchange.h>

namespace hookline {
namespace {

void write(Dict contents, const CheckpointRequest& request, const Fetch& fetch) {
  if (!request.save_optimizer) contents.erase("optimizer");
  write_pth(request.file, contents, fetch);
  const std::filesystem::path link = request.file.parent_path() / "latest.pth";
  if (request.is_latest && request.file != link && !replace_symlink(link, request.file.filename())) {
    log_warning(link.string(), ": cannot be made a symbolic link; --auto-resume does not need it");
  }
  if (request.on_written) request.on_written();
}

}  // namespace

void CheckpointWriter::submit(const Checkpoint& live, const Dict& local, std::vector<CheckpointRequest> requests) {
  wait();
  Checkpoint wanted = live;
  if (std::ranges::none_of(requests, &CheckpointRequest::save_optimizer)) wanted.optimizer = nullptr;
  // The latest comes last, as its hooks' state takes for granted that the others, such as a new best, exist.
  std::ranges::stable_partition(requests, std::not_fn(&CheckpointRequest::is_latest));
  Snapshot taken = Snapshot::take(wanted.to_value(), local, world_);
  const bool must_wait = taken.has_live_shards;
  ++submitted_;
  next_latest_ = requests.back().is_latest ? requests.back().file : latest_;
  writing_ = std::async(std::launch::async, [&world = world_, taken = std::move(taken), requests]() mutable {
    const Snapshot snapshot = std::move(taken);  // Freed when the write ends, and not when the future does.
    exchange_snapshots(snapshot, world, [&](const Dict& contents, const Fetch& fetch) {
      for (const CheckpointRequest& request : requests) write(contents, request, fetch);
    });
  });
  if (must_wait) writing_.wait();
}

void CheckpointWriter::poll() {
  if (writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) wait();
}

void CheckpointWriter::wait() {
  if (!writing_.valid()) return;
  writing_.get();
  latest_ = next_latest_;
}

}  // namespace hookline
