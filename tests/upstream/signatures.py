"""What a recipe can say to a toolbox: the parameters of its registered types, and the keys that its scripts read."""

import importlib
import inspect
import re
from dataclasses import dataclass, field

from small_recipes import IS_NEWER, package_folder

REQUIRED = inspect.Parameter.empty
# What upstream's own code passes in, or overwrites.
PASSED_IN = {"self", "params", "optimizer", "runner", "dataloader", "evaluator", "model", "optim_wrapper_cfg"}
PASSED_IN |= {"optimizer_cfg", "num_replicas", "rank", "default_args"}
# The members of a Config object, and what the scripts store in it.
NO_KEYS = {"get", "pop", "dump", "filename", "pretty_text", "merge_from_dict", "setdefault", "copy", "items", "keys"}
NO_KEYS |= {"gpu_ids", "gpus", "py", "update", "text", "_cfg_dict"}


@dataclass
class Signature:
    kind: str
    name: str
    place: str
    """A dotted path in a recipe."""
    parameters: dict
    """With their defaults."""
    fixed: dict = field(default_factory=dict)
    """What names it at its place."""


def parameters_of(target):
    """With those of the base classes that it passes `**kwargs` on to."""
    found, passed_in = {}, set(PASSED_IN)
    functions = [vars(base).get("__init__") for base in target.__mro__[:-1]] if inspect.isclass(target) else [target]
    for function in filter(None, functions):
        parameters = inspect.signature(function).parameters.values()
        for each in parameters:
            if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL) and not each.name.startswith("_"):
                found.setdefault(each.name, each.default)
        if not any(each.kind == each.VAR_KEYWORD for each in parameters):
            break
        passed_on = inspect.getsource(function).rpartition(").__init__(")[2]
        passed_in |= set(re.findall(r"(\w+)=", passed_on.partition("**")[0])) - found.keys()
    if re.search("(LR|Momentum|WeightDecay)$", target.__name__):
        passed_in.add("param_name")
    return {name: default for name, default in found.items() if name not in passed_in}


def member(path):
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(module), name)


def types_in(path):
    """With those of the registry's parents."""
    registry, found = member(path), {}
    while registry is not None:
        found = dict(registry.module_dict) | found
        registry = getattr(registry, "parent", None)
    return dict(sorted(found.items()))


def class_of(target):
    """MMPreTrain and EasyCV register torchvision's transforms in wrappers."""
    if hasattr(target, "keywords"):
        return target.keywords["transform"]
    if target.__module__.endswith("third_transforms_wrapper"):
        return getattr(importlib.import_module("torchvision.transforms"), target.__name__, target)
    return target


def registered(kind, place, path, within="", without=()):
    for name, target in types_in(path).items():
        target = class_of(target)
        if re.search(within, target.__module__):
            parameters = {key: value for key, value in parameters_of(target).items() if key not in without}
            yield Signature(kind, name, place, parameters, {"type": name})


def untyped(kind, place, *paths, without=()):
    parameters = {}
    for path in paths:
        parameters = parameters_of(member(path)) | parameters
    name = paths[0].rpartition(".")[2]
    return Signature(kind, name, place, {key: value for key, value in parameters.items() if key not in without})


def keys_read_in(source, variable):
    found = re.findall(rf"\b{variable}(?:\.(?:get|pop)\(\s*'|\['|\.)(\w+)|hasattr\({variable}, '(\w+)'", source)
    return dict.fromkeys(sorted({"".join(pair) for pair in found} - NO_KEYS), REQUIRED)


def script_keys(toolbox):
    source = (package_folder(toolbox) / "tools/train.py").read_text()
    if IS_NEWER:
        runner = member("mmengine.runner.Runner")
        source += inspect.getsource(runner.from_cfg) + " ".join(re.findall(r"self\.cfg\b.*", inspect.getsource(runner)))
    else:
        source += inspect.getsource(importlib.import_module(f"{toolbox}.apis.train"))
    return Signature("script", "the top level", "", keys_read_in(source, "cfg"))


def model_parts(toolbox):
    def registry(name):
        return f"{toolbox}.registry.MODELS" if IS_NEWER else f"{home}.{name}"

    home = "easycv.models.registry" if toolbox == "easycv" else f"{toolbox}.models.builder"
    head = "model.decode_head" if toolbox == "mmseg" else "model.head"
    loss = {"mmseg": "loss_decode", "easycv": "loss_config"}.get(toolbox, "loss")
    yield from registered("model", "model", registry("MODELS"), r"\.(classifiers|segmentors|classification)\.")
    yield from registered("backbone", "model.backbone", registry("BACKBONES"), r"\.backbones\.")
    yield from registered("head", head, registry("HEADS"), r"\.(decode_)?heads\.")
    yield from registered("loss", f"{head}.{loss}", registry("LOSSES"), r"\.loss(es)?\.")
    if toolbox == "mmseg":
        ohem = "mmseg.structures.OHEMPixelSampler" if IS_NEWER else "mmseg.core.OHEMPixelSampler"
        yield untyped("pixel sampler", f"{head}.sampler", ohem, without=["context"])
    else:
        yield from registered("neck", "model.neck", registry("NECKS"), r"\.necks\.")
    if IS_NEWER:
        yield from registered("preprocessor", "model.data_preprocessor", registry("MODELS"), "data_preprocessor")


