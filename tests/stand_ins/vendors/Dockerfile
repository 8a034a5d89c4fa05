# Stand-ins for the vendors' bases: their layout and scripts on Debian, with a CPU torch under the vendor's label.
# They hold none of the vendors' libraries.
ARG BASE
ARG TORCH

FROM ${TORCH} AS torch-source

FROM ${BASE} AS torch
COPY --from=torch-source /opt/imagegen/venv/lib/python3.11/site-packages /usr/local/lib/python3.11/dist-packages
WORKDIR /usr/local/lib/python3.11/dist-packages

FROM torch AS cuda
COPY --chmod=755 <<END /usr/local/cuda/bin/nvcc
#!/bin/sh
echo 'Cuda compilation tools, release 13.0, V13.0.88'
END
RUN sed -i "s/^cuda.* = None/cuda = '13.0'/" torch/version.py
ENV PATH=/usr/local/cuda/bin:$PATH

FROM torch AS rocm
RUN sed -i "s/^hip.* = None/hip = '7.2.0'/" torch/version.py && mkdir -p /opt/rocm/.info && echo 7.2.0 >/opt/rocm/.info/version

FROM torch AS dcu
RUN sed -i "s/^hip.* = None/hip = '6.3.0'/" torch/version.py \
 && sed -i 's/^\(Version: .*\)+cpu/\1+das.opt1.dtk25042/' torch-*.dist-info/METADATA \
 && mkdir /opt/dtk-25.04.2 && ln -s dtk-25.04.2 /opt/dtk \
 && echo 'export DTKROOT=/opt/dtk LD_LIBRARY_PATH=/opt/dtk/lib:$LD_LIBRARY_PATH' >/opt/dtk/env.sh

FROM ${BASE} AS cann
RUN mkdir -p /usr/local/Ascend/cann/x86_64-linux \
 && echo version=9.1.0 >/usr/local/Ascend/cann/x86_64-linux/ascend_toolkit_install.info \
 && echo 'export TOOLCHAIN_HOME=/usr/local/Ascend/cann/toolkit' >/usr/local/Ascend/cann/set_env.sh

FROM torch AS cann-torch
COPY --from=cann /usr/local/Ascend /usr/local/Ascend

# Kylin's stand-in has the real dnf and no apt. Its one repository holds libgomp, which Paddle cannot load without.
# Debian's rpm needs that library too, so it keeps a private copy.
FROM ${BASE} AS dnf
RUN apt-get update -q && apt-get install -qy --no-install-recommends dnf rpm createrepo-c libgomp1
COPY <<END /tmp/libgomp.spec
Name: libgomp
Version: 12
Release: 1
Summary: Debian's libgomp as an RPM
License: GPL-3.0-or-later
AutoReqProv: no
%define __os_install_post %{nil}
%description
%install
install -D /usr/lib/x86_64-linux-gnu/libgomp.so.1 %{buildroot}/usr/lib/x86_64-linux-gnu/libgomp.so.1
%files
/usr/lib/x86_64-linux-gnu/libgomp.so.1
END
RUN rpmbuild -bb --define '_rpmdir /srv/repo' /tmp/libgomp.spec && createrepo_c /srv/repo \
 && mkdir /opt/rpm-libs && mv /usr/lib/x86_64-linux-gnu/libgomp.so* /opt/rpm-libs \
 && for tool in dnf rpm; do \
      printf '#!/bin/sh\nLD_LIBRARY_PATH=/opt/rpm-libs exec /usr/bin/%s "$@"\n' $tool >/usr/local/bin/$tool; \
      chmod +x /usr/local/bin/$tool; \
    done \
 && rm /usr/bin/apt /usr/bin/apt-get /usr/bin/dpkg-query \
 && mkdir -p /etc/yum.repos.d /opt/dtk && echo 'export DTKROOT=/opt/dtk' >/opt/dtk/env.sh \
 && printf '[local]\nname=local\nbaseurl=file:///srv/repo\ngpgcheck=0\n' >/etc/yum.repos.d/local.repo \
 && printf '[main]\nreleasever=10\n' >/etc/dnf/dnf.conf
