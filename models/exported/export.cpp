#include <hookline/models/exported/export.h>

#include <algorithm>
#include <unordered_map>

#include <ATen/autocast_mode.h>
#include <torch/nn/modules/batchnorm.h>

#include <hookline/core/log.h>
#include <hookline/formats/pt2.h>
#include <hookline/parallel/placeholder_module.h>
#include <hookline/parallel/sync_batch_norm.h>

namespace hookline {
namespace {

namespace nn = torch::nn;

/// The exporter traces a wrapper, whose child has this name.
constexpr std::string_view kTracedPrefix = "model.";

/// A real BatchNorm, so that SyncBN and PreciseBNHook find it. As a class of its own, no `init_cfg` names it.
struct ExportedNorm : nn::BatchNorm2dImpl {
  using BatchNorm2dImpl::BatchNorm2dImpl;
};

/// The Python module's tree, rebuilt around its tensors.
class ModuleTree {
 public:
  ModuleTree(nn::Module& root, const Value& description, const TensorMap& weights) {
    modules_.set("", &root);
    for (const Value& entry : description.at("modules").list()) add_module(entry);
    for (const Value& entry : description.at("tensors").list()) add_tensor(entry, weights);
    for (const Value& name : description.at("blocks").list()) {
      nn::Module& owner = *modules_.at(name.text());
      const std::shared_ptr<Block> block = mark_block(owner, owner.parameters());
      for (const at::Tensor& member : block->members()) {
        // A parameter that two blocks share belongs to neither.
        const auto [known, is_new] = block_of_.emplace(member.unsafeGetTensorImpl(), block.get());
        if (!is_new && known->second != block.get()) known->second = nullptr;
      }
    }
  }

  /// `constants` are those of one program. One that is a buffer is shared with the other program.
  GraphBindings bindings(const TensorMap& constants, const List& shared) {
    return {.state = [&](const std::string& traced) -> Graph::State {
              const std::string name = traced.starts_with(kTracedPrefix) ? traced.substr(kTracedPrefix.size()) : traced;
              if (std::ranges::count(shared, Value(name)) > 0 && !tensors_.contains(name))
                tensors_.set(name, constants.at(traced));
              if (!tensors_.contains(name)) return {.tensor = constants.at(traced)};
              const auto block = block_of_.find(tensors_.at(name).unsafeGetTensorImpl());
              return {.tensor = tensors_.at(name), .block = block != block_of_.end() ? block->second : nullptr};
            },
            .momentum =
                [this](const at::Tensor& mean) {
                  const auto norm = std::ranges::find_if(
                      norms_, [&](const auto& known) { return known->running_mean.is_same(mean); });
                  return norm != norms_.end() ? &(*norm)->options.momentum() : nullptr;
                }};
  }

 private:
  /// The module that has a dotted name, and the last piece of that.
  std::pair<nn::Module*, std::string> parent_of(const std::string& name) const {
    const size_t dot = name.rfind('.');
    return {modules_.at(name.substr(0, dot == std::string::npos ? 0 : dot)), name.substr(dot + 1)};
  }

  std::shared_ptr<nn::Module> make_module(const Value& entry) {
    const std::string& kind = entry.at("kind").text();
    if (kind != "batch_norm") {
      return std::make_shared<PlaceholderModule>(kind == "norm"               ? ModuleKind::other_norm
                                                 : kind == "depthwise_conv2d" ? ModuleKind::depthwise_conv
                                                                              : ModuleKind::other,
                                                 kind.ends_with("conv2d"));
    }
    // The file's tensors replace these, whatever their size.
    const auto options = nn::BatchNormOptions(1)
                             .affine(entry.at("affine").boolean())
                             .track_running_stats(entry.at("tracks").boolean())
                             .momentum(entry.at("momentum").real());
    if (entry.at("synchronized").boolean())
      return norms_.emplace_back(std::make_shared<SyncBatchNorm<ExportedNorm>>(options));
    return norms_.emplace_back(std::make_shared<ExportedNorm>(options));
  }

  void add_module(const Value& entry) {
    const auto [parent, name] = parent_of(entry.at("name").text());
    const Value& original = entry.get("same_as");
    const auto module = original.is_null() ? make_module(entry) : modules_.at(original.text())->shared_from_this();
    if (!parent->named_children().contains(name)) parent->register_module(name, module);
    modules_.set(entry.at("name").text(), module.get());
  }

  void add_tensor(const Value& entry, const TensorMap& weights) {
    const std::string& name = entry.at("name").text();
    const Value& original = entry.get("same_as");
    const bool is_trained = entry.get("trained") == Value(true);
    at::Tensor tensor = original.is_null() ? weights.at(concat(kTracedPrefix, name)) : tensors_.at(original.text());
    if (original.is_null()) {
      const bool has_own_memory = tensor.is_non_overlapping_and_dense() && tensor.storage().nbytes() == tensor.nbytes();
      tensor = has_own_memory ? tensor.variable_data() : tensor.clone();
    }
    const auto [owner, own_name] = parent_of(name);
    const bool is_buffer = entry.get("trained").is_null();
    const auto present =
        is_buffer ? owner->named_buffers(/*recurse=*/false) : owner->named_parameters(/*recurse=*/false);
    if (!present.contains(own_name)) {
      is_buffer ? owner->register_buffer(own_name, tensor) : owner->register_parameter(own_name, tensor, is_trained);
    } else if (original.is_null()) {
      present[own_name].set_data(tensor);  // One that a BatchNorm has made for itself.
      tensor = present[own_name].set_requires_grad(is_trained);
    } else if (!present[own_name].is_same(tensor)) {
      throw Error(concat(in_quotes(name), " is tied to a tensor of another BatchNorm, which is not supported"));
    }
    tensors_.set(name, tensor);
  }

