#!/bin/bash
# build.sh [REQUIREMENT...]
# Turns the base image into sweep's, as root, under pyxis and under Docker alike. It lies in a
# copy of the package, as CODE/sweep/containers/build.sh. The arguments are the user's packages.
#
# csrc/ is compiled for KERNEL_ARCHITECTURES, as in "100a", or else with BUILD_HAS_GPU for that GPU.
set -euo pipefail
set -f # The lists of packages are split into words, and their brackets are no patterns.

here=$(dirname "$(realpath "$0")")
readonly here prefix=/opt/sweep token_file=/run/secrets/index_token
readonly python=$prefix/venv/bin/python
readonly COMPILER_MEMORY_MB=8192 # One job is an nvcc with four threads.

step() { printf '\n==== %s\n' "$*"; }
die() {
  echo "$*" >&2
  exit 1
}
note() { echo "Not fatal: $*"; }
pip_install() { "$python" -m pip install --no-input --progress-bar off "$@"; }
verify() { "$python" -B "$here/verify.py" "$@"; }

prepare_environment() {
  unset SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE # paths on the host
  set -a
  # shellcheck source=containers/pins.env
  . "$here/pins.env"
  set +a
  # Nothing may stay in /root or /tmp, since either can end up in the image.
  scratch=$(mktemp -d /tmp/build.XXXXXXXX)
  trap 'rm -rf "$scratch"' EXIT
  export HOME=$scratch TMPDIR=$scratch XDG_CACHE_HOME=$scratch XDG_CONFIG_HOME=$scratch
  export DEBIAN_FRONTEND=noninteractive PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
  export PYTHONNOUSERSITE=1 CUDA_HOME=${CUDA_HOME:-/usr/local/cuda} SWEEP_PREBUILT_DIR=$prefix/kernels
  export PATH=$prefix/venv/bin:$CUDA_HOME/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
}

# Through shell builtins and a file, so that the token is in no environment or command line.
offer_token() {
  [ -s "$token_file" ] || return 0
  local authority=${PIP_EXTRA_INDEX_URL:?a token needs the index that it opens} user=__token__ token
  authority=${authority#*://}
  authority=${authority%%/*}
  if [[ $authority == *@* ]]; then user=${authority%@*}; fi
  authority=${authority##*@}
  token=$(<"$token_file")
  token=${token//[$' \t\r\n']/}
  token=${token//\\/\\\\}
  export NETRC=$scratch/netrc
  (
    umask 077
    printf 'machine %s login %s password "%s"\n' "${authority%:*}" "$user" "${token//\"/\\\"}" >"$NETRC"
  )
}

check_nvcc() {
  [[ $TORCH_BUILD == cu* ]] || return 0
  local release
  release=$(nvcc --version | sed -n 's/.*release \([0-9]*\.[0-9]*\).*/\1/p') ||
    die "The base image has no nvcc. BASE_IMAGE must be a -devel image of CUDA."
  [ "cu${release/./}" = "$TORCH_BUILD" ] ||
    die "nvcc is of CUDA $release, but torch is pinned to $TORCH_BUILD, so no extension would build." \
      "Change BASE_IMAGE or TORCH_BUILD."
}

install_python() {
  apt-get update -qq
  # shellcheck disable=SC2086
  apt-get install -qq --no-install-recommends $SYSTEM_PACKAGES
  if apt-cache show "python$PYTHON-venv" >/dev/null 2>&1; then
    apt-get install -qq --no-install-recommends "python$PYTHON-venv" "python$PYTHON-dev"
    "python$PYTHON" -m venv "$prefix/venv"
  else # The distribution has another version, so uv fetches a standalone build.
    apt-get install -qq --no-install-recommends python3-pip
    # Not from the private index: before 3.11, Python takes a netrc's quotes for part of the token.
    env -u PIP_EXTRA_INDEX_URL python3 -m pip install --no-input --target "$scratch/uv" "uv==$UV"
    UV_PYTHON_INSTALL_DIR=$prefix/python "$scratch/uv/bin/uv" venv --managed-python \
      --python "$PYTHON" "$prefix/venv"
    "$python" -m ensurepip --default-pip # uv's --seed would ignore a site's PIP_INDEX_URL.
  fi
  apt-get clean
}

# From here on no install can move torch, or the CUDA libraries that came with it.
install_torch() {
  pip_install "torch==$TORCH"
  "$python" -m pip list --format=freeze | grep -iE '^(torch|triton|nvidia-.*)==' >"$prefix/constraints.txt"
  export PIP_CONSTRAINT=$prefix/constraints.txt
  verify --torch-only ${BUILD_HAS_GPU:+--gpu}
}

compile_jobs() {
  local memory_mb limit jobs
  memory_mb=$(awk '/^MemAvailable:/ { print int($2 / 1024) }' /proc/meminfo)
  limit=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * ${SLURM_CPUS_ON_NODE:-0}))}
  if ((limit > 0 && limit < memory_mb)); then memory_mb=$((limit - ${IMAGE_ROOM_MB:-0})); fi
  jobs=$((memory_mb / COMPILER_MEMORY_MB))
  if ((jobs > $(nproc))); then jobs=$(nproc); fi
  echo $((jobs > 0 ? jobs : 1))
}

