#include <hookline/core/device_copies.h>

#include <ATen/ops/empty.h>
#include <c10/core/impl/VirtualGuardImpl.h>

namespace hookline {
namespace {

struct HostOriginal final : c10::BackendMeta {
  HostOriginal(at::Tensor host, const at::Tensor& copy)
      : host(std::move(host)), data(copy.storage().data()), version(copy._version()) {}

  at::Tensor host;
  const void* data;
  int64_t version;
};

}  // namespace

at::Tensor upload(const at::Tensor& tensor, c10::Device device, bool pins) {
  if (!tensor.is_cpu() || device.is_cpu()) return tensor.to(device);
  const bool is_plain = tensor.layout() == at::kStrided && !tensor.is_nested();
  at::Tensor copy = (pins && is_plain ? tensor.pin_memory() : tensor).to(device, /*non_blocking=*/true);
  if (is_plain && tensor.is_contiguous())
    copy.unsafeGetTensorImpl()->set_backend_meta(c10::make_intrusive<HostOriginal>(tensor, copy));
  return copy;
}

at::Tensor on_host(const at::Tensor& tensor) {
  if (tensor.is_cpu()) return tensor;
  const at::TensorBase& base = tensor.is_view() ? tensor._base() : tensor;
  const auto* original = dynamic_cast<const HostOriginal*>(base.unsafeGetTensorImpl()->get_backend_meta());
  if (original == nullptr || original->data != tensor.storage().data() || original->version != tensor._version() ||
      original->host.dtype() != tensor.dtype())
    return tensor.cpu();
  const at::Tensor& host = original->host;
  return host.as_strided(tensor.sizes(), tensor.strides(), host.storage_offset() + tensor.storage_offset());
}

Download::Download(const at::Tensor& tensor) : host_(tensor.detach()) {
  if (tensor.is_cpu()) return;
  host_ = at::empty(tensor.sizes(), at::dtype(tensor.dtype()).pinned_memory(true)).copy_(host_, /*non_blocking=*/true);
  arrival_ = std::make_shared<c10::Event>(tensor.device().type());
  arrival_->record(current_stream(tensor.device()));
}

const at::Tensor& Download::get() const {
  if (arrival_) arrival_->synchronize();
  return host_;
}

c10::Stream current_stream(c10::Device device) { return c10::impl::VirtualGuardImpl(device.type()).getStream(device); }

}  // namespace hookline