  OrderedMap<nn::Module*> modules_;
  TensorMap tensors_;
  std::vector<std::shared_ptr<ExportedNorm>> norms_;
  std::unordered_map<const void*, const Block*> block_of_;
};

/// The run's precision speaks only of fp32 weights.
void report_other_types(const std::filesystem::path& file, const nn::Module& owner) {
  OrderedMap<std::vector<std::string>> names_by_type;
  bool trains_in_half = false;
  for (const auto& item : owner.named_parameters()) {
    const at::Tensor& weight = item.value();
    if (weight.scalar_type() == at::kFloat) continue;
    names_by_type[c10::toString(weight.scalar_type())].push_back(item.key());
    trains_in_half = trains_in_half || (weight.requires_grad() && c10::isReducedFloatingType(weight.scalar_type()));
  }
  for (const auto& [type, names] : names_by_type)
    log_info(file.string(), ": these weights are ", type, ", whatever the run's precision: ", join(names, ", ", 3));
  if (!trains_in_half) return;
  log_warning(file.string(), ": trains half-precision weights with no fp32 masters, so small updates are lost; export ",
              "module.float(), and choose the precision with opt_level and dtype");
}

/// Python code may read dtypes and autocast's state, so a mode may have been traced once for each setting.
std::string program_for(const std::string& mode, const Value& variants, c10::DeviceType device) {
  const Value& own = variants.get(c10::DeviceTypeName(device, /*lower_case=*/true));
  const char* precision = !at::autocast::is_autocast_enabled(device)              ? "float32"
                          : at::autocast::get_autocast_dtype(device) == at::kHalf ? "float16"
                                                                                  : "bfloat16";
  const Value& name = (own.is_null() ? variants.get("cpu") : own).get(precision);
  return name.is_null() ? mode : name.text();
}

}  // namespace

Export::Export(const std::filesystem::path& file, nn::Module& owner) : file_(file), owner_(owner) {
  try {
    const Pt2Archive archive(file);
    description_ = archive.extra("hookline.json");
    if (description_.is_null())
      throw Error("it has one graph, and training needs one for each mode; export the model with hookline_export");
    if (const int64_t format = description_.at("format").integer(); format > kExportFormat)
      throw Error(concat("its format is version ", format, " and this hookline reads up to ", kExportFormat,
                         "; upgrade hookline"));
    const Value training = archive.program("train");
    ModuleTree tree(owner, description_, archive.weights("train"));
    const auto read = [&](const std::string& name) {
      if (graphs_.contains(name)) return;
      const TensorMap constants = archive.constants(name);
      graphs_.set(name, read_graph(name == "train" ? training : archive.program(name), description_.at("inputs").list(),
                                   tree.bindings(constants, description_.at("unsaved_buffers").list())));
    };
    for (const char* mode : {"train", "eval"}) {
      read(mode);
      const Value& variants = description_.at(mode).get("variants");
      if (variants.is_null()) continue;
      for (const auto& [device, names] : variants.dict()) {
        for (const auto& [precision, name] : names.dict()) read(name.text());
      }
    }
    report_other_types(file, owner);
  } catch (...) {
    rethrow_with_context(file.string());
  }
}

TensorMap Export::run(const Batch& batch) const {
  const bool is_training = owner_.is_training();
  try {
    const std::string name = is_training ? "train" : "eval";
    const Value& mode = description_.at(name);
    if (count_samples(batch) < mode.at("smallest_batch").integer())
      throw Error(is_training
                      ? "it cannot train on a batch of one; set drop_last to true in train_dataloader, which skips an "
                        "epoch's short last batch, and keep the batch size above 1"
                      : "it cannot evaluate a batch of one; choose a batch size that leaves no single sample "
                        "over, or set drop_last to true in that loader");
    const c10::DeviceType device = graphs_.at(name).device_of(batch).type();
    const std::vector<at::Tensor> results = graphs_.at(program_for(name, mode.get("variants"), device)).run(batch);
    TensorMap outputs;
    for (size_t i = 0; i < results.size(); ++i) outputs.set(mode.at("outputs").list().at(i).text(), results[i]);
    return outputs;
  } catch (...) {
    rethrow_with_context(file_.string());
  }
}

std::optional<LayerDepth> Export::layer_depth(const std::string& parameter) const {
  const Value& depths = description_.get("layer_depths");
  if (depths.is_null()) return std::nullopt;
  const int count = value_cast<int>(depths.at("count"));
  const Value& layer = depths.at("layers").get(parameter);
  return LayerDepth{layer.is_null() ? count - 1 : value_cast<int>(layer), count};
}

std::vector<std::string> Export::no_weight_decay() const {
  std::vector<std::string> names;
  for (const Value& name : description_.at("no_weight_decay").list()) names.push_back(name.text());
  return names;
}

}  // namespace hookline
