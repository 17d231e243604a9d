#!/usr/bin/env bash
# mmcv's form of `hookline train CONFIG --nproc N`. With NNODES above 1, run it on each machine with that machine's
# NODE_RANK, and the same MASTER_ADDR and PORT; that needs torchrun.
set -euo pipefail

if [ $# -lt 2 ]; then
  echo "usage: tools/dist_train.sh CONFIG RANKS [FLAG...]" >&2
  exit 2
fi
hookline=${HOOKLINE_BUILD_DIR:-$(dirname "$0")/../build}/bin/hookline
[ "${NNODES:-1}" -gt 1 ] || exec "$hookline" train "$1" --nproc "$2" "${@:3}"
exec torchrun --nnodes "$NNODES" --node-rank "${NODE_RANK:?set it to the number of this machine, from 0}" \
  --master-addr "${MASTER_ADDR:?set it to the name of machine 0}" --master-port "${PORT:-29500}" --nproc-per-node "$2" \
  --no-python "$hookline" train "$1" "${@:3}"
