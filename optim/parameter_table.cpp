#include <hookline/optim/parameter_table.h>

#include <unordered_map>

#include <ATen/ops/empty_like.h>

#include <hookline/core/mapped_tensor.h>
#include <hookline/core/model.h>
#include <hookline/optim/precision.h>
#include <hookline/parallel/disk_offload.h>
#include <hookline/parallel/master_weights.h>
#include <hookline/parallel/module_kind.h>

namespace hookline {
namespace {

namespace nn = torch::nn;

template <class Visitor>
void visit_modules(const nn::Module& module, const std::string& prefix, const Visitor& visit) {
  visit(module, prefix);
  for (const auto& child : module.named_children()) visit_modules(*child.value(), prefix + child.key() + ".", visit);
}

/// Parameters that were built on disk stay there, since only FSDP's shards of them need fit the device.
void move_to_device(Model& model, c10::Device device) {
  std::vector<std::pair<at::Tensor, at::Tensor>> on_disk;
  for (const at::Tensor& parameter : model.parameters()) {
    if (!is_mapped(parameter) || device.is_cpu()) continue;
    on_disk.emplace_back(parameter, parameter.variable_data());
    parameter.set_data(at::empty({0}, parameter.options()));
  }
  model.to(device);
  for (const auto& [parameter, data] : on_disk) parameter.set_data(data);
}

}  // namespace

std::string WeightMismatch::describe() const {
  constexpr size_t kMostShown = 8;
  std::vector<std::string> parts;
  if (!missing.empty()) parts.push_back("missing keys: " + join(missing, ", ", kMostShown));
  if (!unexpected.empty()) parts.push_back("unexpected keys: " + join(unexpected, ", ", kMostShown));
  if (!misshapen.empty()) parts.push_back("misshapen keys: " + join(misshapen, ", ", kMostShown));
  return join(parts, "; ");
}

ParameterTable::ParameterTable(Model& model, c10::Device device, bool channels_last) : model_(&model) {
  move_to_device(model, device);
  std::unordered_map<const void*, size_t> seen;
  visit_modules(model, "", [&](const nn::Module& module, const std::string& prefix) {
    const ModuleKind kind = kind_of(module);
    for (const auto& item : module.named_parameters(/*recurse=*/false)) {
      const at::Tensor& value = item.value();
      if (channels_last && value.dim() == 4 && is_conv2d(module)) {
        const bool was_on_disk = is_mapped(value);
        value.set_data(value.detach().to(value.options(), false, true, at::MemoryFormat::ChannelsLast));
        if (was_on_disk) move_to_disk(value);
      }
      const auto [index, is_new] = seen.emplace(value.unsafeGetTensorImpl(), parameters_.size());
      if (is_new)
        parameters_.push_back({.name = prefix + item.key(), .index = parameters_.size(), .kind = kind, .value = value});
      index_of_.set(prefix + item.key(), index->second);
      kinds_.set(prefix + item.key(), kind);
    }
    for (const auto& item : module.named_buffers(/*recurse=*/false)) {
      buffers_.set(prefix + item.key(), item.value());
      kinds_.set(prefix + item.key(), kind);
    }
  });
}

const TensorMap& ParameterTable::buffers() const {
  std::optional<TensorMap> now = model_->reassigned_buffers();
  if (!now) return buffers_;
  for (const auto& [name, buffer] : buffers_) {
    if (!now->contains(name)) kinds_.erase(name);
  }
  buffers_ = std::move(*now);
  for (const auto& [name, buffer] : buffers_) {
    if (!kinds_.contains(name)) kinds_.set(name, ModuleKind::other);
  }
  ++reassignments_;
  return buffers_;
}

int64_t ParameterTable::reassignments() const {
  buffers();
  return reassignments_;
}

bool ParameterTable::model_writes_buffers() const { return model_->writes_buffers(); }

void ParameterTable::apply(const Precision& precision) {
  const auto is_halved = [&](const at::Tensor& tensor, ModuleKind kind) {
    return precision.half_weights && tensor.scalar_type() == at::kFloat &&
           !(precision.keep_batchnorm_fp32 && kind == ModuleKind::batch_norm);
  };
  for (Parameter& parameter : parameters_) {
    if (!is_halved(parameter.value, parameter.kind)) continue;
    parameter.halve(precision.dtype, precision.master_weights);
    halved_.insert(parameter.name);
  }
  for (const auto& [name, buffer] : buffers()) {
    // A single number takes the type of what it meets, and may be a counter or a scale.
    if (!is_halved(buffer, kinds_.at(name)) || buffer.dim() == 0) continue;
    original_buffers_.set(name, buffer.variable_data());
  }
  for (const auto& [name, original] : original_buffers_) buffers_.at(name).set_data(original.to(precision.dtype));
}

at::Tensor ParameterTable::full_precision_buffer(std::string_view name) const {
  const at::Tensor& buffer = buffers_.at(name);
  const at::Tensor* original = original_buffers_.find(name);
  if (original == nullptr || original->sizes() != buffer.sizes() || !c10::isReducedFloatingType(buffer.scalar_type()))
    return upcast(buffer);
  at::Tensor merged = original->clone();
  copy_changes(buffer.detach(), merged);
  return merged;
}

void ParameterTable::restore_model() {
  for (const auto& [name, buffer] : buffers()) {
    if (original_buffers_.contains(name)) buffer.set_data(full_precision_buffer(name).detach());
  }
  for (Parameter& parameter : parameters_) {
    parameter.clear_grad();
    const bool is_halved = halved_.contains(parameter.name);
    if (!is_halved && !parameter.is_sharded()) continue;
    parameter.update_master();
    const at::Tensor& value = parameter.value;
    const at::Tensor full = parameter.full_tensor(parameter.weight().detach().to(value.device()));
    value.set_data(at::empty_like(value, is_halved ? at::kFloat : value.scalar_type()).copy_(full));
    parameter.master.reset();
    parameter.shard_world = nullptr;
  }
  halved_.clear();
  original_buffers_ = {};
}

at::Tensor ParameterTable::find_tensor(std::string_view name) const {
  if (const size_t* index = index_of_.find(name)) return parameters_[*index].value;
  return buffers_.contains(name) ? buffers_.at(name) : at::Tensor();
}

Dict ParameterTable::collect(Completion complete) const {
  buffers();
  Dict entries;
  for (const auto& [name, kind] : kinds_) {
    if (!index_of_.contains(name)) {
      entries.set(name, full_precision_buffer(name));
      continue;
    }
    const Parameter& parameter = parameters_[index_of_.at(name)];
    parameter.update_master();
    entries.set(name, name == parameter.name ? Value((parameter.*complete)(upcast(parameter.weight())))
                                             : Value(entries.at(parameter.name)));
  }
  return entries;
}

Dict ParameterTable::state_dict() const { return collect(&Parameter::full_tensor); }
Dict ParameterTable::state_dict_for_saving() const { return collect(&Parameter::for_saving); }

WeightMismatch ParameterTable::compare(const Dict& state_dict) const {
  buffers();
  WeightMismatch mismatch;
  for (const auto& [name, kind] : kinds_) {
    const Value* saved = state_dict.find(name);
    const at::Tensor own = find_tensor(name);
    if (saved == nullptr) {
      // Files from before PyTorch 0.4.1 lack this counter, and PyTorch does not miss it either.
      if (!name.ends_with("num_batches_tracked")) mismatch.missing.push_back(name);
    } else if (saved->is(Value::Kind::tensor) && saved->tensor().sizes() == own.sizes()) {
      ++mismatch.matched;
    } else {
      mismatch.misshapen.push_back(
          concat(name, " (", saved->describe(), " in the file, ", own.sizes(), " in the model)"));
    }
  }
  for (const auto& [name, saved] : state_dict) {
    if (!kinds_.contains(name) && !name.ends_with("_extra_state")) mismatch.unexpected.push_back(name);
  }
  return mismatch;
}

void ParameterTable::load(const Dict& state_dict) {
  buffers();
  for (const auto& [name, saved] : state_dict) {
    const at::Tensor own = find_tensor(name);
    if (!own.defined() || !saved.is(Value::Kind::tensor) || saved.tensor().sizes() != own.sizes()) continue;
    if (index_of_.contains(name)) {
      at(name).set_weight(saved.tensor());
    } else {
      own.detach().copy_(saved.tensor());
      if (original_buffers_.contains(name))
        original_buffers_.set(name, saved.tensor().to(own.device(), at::kFloat, false, true));
    }
  }
}

}  // namespace hookline
