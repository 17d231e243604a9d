#include <hookline/recipe/dialects/upstream_options.h>

#include <algorithm>
#include <fnmatch.h>

#include <hookline/core/json.h>

namespace hookline {
namespace {

enum class Otherwise : uint8_t { ignored, hosted, refused };

struct UpstreamOption {
  /// Patterns, separated by '|', for a type or for what a dict without one belongs to.
  const char* owners;
  /// Separated by spaces.
  const char* keys;
  /// The values besides null that ask for what we do, as the items of a JSON list.
  const char* usual;
  Otherwise otherwise;
  const char* reason;
};

const std::vector<UpstreamOption>& upstream_options() {
  using enum Otherwise;
  constexpr const char* kLoaders = "a loader|data|*_dataloader";
  constexpr const char* kDatasets = "*Dataset*|ImageNet*|ImageLists|CIFAR*|*MNIST|CUB|Subset";
  constexpr const char* kFixedDatasets = "CIFAR*|*MNIST|CUB";
  constexpr const char* kOperations =
      "AutoContrast|Equalize|Invert|Solarize*|Posterize|Brightness|Contrast|ColorTransform|Sharpness|Shear|Translate|"
      "Rotate|Cutout|GaussianBlur";
  constexpr const char* kResNets = "*ResNe*|UNet";
  constexpr const char* kVits = "*VisionTransformer|DeiT3";
  constexpr const char* kNeedsPython = "run python -m hookline";
  static const std::vector<UpstreamOption> options{
      {"*", "file_client_args backend_args", R"({}, {"backend": "disk"}, {"backend": "local"})", refused,
       "files are on a disk, so mount the storage"},
      // Hooks and runners.
      {"CheckpointHook", "save_param_scheduler", "true", ignored, "schedulers are always saved, in a few bytes"},
      {"CheckpointHook", "create_symlink", "true", ignored, "latest.pth is always linked"},
      {"CheckpointHook", "published_keys", "[]", refused, "set export_safetensors for a file of the weights alone"},
      {"SyncBuffersHook", "distributed", "true", ignored, "it acts if there are several ranks"},
      {"ProfilerHook", "activity_with_cpu", "true", hosted, "the trace has the runner's spans, and no operators"},
      {"ProfilerHook",
       "activities activity_with_cuda schedule on_trace_ready record_shapes profile_memory with_stack with_flops",
       R"(false, ["cpu", "cuda"])", hosted, "the trace has the runner's spans, and no operators"},
      {"*LoggerHook", "out_dir out_suffix keep_local",
       R"(true, [".log.json", ".log", ".py"], [".json", ".log", ".py", "yaml"])", ignored,
       "logs stay in the work folder"},
      {"*LoggerHook", "interval_exp_name", "1000", ignored, "the log's name tells the experiment"},
      {"LocalVisBackend", "save_dir img_save_dir config_save_file scalar_save_file",
       R"("vis_image", "config.py", "scalars.json")", hosted, "the log and the config go into the work folder"},
      {"LocalVisBackend", "name", "", ignored, "nothing looks a backend up by its name"},
      {"MlflowLoggerHook", "save_dir artifact_suffix tracked_config_keys artifact_location",
       R"([".json", ".log", ".py", "yaml"])", hosted, "numbers and params are sent, and no files"},
      {"ExportHook", "ckpt_filename_tmpl export_ckpt_filename_tmpl", R"("epoch_{}.pth", "epoch_{}_export.pt")", ignored,
       "EasyCV's script does not pass it on either"},
      {"EpochBasedRunner", "max_iters", "", refused, "this runner counts epochs, so set it to null"},
      {"IterBasedRunner", "max_epochs", "", refused, "this runner counts iterations, so set it to null"},
      {"EvalHook", "pre_eval efficient_test", "true, false", ignored, "each batch is scored at once"},
      {"EvalHook", "tmpdir", "", ignored, "the ranks exchange their results in memory"},
      {"EvalHook", "broadcast_bn_buffer", "true", ignored, "all ranks evaluate with rank 0's statistics"},
      {"EvalHook", "mode", R"("test")", refused, "an evaluation tests"},
      {"EvalHook", "flush_buffer", "true", ignored, "scores have a line of their own"},
      {"EvalHook", "test_fn", "", refused, "a config cannot hold a function"},
      {"*OptimizerConstructor", "dcn_offset_lr_mult", "1", ignored, "no built-in model has deformable convolutions"},
      {"Adagrad", "fused", "false", ignored, "it selects one of PyTorch's implementations, and ours is used"},
      // Loaders and datasets.
      {kLoaders, "round_up", "true", ignored,
       "the ranks must have as many batches, and an evaluation never counts the padding"},
      {kLoaders, "timeout worker_init_fn multiprocessing_context pin_memory_device in_order", R"(0, "", true)", ignored,
       "workers are threads, and their batches come in order"},
      {kLoaders, "num_gpus dist", "1", ignored, "the launcher decides the ranks"},
      {kLoaders, "num_batch_per_epoch", "", refused, "shorten the dataset with indices"},
      {kLoaders, "sampler_cfg", "", refused, "name it as sampler, at the top"},
      {kLoaders, "seed generator", "", refused, "the order comes from the run's seed, or else the sampler's"},
      {kLoaders, "disable_subprocess_warning", "false", ignored, "workers are threads"},
      {kLoaders, "train_collate_hooks", "[]", refused, kNeedsPython},
      {"*Sampler", "shuffle", "true", ignored, "the loader's decides, here and upstream"},
      {"*Sampler", "round_up", "true", ignored, "the ranks must have as many batches"},
      {"*Sampler", "selected_ratio", "0", refused, "an epoch has as many samples as the dataset, over all ranks"},
      {kLoaders, "replace", "false", refused, "an epoch has each sample once"},
      {kLoaders, "reuse_worker_cache", "false", ignored, "workers are threads"},
      {kDatasets, "filter_cfg", "{}", ignored, "upstream filters nothing in this dataset either"},
      {kDatasets, "max_refetch", "1000", ignored, "skip_broken tries up to 100 other images"},
      {kDatasets, "lazy_init serialize_data", "", ignored,
       "the list of images is always compact, and read at the start"},
      {"ConcatDataset", "ignore_keys", "[]", ignored, "only the classes of the datasets are compared"},
      {"*Dataset*|ImageNet*", "palette", "", ignored, "only masks have colours"},
      {"*Dataset*", "gt_seg_map_loader_cfg", "{}", refused, "set reduce_zero_label in the dataset"},
      {kFixedDatasets, "classes metainfo", "", ignored, "the dataset's own names are kept"},
      {"CIFAR*|*MNIST", "ann_file", R"("")", ignored, "upstream never reads it either"},
      {"*MNIST", "download", "false", ignored, "tools/get_data.sh fetches Fashion-MNIST"},
      {"ImageLists", "split_huge_listfile_byrank split_label_balance cache_path", R"(false, "data/")", ignored,
       "every rank keeps the whole list, compactly"},
      // Steps.
      {"Resize|Random*Resize|CenterCrop", "clip_object_border", "true", ignored, "boxes stay within the image"},
      {"Random*Resize", "resize_type", R"("Resize")", refused, kNeedsPython},
      {"Random*Resize", "min_size", "", refused, kNeedsPython},
      {"Resize", "max_size", "", refused, "it needs a size of one number"},
      {"CenterCrop", "crop_padding interpolation backend", R"(32, "bilinear", "cv2")", ignored,
       "it needs efficientnet_style, here and upstream"},
      {"RandomResizedCrop", "crop_padding min_covered", "32, 0.1", ignored,
       "it needs efficientnet_style, here and upstream"},
      {"RandomFlip", "swap_seg_labels", "[]", refused, kNeedsPython},
      {"RandomGrayscale", "color_format", R"("bgr", "rgb")", refused, "give it BGR or RGB"},
      {"RandomRotate|RandomAffine", "auto_bound expand", "false", refused, "the image keeps its size, so pad it first"},
      {"LoadAnnotations", "imdecode_backend", R"("pillow")", ignored, "a palette's indices are kept, as by Pillow"},
      {kOperations, "magnitude_range magnitude_level magnitude_std total_level", "0, 10", ignored,
       "it needs an operation with a magnitude, and a magnitude_range, here and upstream"},
      {kOperations, "random_negative_prob", "0, 0.5", ignored, "this operation has no sign, here or upstream"},
      {"PILToNumpy", "dtype", R"("uint8")", refused, "set to_float32 in LoadImageFromFile"},
      {"Compose", "profiling", "false", ignored, "the log has the loader's time"},
      {"PackInputs", "input_key", R"("img")", refused, "the image is the input"},
      {"PackInputs", "algorithm_keys", "[]", ignored, "every field of a sample is kept"},
      {"Collect", "meta_keys", "", ignored, "a sample has only tensors"},
      // Models and metrics.
      {kResNets, "dcn plugins frelu", "false, []", refused, kNeedsPython},
      {kResNets, "stage_with_dcn", "[false, false, false, false]", ignored, "it needs dcn, here and upstream"},
      {"UNet|InterpConv|DeconvModule", "scale_factor", "2", refused, "the decoder doubles the size"},
      {"InterpConv", "stride conv_cfg", "1", refused, "the decoder doubles the size, with a plain convolution"},
      {"MobileNetV2", "inverted_residual_setting round_nearest", "8", refused, kNeedsPython},
      {kVits, "qk_scale attn_drop_rate norm_layer", "0", refused, kNeedsPython},
      {kVits, "padding dilation conv_type norm_cfg init_cfg kernel_size bias", R"("corner", 1, "Conv2d")", refused,
       "of patch_cfg, only stride is built in"},
      {"*BN*", "track_running_stats", "true", refused, kNeedsPython},
      {"IN*", "track_running_stats", "false", refused, kNeedsPython},
      {"IN*", "momentum", "0.1", ignored, "it keeps no statistics"},
      {"MultiLabel*Head", "thr", "0.5", ignored, "the metric has a thr of its own, which upstream's scores go by too"},
      {"EncoderDecoder", "neck", "", refused, kNeedsPython},
      {"SegDataPreProcessor", "batch_augments", "", refused, kNeedsPython},
      {"CrossEntropyLoss|LabelSmoothLoss", "pos_weight label_ceil", "false", ignored,
       "it needs use_sigmoid, here and upstream"},
      {"FocalLoss", "use_sigmoid", "true", refused, "upstream refuses it too"},
      {"FocalLoss", "activated", "false", refused, "a head gives logits"},
      {"CrossEntropyLoss", "use_mask", "false", refused, "it is for a detector's masks"},
      {"CrossEntropyLoss", "loss_name avg_non_ignore", R"("loss_ce", false)", ignored,
       "a classifier has one loss, and ignores no label"},
      {"LabelSmoothLoss", "with_cls", "false", refused, "set with_fc in the head"},
      {"LabelSmoothLoss", "embedding_size", "512", ignored, "it needs with_cls, here and upstream"},
      {"DiceLoss", "use_sigmoid activate naive_dice eps", "", ignored, "MMSegmentation 0.x never reads it"},
      {"Accuracy", "neck_num", "", refused, "a classifier has one head"},
      {"Accuracy|*Metric|AveragePrecision|ConfusionMatrix", "collect_device collect_dir", R"("cpu")", ignored,
       "the ranks exchange their counts in memory"},
      {"IoUMetric", "output_dir format_only keep_results", "false", hosted, "hookline predict writes masks"}};
  return options;
}

bool matches_owner(const char* patterns, const std::string& owner) {
  return std::ranges::any_of(split(patterns, '|'), [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), owner.c_str(), 0) == 0;
  });
}

}  // namespace

UnreadKeyHandler::Handler upstream_options_handler(bool can_host) {
  return [can_host](const std::string& owner, const Config& dict, const std::string& key) {
    const auto option = std::ranges::find_if(upstream_options(), [&](const UpstreamOption& known) {
      return contains(concat(' ', known.keys, ' '), concat(' ', key, ' ')) && matches_owner(known.owners, owner);
    });
    if (option == upstream_options().end()) return false;
    const Value value = dict.unread(key).peek();
    if (value.is_null() || std::ranges::count(parse_json(concat('[', option->usual, ']')).list(), value) > 0)
      return true;
    if (option->otherwise == Otherwise::refused || (option->otherwise == Otherwise::hosted && can_host))
      dict.locate(key).fail("is not supported; ", option->reason);
    dict.locate(key).warn("has no effect; ", option->reason);
    return true;
  };
}

}  // namespace hookline