# A rival that does not install costs only its own rows.
# shellcheck disable=SC2086
install_packages() {
  MAX_JOBS=$(compile_jobs)
  # Without these two, setup.py downloads a binary that was built for some other torch.
  export MAX_JOBS MAMBA_FORCE_BUILD=TRUE CAUSAL_CONV1D_FORCE_BUILD=TRUE
  echo "Compiling with MAX_JOBS=$MAX_JOBS"
  local package
  if ! pip_install $SWEEP_PACKAGES $GPU_PACKAGES; then
    pip_install $SWEEP_PACKAGES
    for package in $GPU_PACKAGES; do
      pip_install $SWEEP_PACKAGES "$package" || note "$package did not install."
    done
  fi
  for package in $BARE_PACKAGES; do
    pip_install --no-deps --no-build-isolation "$package" || note "$package did not install."
  done
}

install_optional_packages() {
  local package name
  for package in $OPTIONAL_PACKAGES; do
    name=${package%%[=<>~[]*}
    if ! { pip_install --no-deps "$package" && verify --only "$name" ${BUILD_HAS_GPU:+--gpu}; }; then
      "$python" -m pip uninstall --yes "$name"
      note "the optional $package is left out."
    fi
  done
}

# shellcheck disable=SC2086
build_kernels() {
  mkdir -p "$SWEEP_PREBUILT_DIR"
  if [ -n "${KERNEL_ARCHITECTURES-}${BUILD_HAS_GPU-}" ]; then
    "$python" -B -m sweep.ops.build --out "$SWEEP_PREBUILT_DIR" ${KERNEL_ARCHITECTURES:+--arch $KERNEL_ARCHITECTURES}
  else
    echo "There is no GPU to compile for. The kernels will build on first use."
  fi
}

write_environment() {
  printf 'export %s=%q\n' PATH "$PATH" CUDA_HOME "$CUDA_HOME" SWEEP_PREBUILT_DIR "$SWEEP_PREBUILT_DIR" \
    >"$prefix/environment"
  echo "${TORCH%+*}+$TORCH_BUILD" >"$prefix/torch-pin"
}

umask 022
prepare_environment
step "nvcc against torch's CUDA"
check_nvcc
mkdir -p "$prefix"
write_environment
offer_token
step "Python $PYTHON"
install_python
step "torch $TORCH"
install_torch
step "packages"
install_packages
export PYTHONPATH=$here/../..
step "kernels"
build_kernels
step "optional packages, and the user's"
install_optional_packages
if (($#)); then pip_install "$@"; fi
step "checks"
verify
