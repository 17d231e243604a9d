#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>

#include <hookline/core/value.h>

namespace hookline {

/// With `map`, the large ones stay in the file until they are used, as with `torch.load(mmap=True)`.
enum class Tensors : uint8_t { skip, load, map };

/// Reads what `torch.save` wrote, in the zip format or the one before PyTorch 1.6, or a safetensors file, which gives
/// a dict of tensors. Tensors arrive on the CPU. Foreign objects become null, and nothing from the file is executed.
/// With Tensors::skip they become null too, and their checksums are not verified.
HOOKLINE_API Value read_pth(const std::filesystem::path& file, Tensors tensors = Tensors::load);

/// Writes a zip-format file for `torch.load(weights_only=True)`. It appears whole or not at all.
/// `fetch` is asked for the data of each tensor on the meta device, one at a time.
HOOKLINE_API void write_pth(const std::filesystem::path& file, const Value& value,
                            const std::function<at::Tensor(const at::Tensor&)>& fetch = nullptr);

}  // namespace hookline
