#include <hookline/core/registry.h>

namespace hookline {

bool is_reserved_type(std::string_view name) {
  constexpr std::string_view kOfFirstRelease =
      " "
      "OptimizerHook AMPFP16OptimizerHook GradientCumulativeOptimizerHook Fp16OptimizerHook "
      "GradientCumulativeFp16OptimizerHook LrUpdaterHook MomentumUpdaterHook ParamSchedulerHook EMAHook "
      "PreciseBNHook SyncBuffersHook EarlyStoppingHook EmptyCacheHook ExportHook CheckpointHook BestCheckpointHook "
      "IterTimerHook ThroughputHook ProfilerHook TextLoggerHook TensorboardLoggerHook MlflowLoggerHook "
      "EpochBasedRunner IterBasedRunner ImageClassifier MLP ExportedModel LeNet5 ResNet ResNet_CIFAR ResNetV1c "
      "ResNetV1d ResNeXt SEResNet SEResNeXt VGG MobileNetV2 VisionTransformer DistilledVisionTransformer DeiT3 "
      "ExportedBackbone GlobalAveragePooling ClsBatchNormNeck ClsHead LinearClsHead MultiLabelLinearClsHead "
      "VisionTransformerClsHead DeiTClsHead GreedyHashHead CrossEntropyLoss LabelSmoothLoss Accuracy "
      "SingleLabelMetric ArrayDataset CIFAR10 CIFAR100 CustomDataset ImageNet ImageNet21k CUB ImageLists MNIST "
      "FashionMNIST Resize ResizeEdge Pad CenterCrop RandomCrop RandomResizedCrop RandomFlip LoadImageFromFile "
      "Normalize ColorJitter RandomGrayscale Lighting RandomErasing AutoAugment RandAugment AutoContrast Equalize "
      "Invert Solarize SolarizeAdd Posterize Brightness Contrast ColorTransform Sharpness Shear Translate Rotate "
      "Cutout ImageToTensor ToTensor PackInputs Collect SGD Adam AdamW RMSprop LARS Lamb "
      "DefaultOptimizerConstructor RegexOptimizerConstructor NoDecayOptimizerConstructor "
      "LayerDecayOptimizerConstructor Fixed Step CosineAnnealing LinearAnnealing Cyclic Exp Inv Poly OneCycle "
      "CosineRestart FlatCosineAnnealing CosineAnnealingCooldown StepFixCosineAnnealing "
      "CosineAnnealingWarmupByEpoch YOLOX StepLR StepMomentum StepParamScheduler MultiStepLR MultiStepMomentum "
      "MultiStepParamScheduler ConstantLR ConstantMomentum ConstantParamScheduler ExponentialLR ExponentialMomentum "
      "ExponentialParamScheduler LinearLR LinearMomentum LinearParamScheduler PolyLR PolyMomentum "
      "PolyParamScheduler CosineAnnealingLR CosineAnnealingMomentum CosineAnnealingParamScheduler CosineRestartLR "
      "CosineRestartMomentum CosineRestartParamScheduler ReduceOnPlateauLR ReduceOnPlateauMomentum "
      "ReduceOnPlateauParamScheduler OneCycleLR OneCycleParamScheduler CosineAnnealingWeightDecay ";
  return contains(kOfFirstRelease, concat(' ', name, ' '));
}

}  // namespace hookline
