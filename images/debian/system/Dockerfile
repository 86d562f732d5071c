# Debian 13 without a registry. The CLI downloads the essential packages and unpacks them, which
# needs no privilege. Here, as root, they are installed over those unpacked files.
FROM scratch AS unpacked
ADD unpacked.tar /
COPY packages/ /packages/
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive
RUN ln -s mawk /usr/bin/awk \
 && dpkg --install --force-depends /packages/base-passwd_*.deb /packages/base-files_*.deb \
 && rm /usr/bin/awk \
 && dpkg --install --force-depends /packages/mawk_*.deb \
 && dpkg --unpack --force-depends /packages/*.deb \
 && dpkg --configure --pending --force-depends \
 && test -z "$(dpkg --audit)" \
 && rm -r /packages /usr/share/locale/*
COPY sources.list /etc/apt/sources.list
COPY host-ca.crt /etc/ssl/host-ca.crt
COPY apt.conf /etc/apt/apt.conf.d/50agoranomos
COPY dpkg.cfg /etc/dpkg/dpkg.cfg.d/50agoranomos
# No package starts its service during a build.
RUN printf '#!/bin/sh\nexit 101\n' > /usr/sbin/policy-rc.d && chmod 755 /usr/sbin/policy-rc.d

FROM scratch
COPY --from=unpacked / /
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
CMD ["bash"]
