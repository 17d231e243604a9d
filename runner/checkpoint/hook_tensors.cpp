#include <hookline/runner/checkpoint/hook_tensors.h>

#include <ATen/ops/empty.h>

#include <hookline/runner/checkpoint/snapshot.h>

namespace hookline {
namespace {

using Visit = std::function<void(const std::string& path, const at::Tensor&)>;

void visit_tensors(const Value& value, const std::string& path, const Visit& visit) {
  if (value.is(Value::Kind::tensor) && value.tensor().defined()) return visit(path, value.tensor());
  if (value.is(Value::Kind::dict)) {
    for (const auto& [key, member] : value.dict()) visit_tensors(member, concat(path, '/', key), visit);
  } else if (value.is(Value::Kind::list)) {
    for (size_t i = 0; i < value.list().size(); ++i) visit_tensors(value.list()[i], concat(path, '/', i), visit);
  }
}

const void* storage_key(const at::Tensor& tensor) {
  return tensor.defined() && tensor.has_storage() ? tensor.storage().unsafeGetStorageImpl() : nullptr;
}

/// Every tensor of the model that has data between iterations, under a name that finds it again.
TensorMap tensors_of_model(ParameterTable& parameters) {
  TensorMap tensors = parameters.buffers();
  for (const Parameter& parameter : parameters) {
    if (!parameter.is_sharded()) tensors.set(parameter.name, parameter.value);
    if (parameter.master.defined()) tensors.set(parameter.name + " master", parameter.master);
  }
  return tensors;
}

List as_list(c10::IntArrayRef numbers) { return {numbers.begin(), numbers.end()}; }

/// The view of `base`'s storage that the record describes. Undefined if that does not fit it, or `saved`.
at::Tensor view_as_recorded(const at::Tensor& base, const at::Tensor& saved, const Value& record) {
  std::vector<int64_t> strides;
  for (const Value& stride : record.at("strides").list()) strides.push_back(stride.integer());
  if (base.scalar_type() != saved.scalar_type() || Value(as_list(saved.sizes())) != record.at("sizes")) return {};
  try {
    return base.detach().as_strided(saved.sizes(), strides, record.at("offset").integer());
  } catch (const c10::Error&) {
    return {};
  }
}

/// An expanded tensor has each element several times, and can be written only once.
void copy_into(at::Tensor to, at::Tensor from) {
  for (int64_t dim = 0; dim < to.dim(); ++dim) {
    if (to.stride(dim) != 0 || to.size(dim) == 0) continue;
    to = to.narrow(dim, 0, 1);
    from = from.narrow(dim, 0, 1);
  }
  to.detach().copy_(from);
}

}  // namespace

Dict describe_hook_tensors(const Dict& states, ParameterTable& parameters) {
  std::map<const void*, std::pair<std::string, const void*>> of_model;
  for (const auto& [name, tensor] : tensors_of_model(parameters))
    of_model.emplace(storage_key(tensor), std::pair(name, tensor.unsafeGetTensorImpl()));
  std::map<const void*, int64_t> numbers;
  Dict records;
  visit_tensors(states, "", [&](const std::string& path, const at::Tensor& tensor) {
    if (tensor.is_meta() || storage_key(tensor) == nullptr) return;
    Dict record{{"is_cuda", tensor.is_cuda()},
                {"requires_grad", tensor.is_leaf() && tensor.requires_grad()},
                {"sizes", as_list(tensor.sizes())},
                {"strides", as_list(tensor.strides())},
                {"offset", tensor.storage_offset()}};
    if (const auto found = of_model.find(storage_key(tensor)); found != of_model.end()) {
      record.set("model", found->second.first);
      record.set("is_view", found->second.second != tensor.unsafeGetTensorImpl());
    } else if (tensor.use_count() > 2 || tensor.storage().use_count() > 1) {
      record.set("storage", numbers.emplace(storage_key(tensor), std::ssize(numbers)).first->second);
      record.set("length", tensor.storage().nbytes() / tensor.element_size());
    }
    records.set(path, record);
  });
  std::map<int64_t, int> users;
  for (const auto& [path, record] : records)
    ++users[record.get("storage").is_null() ? -1 : record.at("storage").integer()];
  for (auto& [path, record] : records) {
    if (record.get("storage").is_null() || users[record.at("storage").integer()] > 1) continue;
    // Such as one sample of a dataset, whose whole storage is not worth making again.
    Dict alone = record.dict();
    alone.erase("length");
    record = alone;
  }
  return records;
}

void HookTensors::expect(const Dict& states, const Value& records) {
  visit_tensors(states, "", [&](const std::string& path, const at::Tensor& tensor) {
    records_.emplace(tensor.unsafeGetTensorImpl(), std::pair(tensor, records.get(path)));
  });
}

void HookTensors::forget() {
  records_.clear();
  storages_.clear();
  written_.clear();
}

Value HookTensors::restore(const Value& saved, const std::function<Value()>& current) {
  bool has_tensors = false;
  visit_tensors(saved, "", [&](const std::string& /*path*/, const at::Tensor& /*tensor*/) { has_tensors = true; });
  if (!has_tensors) return saved;
  TensorMap held;
  visit_tensors(current(), "", [&](const std::string& path, const at::Tensor& tensor) { held.set(path, tensor); });
  std::map<const void*, at::Tensor> counterparts;
  visit_tensors(saved, "", [&](const std::string& path, const at::Tensor& tensor) {
    if (held.contains(path)) counterparts.emplace(tensor.unsafeGetTensorImpl(), held.at(path));
  });
  return map_tensors(saved, [&](const at::Tensor& tensor) {
    if (!tensor.defined()) return tensor;
    return restore_one(tensor, counterparts[tensor.unsafeGetTensorImpl()]);
  });
}

/// Only if it has the saved values: an average may have been loaded into the model in place of those.
at::Tensor HookTensors::view_of_model(const at::Tensor& saved, const Value& record) const {
  const TensorMap tensors = tensors_of_model(parameters_);
  const at::Tensor* base = tensors.find(record.at("model").text());
  const at::Tensor view = base != nullptr ? view_as_recorded(*base, saved, record) : at::Tensor();
  if (!view.defined() || !view.cpu().equal(saved)) return {};
  return record.at("is_view").boolean() ? view : *base;
}

bool HookTensors::can_write_into(const at::Tensor& current, const at::Tensor& saved) const {
  const void* storage = storage_key(current);
  if (storage == nullptr || current.is_meta() || written_.contains(storage) || current.sizes() != saved.sizes() ||
      current.scalar_type() != saved.scalar_type() || !current.is_non_overlapping_and_dense())
    return false;
  return std::ranges::none_of(tensors_of_model(parameters_),
                              [&](const auto& item) { return storage_key(item.second) == storage; });
}

at::Tensor HookTensors::restore_one(const at::Tensor& saved, const at::Tensor& current) {
  const auto found = records_.find(saved.unsafeGetTensorImpl());
  if (found == records_.end() || found->second.second.is_null())
    return current.defined() && !current.is_meta() ? saved.to(current.device()) : saved;
  const Value& record = found->second.second;
  if (!record.get("model").is_null()) {
    if (at::Tensor view = view_of_model(saved, record); view.defined()) return view;
  }

  const at::TensorOptions options = saved.options().device(record.at("is_cuda").boolean() ? device_ : at::kCPU);
  at::Tensor tensor;
  if (const Value& number = record.get("storage"); !number.is_null()) {
    // Written in place where that can be, since whoever else holds it may not be in the checkpoint.
    at::Tensor& first = storages_[number.integer()];
    const bool is_as_it_was = current.defined() && Value(current.storage_offset()) == record.at("offset");
    if (!first.defined() && is_as_it_was && can_write_into(current, saved)) {
      written_.insert(storage_key(current));
      first = current;
    }
    if (!first.defined() && !record.get("length").is_null())
      first = at::empty({record.at("length").integer()}, options);
    if (first.defined()) tensor = view_as_recorded(first, saved, record);
    if (tensor.defined() && current.defined() && current.is_set_to(tensor)) tensor = current;
  }
  if (!tensor.defined()) {
    Dict dense = record.dict();
    dense.set("offset", 0);
    tensor = view_as_recorded(at::empty({saved.numel()}, options), saved, dense);
    if (!tensor.defined() || !tensor.is_non_overlapping_and_dense()) tensor = at::empty(saved.sizes(), options);
  }
  copy_into(tensor, saved);
  if (record.at("requires_grad").boolean()) tensor.set_requires_grad(true);
  return tensor;
}

}  // namespace hookline
