# Both packages. build.sh runs nfpm in a directory that holds "make install" as root/.
name: gpuwrap
arch: ${GOARCH}
version: ${VERSION}
version_schema: none
release: "1"
section: science
maintainer: The gpuwrap authors
description: |
  Trace GPU jobs under Slurm, and see why they were slow
  gpuwrap makes a job see the resources that it was given, traces it with Nsight
  Systems without losing the trace, and shares the GPU counters with DCGM.
# The Slurm plugin is built with Slurm's headers; docs/plugin.md says what follows from that.
license: MIT AND GPL-2.0-or-later
contents:
  - {src: root/usr/bin/gpuwrap, dst: /usr/bin/gpuwrap}
  - {src: root/usr/libexec/gpuwrap, dst: /usr/libexec/gpuwrap, type: tree}
  - {src: root/usr/share/gpuwrap, dst: /usr/share/gpuwrap, type: tree}
  - {src: root/usr/share/doc/gpuwrap, dst: /usr/share/doc/gpuwrap, type: tree}
  - {src: root/usr/share/doc/gpuwrap/LICENSE, dst: /usr/share/doc/gpuwrap/copyright, packager: deb}
  - {src: root/usr/share/man/man1/*, dst: /usr/share/man/man1/}
  - {src: root/usr/share/man/man5/*, dst: /usr/share/man/man5/}
  - {src: root/usr/share/bash-completion/completions/*, dst: /usr/share/bash-completion/completions/}
  - {src: root/usr/share/fish/vendor_completions.d/*, dst: /usr/share/fish/vendor_completions.d/}
  - {src: root/usr/share/zsh/site-functions/*, dst: /usr/share/zsh/site-functions/, packager: rpm}
  - {src: root/usr/share/zsh/site-functions/*, dst: /usr/share/zsh/vendor-completions/, packager: deb}
  - {src: root/usr/lib/systemd/system/*, dst: /usr/lib/systemd/system/}
  - {dst: /etc/gpuwrap, type: dir}
  - {src: root/usr/share/gpuwrap/gpuwrap.toml, dst: /etc/gpuwrap/gpuwrap.toml, type: config|noreplace}
scripts:
  postinstall: scripts/postinstall.sh
  preremove: scripts/preremove.sh
overrides:
  deb:
    depends: [libc6 (>= 2.28)]
  rpm:
    depends: [glibc >= 2.28]
rpm:
  buildhost: localhost
