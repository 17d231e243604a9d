#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include <hookline/core/value.h>
#include <hookline/formats/pth.h>

namespace hookline {

/// The version of what stands under a checkpoint's "hookline" key. docs/checkpoints.md describes it.
inline constexpr int64_t kCheckpointFormat = 1;

/// A checkpoint in mmcv's layout.
struct HOOKLINE_API Checkpoint {
  /// Takes ours, mmcv's, EasyCV's and mmengine's, a bare `state_dict`, and safetensors. Removes a "module." prefix.
  static Checkpoint read(const std::filesystem::path& file);
  static Checkpoint read(const std::filesystem::path& file, Tensors tensors);

  Value to_value() const;

  Dict meta;
  Dict state_dict;
  /// Null if the optimizer was not saved.
  Value optimizer;
  /// The other top-level keys, "hookline" among them.
  Dict other;
};

struct CheckpointRequest {
  /// Relative to the checkpoint folder. The default is epoch_N.pth between epochs, and iter_N.pth otherwise.
  std::filesystem::path file;
  bool save_optimizer = true;
  /// Whether latest.pth should point at it.
  bool is_latest = true;
  /// Called on the writing thread once the file is safely on disk: the time to delete an older one.
  std::function<void()> on_written;
  /// Asked for by a signal, a stop or a failure. `max_keep_ckpts` counts such a file, whatever its name.
  bool is_unscheduled = false;
};

/// The checkpoints in a folder that a run could resume from, newest first. Unreadable files go to `damaged`, each with
/// its fault.
HOOKLINE_API std::vector<std::filesystem::path> list_checkpoints(const std::filesystem::path& folder,
                                                                 std::vector<std::string>& damaged);

/// Of the checkpoints that `newest` descends from, deletes those that come after the newest `kept`, itself included.
/// Only unscheduled ones count, and those called `prefix` + "N.pth".
HOOKLINE_API void delete_old_checkpoints(const std::filesystem::path& newest, std::string_view prefix, int64_t kept);
/// The same, for those called `prefix` + N + `suffix`.
HOOKLINE_API void delete_old_checkpoints(const std::filesystem::path& newest, std::string_view prefix,
                                         std::string_view suffix, int64_t kept);

}  // namespace hookline
