# shellcheck shell=bash
# Sourced by the other scripts: moves to the checkout's root, and installs only what is missing.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
samples=target/samples

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

apt_install() {
  local package missing=()
  for package in "$@"; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed || missing+=("$package")
  done
  [ ${#missing[@]} = 0 ] && return
  echo "Installing ${missing[*]}" >&2
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# Unpacks a Debian package into a folder without installing it.
apt_unpack() {
  mkdir -p "$2"
  (cd "$2" && { apt-get download -qq "$1" 2>/dev/null || { as_root apt-get update -qq && apt-get download -qq "$1"; }; })
  dpkg-deb -x "$2"/*.deb "$2"
}

# Takes further Debian packages as arguments. Homebrew's gstreamer holds them all.
install_packages() {
  if [ "$(uname)" = Darwin ]; then
    pkg-config --exists gstreamer-1.0 2>/dev/null || brew install pkgconf gstreamer
  elif command -v apt-get >/dev/null; then
    apt_install build-essential ca-certificates pkg-config libclang-dev \
      libgstreamer1.0-dev libgstreamer-plugins-base1.0-dev gstreamer1.0-plugins-{base,good,bad} gstreamer1.0-libav "$@"
  elif ! pkg-config --exists gstreamer-video-1.0; then
    echo "Install GStreamer 1.20 or later, with its headers and its base, good, bad and libav plugins, and libclang." >&2
    return 1
  fi
}

# Real footage from OpenCV's sample data.
fetch_samples() {
  local name scratch names=(tree.avi messi5.jpg fruits.jpg squirrel_cls.jpg vtest.avi)
  [ -e "$samples/vtest.avi" ] && return
  echo "Fetching sample footage into $samples" >&2
  scratch=$(mktemp -d)
  local data=$scratch/usr/share/doc/opencv-doc/examples/data
  if command -v apt-get >/dev/null; then apt_unpack opencv-doc "$scratch" || true; fi
  mkdir -p "$samples" "$data"
  for name in "${names[@]}"; do
    [ -e "$data/$name" ] || curl -fsSL -o "$data/$name" "https://raw.githubusercontent.com/opencv/opencv/4.6.0/samples/data/$name"
    mv "$data/$name" "$samples/"
  done
  rm -r "$scratch"
}
