#pragma once

#include <ATen/record_function.h>

#include <hookline/core/api.h>

namespace hookline {

/// Lets a rank build a model that it cannot hold, for FSDP to shard. While one lives, large new CPU tensors of this
/// thread go to temporary files, once there are many, and only those that the current operator uses are in memory.
///
/// Building on the meta device would need a second initialisation, shard by shard. This way any constructor works as
/// it is, and draws the weights that it draws in one process.
class HOOKLINE_API DiskOffload {
 public:
  DiskOffload();
  DiskOffload(const DiskOffload&) = delete;
  DiskOffload& operator=(const DiskOffload&) = delete;
  ~DiskOffload();

 private:
  void before(const at::RecordFunction& call);
  void after(const at::RecordFunction& call);
  void drop_used();

  at::CallbackHandle callback_;
  int depth_ = 0;
  int64_t bytes_in_memory_ = 0;
  bool has_room_ = true;
  /// By the last operator. Its caller may go on to write to them, as a file's reader does.
  std::vector<at::Tensor> used_;
};

/// Moves a tensor's storage to a temporary file, and returns whether there was room.
bool move_to_disk(const at::Tensor& tensor, bool keeps_values = true);

}  // namespace hookline
