# What DeepSpeed's installation guide leads to: install torch, then `DS_BUILD_…=1 pip install deepspeed`.
ARG BASE
FROM ${BASE}
RUN apt-get update && apt-get install -y --no-install-recommends g++ python3-dev libaio-dev \
 && rm -rf /var/lib/apt/lists/* && python3 -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH
ARG PIP_NO_CACHE_DIR=1 PIP_CERT PIP_FIND_LINKS=/wheels PIP_EXTRA_INDEX_URL TORCH DEEPSPEED
RUN --mount=type=bind,from=wheelhouse,target=/wheels --mount=type=secret,id=ca_bundle \
    pip install "torch==$TORCH" numpy ninja wheel py-cpuinfo
ARG OPS
RUN --mount=type=secret,id=ca_bundle \
    env $OPS pip install --no-build-isolation "deepspeed==$DEEPSPEED"
ARG PACKAGES
RUN --mount=type=secret,id=ca_bundle pip install $PACKAGES
