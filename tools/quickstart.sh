#!/usr/bin/env bash
# Installs what is missing, builds, gets the data and trains LeNet-5. Arguments go to `hookline train`.
set -euo pipefail
source "$(dirname "$0")/toolchain.sh"

"$root/tools/build.sh" hookline_command
"$root/tools/get_data.sh"
cd "$root"
exec "$build_dir/bin/hookline" train configs/lenet5_fashion_mnist.json "$@"
