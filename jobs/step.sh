#!/bin/bash
# step.sh CODE PYTHON ARGUMENT...
# The first thing that srun starts, inside the container if there is one.
set -eu
code=$1 python=$2
shift 2

# Caches stay on the node: jobs that share one over NFS corrupt it.
mkdir -p "$SWEEP_SCRATCH"
export TRITON_CACHE_DIR=$SWEEP_SCRATCH/triton
export TORCHINDUCTOR_CACHE_DIR=$SWEEP_SCRATCH/inductor
export CUDA_CACHE_PATH=$SWEEP_SCRATCH/cuda

if [ -n "${SWEEP_IN_CONTAINER-}" ]; then
  # The image is read-only, and the user's home is not mounted.
  export HOME=$SWEEP_SCRATCH TMPDIR=$SWEEP_SCRATCH PYTHONNOUSERSITE=1
  unset MPLCONFIGDIR "${!XDG_@}"
  # A saved container keeps no variables, so the image that sweep builds has them in a file.
  if [ -r /opt/sweep/environment ]; then
    # shellcheck source=/dev/null
    . /opt/sweep/environment
  fi
fi

export PYTHONPATH=$code${PYTHONPATH:+:$PYTHONPATH} PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1
if ! command -v "$python" >/dev/null; then
  echo "There is no $python on this node or in this image. Name its Python with cluster.python." >&2
  exit 1
fi
exec "$python" "$@"
