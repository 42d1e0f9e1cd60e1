# syntax=docker/dockerfile:1
# The image of `sweep image`, from the same pins and steps. From the repository's root:
#
#   . containers/pins.env
#   docker build -f containers/Dockerfile -t sweep \
#     --build-arg BASE_IMAGE="${BASE_IMAGE/\#//}" --build-arg KERNEL_ARCHITECTURES=100a .
#
# For a private index, add --build-arg PIP_EXTRA_INDEX_URL=URL --secret id=index_token,src=FILE
ARG BASE_IMAGE

FROM scratch AS code
COPY src/sweep /sweep
COPY csrc /sweep/csrc
COPY containers /sweep/containers

FROM ${BASE_IMAGE}
ARG KERNEL_ARCHITECTURES
ARG PIP_EXTRA_INDEX_URL
ARG USER_PACKAGES
RUN --mount=type=bind,from=code,target=/code --mount=type=secret,id=index_token \
    set -f && bash /code/sweep/containers/build.sh ${USER_PACKAGES}
ENV PATH=/opt/sweep/venv/bin:${PATH} SWEEP_PREBUILT_DIR=/opt/sweep/kernels
