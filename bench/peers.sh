# shellcheck shell=bash
# Sourced by other scripts: installs the trainers that we compare with, on the PyTorch that we link.
source "$(dirname "${BASH_SOURCE[0]}")/../tools/toolchain.sh"

peers=$root/.toolchain/peers

install_peers() {
  local torch=("python=3.12" "pytorch=$torch_version=cpu*" 'libblas=*=*mkl' 'torchvision=*=cpu*' pip 'setuptools<81')
  local common=(timm 'transformers<5' peft lightning 'opencv-python-headless' 'yapf<0.40' addict einops matplotlib modelindex
    importlib-metadata mat4py rich termcolor pyyaml scipy scikit-learn pycocotools terminaltables prettytable shapely
    ftfy regex future json_tricks six pytest onnx onnxscript onnxruntime cython h5py lmdb pyclipper rapidfuzz scikit-image tabulate yacs
    iopath simplejson cachetools pyquaternion tqdm seaborn)
  # EasyCV imports all from the second line on, and their own requirements would replace torch or NumPy.
  local older=(mmcv==1.7.1 mmcls==0.25.0 pai-easycv==0.11.7 mmsegmentation==0.30.0 mmdet==2.28.2
    fvcore jsonplus 'pytorch-metric-learning<3' thop wget imgaug nuscenes-devkit descartes xtcocotools cityscapesscripts)
  local newer=(mmcv-lite==2.1.0 mmengine==0.10.7 mmpretrain==1.2.0 mmsegmentation==1.2.2 mmdet==3.3.0)
  is_recorded "$peers/.packages" "${torch[@]}" "${common[@]}" "${older[@]}" "${newer[@]}" && return 0
  [ -n "$conda_tool" ] || die "the peers need micromamba, mamba or conda on PATH"
  say "Installing the peers into $peers"
  rm -rf "$peers"
  "$conda_tool" create -q -y -p "$peers" --override-channels -c conda-forge "${torch[@]}"
  "$peers/bin/pip" install -q "${common[@]}"
  # If MMPreTrain finds this record, it imports its multimodal models, which fail on transformers 4.57.
  rm -r "$(site_packages "$peers")"/pycocotools-*.dist-info
  # Both generations have a package called mmcv, so each gets a folder of its own.
  "$peers/bin/pip" install -q --no-deps --no-build-isolation --target "$peers/mmcv" "${older[@]}"
  "$peers/bin/pip" install -q --no-deps --target "$peers/mmengine" "${newer[@]}"
  record "$peers/.packages" "${torch[@]}" "${common[@]}" "${older[@]}" "${newer[@]}"
}

# with_peer mmcv|mmengine ARGUMENT...: runs Python with that generation of packages.
with_peer() { PYTHONPATH=$peers/$1${PYTHONPATH:+:$PYTHONPATH} "$peers/bin/python" "${@:2}"; }
