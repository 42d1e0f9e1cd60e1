#!/bin/bash
# without_host_paths.sh SRUN...
# Starts a container without the variables that point at the host's software, perhaps of another
# architecture. Those that the image sets are not affected.
unset LD_LIBRARY_PATH LD_PRELOAD LIBRARY_PATH CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH \
  CC CXX CPP AR LD LDSHARED CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CUDA_HOME CUDA_PATH \
  VIRTUAL_ENV BASH_ENV SWEEP_PREBUILT_DIR \
  "${!NVCC_@}" "${!PYTHON@}" "${!_PYTHON_@}" "${!CONDA_@}" "${!PIP_@}" "${!UV_@}"
SWEEP_IN_CONTAINER=1 exec "$@"
