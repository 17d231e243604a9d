#pragma once

// The conventions of torch.hub and of Hugging Face's hub.

#include <filesystem>
#include <string>

#include <hookline/core/api.h>

namespace hookline {

/// Where torch.hub, and so mmcv and mmengine, keep the download of this name.
HOOKLINE_API std::filesystem::path torch_hub_file(const std::string& name);

/// The start of the SHA-256 in a name like resnet18-f37072fd.pth, or "". It has eight digits or more, and is no date.
HOOKLINE_API std::string hash_in_name(const std::string& name);

/// Whether the URL has the scheme, host and port of https://huggingface.co, or of HF_ENDPOINT.
HOOKLINE_API bool is_on_hugging_face(const std::string& url);

/// HF_TOKEN, or the token that `hf auth login` has stored, or "".
std::string hugging_face_token();

}  // namespace hookline
