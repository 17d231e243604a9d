#include <hookline/parallel/disk_offload.h>

#include <cstring>
#include <fcntl.h>
#include <filesystem>
#include <unistd.h>

#include <hookline/core/log.h>
#include <hookline/core/mapped_tensor.h>
#include <hookline/core/scope_exit.h>

namespace hookline {
namespace {

/// A model of this size never sees the disk.
constexpr int64_t kBytesInMemory = 64 << 20;

/// The callbacks are plain functions. LibTorch hands them on to its own threads, which have none of these.
thread_local DiskOffload* current_offload = nullptr;

std::filesystem::path temporary_folder() {
  const char* folder = std::getenv("TMPDIR");
  return folder != nullptr && *folder != '\0' ? folder : "/tmp";
}

}  // namespace

bool move_to_disk(const at::Tensor& tensor, bool keeps_values) {
  const c10::Storage& storage = tensor.storage();
  const auto bytes = static_cast<int64_t>(storage.nbytes());
  std::string name = temporary_folder() / "hookline_XXXXXX";
  const int file = mkostemp(name.data(), O_CLOEXEC);
  if (file < 0) return false;
  unlink(name.c_str());
  const ScopeExit close_file([&] { close(file); });
  if (posix_fallocate(file, 0, bytes) != 0) return false;
  const at::Tensor mapped = map_shared(file, bytes);
  if (keeps_values) std::memcpy(mapped.data_ptr(), storage.data(), bytes);
  storage.set_data_ptr_noswap(std::move(mapped.storage().mutable_data_ptr()));
  drop_pages(tensor);
  return true;
}

DiskOffload::DiskOffload() {
  const auto start = [](const at::RecordFunction& call) -> std::unique_ptr<at::ObserverContext> {
    if (current_offload != nullptr) current_offload->before(call);
    return nullptr;
  };
  const auto end = [](const at::RecordFunction& call, at::ObserverContext* /*context*/) {
    if (current_offload != nullptr) current_offload->after(call);
  };
  callback_ = at::addThreadLocalCallback(
      at::RecordFunctionCallback(start, end).needsInputs(true).needsOutputs(true).scopes({at::RecordScope::FUNCTION}));
  current_offload = this;
}

DiskOffload::~DiskOffload() {
  current_offload = nullptr;
  at::removeCallback(callback_);
  drop_used();
}

void DiskOffload::drop_used() { std::ranges::for_each(std::exchange(used_, {}), drop_pages); }

void DiskOffload::before(const at::RecordFunction& call) {
  if (depth_++ > 0) return;
  drop_used();
  for (const c10::IValue& input : call.inputs()) {
    if (input.isTensor() && is_mapped(input.toTensor())) used_.emplace_back(input.toTensor());
  }
}

// Only after an outermost operator, since one in progress has pointers into its tensors.
void DiskOffload::after(const at::RecordFunction& call) {
  const ScopeExit leave([&] { --depth_; });  // Last, so that the operators below count as inner ones.
  if (depth_ > 1) return;
  const std::string_view name = call.name();
  for (const c10::IValue& output : call.outputs()) {
    const at::Tensor tensor = output.isTensor() ? output.toTensor() : at::Tensor();
    if (!has_room_ || name.ends_with('_') || !tensor.defined() || !tensor.is_cpu() || !tensor.has_storage() ||
        is_mapped(tensor))
      continue;
    const c10::Storage& storage = tensor.storage();
    const auto bytes = static_cast<int64_t>(storage.nbytes());
    if (bytes < kLeastMappedBytes || storage.use_count() > 1 || !storage.resizable()) continue;  // Those are not new.
    if (bytes_in_memory_ + bytes <= kBytesInMemory) {
      bytes_in_memory_ += bytes;
    } else if (move_to_disk(tensor, /*keeps_values=*/!name.starts_with("aten::empty"))) {
      used_.emplace_back(tensor);
    } else {
      has_room_ = false;
      log_warning(temporary_folder().string(),
                  ": is missing, full or not writable, so the rest of the model is built in memory; set TMPDIR to a "
                  "folder with room for it");
    }
  }
}

}  // namespace hookline
