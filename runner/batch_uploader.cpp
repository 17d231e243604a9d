#include <hookline/runner/batch_uploader.h>

#include <c10/core/StreamGuard.h>

#include <hookline/core/device_copies.h>

namespace hookline {

BatchUploader::BatchUploader(c10::Device device) {
  if (!device.is_cpu()) stream_ = c10::impl::VirtualGuardImpl(device.type()).getStreamFromGlobalPool(device);
}

void BatchUploader::operator()(Batch& batch) const {
  if (!stream_) return;
  const c10::Device device = stream_->device();
  const c10::Stream compute = current_stream(device);
  for (auto& [name, field] : batch) {
    if (!field.is_cpu() || field.layout() != at::kStrided || field.is_nested()) {
      field = field.to(device);
      continue;
    }
    const c10::StreamGuard on_own_stream(*stream_);
    field = upload(field, device, /*pins=*/false);  // That is up to the loader.
    field.record_stream(compute);                   // Or a later batch could get its memory while the model reads it.
  }
  c10::Event arrival(device.type());
  arrival.record(*stream_);
  arrival.block(compute);
}

}  // namespace hookline
