#!/bin/sh
# Installs those of the named Debian packages that are missing.
set -eu
if ! command -v apt-get >/dev/null; then
  echo "There is no apt-get here, so these are taken to be installed: $*"
  exit 0
fi
missing=
for package; do
  dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
    missing="$missing $package"
done
[ -n "$missing" ] || exit 0
[ "$(id -u)" = 0 ] && sudo= || sudo=sudo
$sudo apt-get update -qq
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing
