# Run by release.sh, in the directory that it has filled.
name: cordon
arch: ${ARCH}
version: ${VERSION}
section: utils
maintainer: ${MAINTAINER}
license: Apache-2.0
homepage: https://github.com/cordon/cordon
description: Sandbox runtime for coding agents and other processes, for many users on one host
recommends: [bubblewrap, tmux]
contents:
  - { src: cordon, dst: /usr/bin/cordon }
  - { src: man/*.1, dst: /usr/share/man/man1/ }
  - { src: completions/cordon.bash, dst: /usr/share/bash-completion/completions/cordon }
  - { src: completions/cordon.zsh, dst: /usr/share/zsh/vendor-completions/_cordon }
  - { src: completions/cordon.fish, dst: /usr/share/fish/vendor_completions.d/cordon.fish }
  # Not enabled: it widens what every account may do, which is the operator's choice.
  - { src: apparmor/cordon-bwrap, dst: /usr/share/cordon/apparmor/cordon-bwrap }
  - { src: docs, dst: /usr/share/doc/cordon/docs, type: tree }
  - { src: "*.md", dst: /usr/share/doc/cordon/ }
  - { src: LICENSE, dst: /usr/share/doc/cordon/copyright }
  - { src: licenses, dst: /usr/share/doc/cordon/licenses, type: tree }