def of_mmengine(toolbox):
    home, loader = f"{toolbox}.registry", "train_dataloader"
    yield from registered("dataset", f"{loader}.dataset", f"{home}.DATASETS")
    yield from registered("transform", f"{loader}.dataset.pipeline.0", f"{home}.TRANSFORMS")
    yield from registered("metric", "val_evaluator", f"{home}.METRICS")
    yield from registered("sampler", f"{loader}.sampler", f"{home}.DATA_SAMPLERS", without=["dataset"])
    if toolbox == "mmseg":  # The rest is mmengine's own.
        return
    yield from registered("augment", "model.train_cfg.augments", f"{home}.BATCH_AUGMENTS")
    signature = untyped("loader", loader, "torch.utils.data.DataLoader")
    signature.parameters |= keys_read_in(
        inspect.getsource(member("mmengine.runner.Runner").build_dataloader), "dataloader_cfg"
    )
    yield signature
    yield from registered("optimizer", "optim_wrapper.optimizer", f"{home}.OPTIMIZERS")
    yield from registered("optimizer wrapper", "optim_wrapper", f"{home}.OPTIM_WRAPPERS")
    yield from registered("scheduler", "param_scheduler", f"{home}.PARAM_SCHEDULERS")
    yield from registered("loop", "train_cfg", f"{home}.LOOPS")
    yield untyped("loop", "val_cfg", "mmengine.runner.ValLoop")
    yield untyped("logger", "log_processor", "mmengine.runner.LogProcessor")
    yield from registered("logger", "visualizer.vis_backends.0", f"{home}.VISBACKENDS")
    places = {"CheckpointHook": "checkpoint", "LoggerHook": "logger"}
    for hook in registered("hook", "custom_hooks.0", f"{home}.HOOKS"):
        hook.place = f"default_hooks.{places[hook.name]}" if hook.name in places else hook.place
        if hook.name == "EMAHook":
            hook.parameters |= parameters_of(member("mmengine.model.ExponentialMovingAverage"))
        if hook.parameters:
            yield hook
    source = inspect.getsource(member("mmengine.optim.DefaultOptimWrapperConstructor"))
    yield Signature("optimizer", "paramwise_cfg", "optim_wrapper.paramwise_cfg", keys_read_in(source, "paramwise_cfg"))


def of_mmcv(toolbox):
    is_easycv = toolbox == "easycv"
    home = "easycv.datasets.registry" if is_easycv else f"{toolbox}.datasets.builder"
    yield from registered("dataset", "data.train", f"{home}.DATASETS")
    yield from registered("transform", "data.train.pipeline.0", f"{home}.PIPELINES")
    for hook in registered(
        "hook", "custom_hooks.0", "mmcv.runner.HOOKS", f"^{'mmc[vl]' if toolbox == 'mmcls' else toolbox}"
    ):
        if policy := re.fullmatch("(.+)(Lr|Momentum)UpdaterHook", hook.name):
            hook.kind, hook.place, hook.fixed = "schedule", f"{policy[2].lower()}_config", {"policy": policy[1]}
        places = {".*OptimizerHook": "optimizer_config", ".+LoggerHook.*": "log_config.hooks.0"}
        for pattern, place in (places | {"CheckpointHook": "checkpoint_config"}).items():
            hook.place = place if re.fullmatch(pattern, hook.name) else hook.place
        if not hook.name.endswith(("LrUpdaterHook", "MomentumUpdaterHook")) or policy:
            yield hook
    if is_easycv:
        yield from registered("data source", "data.train.data_source", f"{home}.DATASOURCES")
        yield from registered("metric", "eval_pipelines.0.evaluators.0", "easycv.core.evaluation.builder.EVALUATORS")
        yield untyped("hook", "eval_config", "easycv.hooks.DistEvalHook")
        source = (package_folder(toolbox) / "tools/train.py").read_text()
        yield Signature("loader", "data", "data", keys_read_in(source, r"cfg\.data"))
        yield from (each for each in registered("optimizer", "optimizer", "mmcv.runner.OPTIMIZERS", "^easycv"))
        for name in "LARS", "Lamb":
            yield Signature(
                "optimizer", name, "optimizer", parameters_of(member(f"easycv.core.optimizer.{name}")), {"type": name}
            )
        return
    hooks = (f"{toolbox}.core.DistEvalHook", "mmcv.runner.DistEvalHook")
    yield untyped("hook", "evaluation", *hooks)
    loaders = (f"{toolbox}.datasets.build_dataloader", "torch.utils.data.DataLoader")
    yield untyped("loader", "data", *loaders, without=["dataset", "batch_size", "num_workers", "sampler"])
    if toolbox == "mmseg":
        return
    yield from registered("sampler", "sampler", f"{home}.SAMPLERS", without=["dataset"])
    yield from registered("augment", "model.train_cfg.augments", "mmcls.models.utils.augment.builder.AUGMENT")
    yield from registered("optimizer", "optimizer", "mmcv.runner.OPTIMIZERS", "^(torch|mmc)")
    yield from registered(
        "runner", "runner", "mmcv.runner.RUNNERS", without=["batch_processor", "work_dir", "logger", "meta"]
    )
    source = inspect.getsource(member("mmcv.runner.DefaultOptimizerConstructor"))
    yield Signature("optimizer", "paramwise_cfg", "optimizer.paramwise_cfg", keys_read_in(source, "paramwise_cfg"))


def signatures_of(toolbox):
    return [script_keys(toolbox), *model_parts(toolbox), *(of_mmengine if IS_NEWER else of_mmcv)(toolbox)]
