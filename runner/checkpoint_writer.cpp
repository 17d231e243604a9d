#include <hookline/runner/checkpoint_writer.h>

#include <algorithm>
#include <unordered_map>

#include <ATen/ops/empty.h>

#include <hookline/core/log.h>
#include <hookline/formats/atomic_file.h>
#include <hookline/formats/pth.h>

namespace hookline {
namespace {

/// A copy that training cannot change, on the CPU. Tied weights stay tied.
class Snapshot {
 public:
  Value of(const Value& live) {
    if (live.is(Value::Kind::tensor)) return of(live.tensor());
    if (live.is(Value::Kind::list)) {
      List items;
      for (const Value& item : live.list()) items.push_back(of(item));
      return {std::move(items), live.form()};
    }
    if (!live.is(Value::Kind::dict)) return live;
    Dict members;
    for (const auto& [key, member] : live.dict()) members.set(key, of(member));
    return {std::move(members), live.form()};
  }

 private:
  at::Tensor of(const at::Tensor& live) {
    at::Tensor& copy = copies_[live.unsafeGetTensorImpl()];
    if (!copy.defined()) copy = at::empty(live.sizes(), live.scalar_type()).copy_(live.detach().to_dense());
    return copy;
  }

  std::unordered_map<const void*, at::Tensor> copies_;
};

void write(const Value& snapshot, const CheckpointRequest& request) {
  Dict contents = snapshot.dict();
  if (!request.save_optimizer) contents.erase("optimizer");
  write_pth(request.file, contents);
  const std::filesystem::path link = request.file.parent_path() / "latest.pth";
  if (request.is_latest && request.file != link && !replace_symlink(link, request.file.filename())) {
    log_warning(link.string(), ": cannot be made a symbolic link; --auto-resume does not need it");
  }
  if (request.on_written) request.on_written();
}

}  // namespace

void CheckpointWriter::submit(const Checkpoint& live, std::vector<CheckpointRequest> requests) {
  wait();
  Checkpoint wanted = live;
  if (std::ranges::none_of(requests, &CheckpointRequest::save_optimizer)) wanted.optimizer = nullptr;
  // The latest comes last, as its hooks' state takes for granted that the others, such as a new best, exist.
  std::ranges::stable_partition(requests, std::not_fn(&CheckpointRequest::is_latest));
  writing_ = std::async(std::launch::async, [snapshot = Snapshot().of(wanted.to_value()), requests]() mutable {
    const Value contents = std::move(snapshot);  // Freed when the write ends, and not when the future does.
    for (const CheckpointRequest& request : requests) write(contents, request);
  });
}

void CheckpointWriter::poll() {
  if (writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) wait();
}

void CheckpointWriter::wait() {
  if (writing_.valid()) writing_.get();
}

}  // namespace hookline
