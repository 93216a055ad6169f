#!/usr/bin/env bash
# Installs this checkout as a service, or upgrades it. Settings and stored state are never overwritten.
set -euo pipefail

usage() {
  cat <<EOF
usage: sudo systemd/install.sh [--tobii]
       sudo systemd/install.sh --uninstall [--purge]

  --tobii      also install Tobii's SDK, with the Python 3.10 that it needs (x86-64 only; it has its own licence)
  --uninstall  remove the service and the program, and keep the settings and the operators' data
  --purge      with --uninstall: erase those too

PYTHON names the interpreter (python3). DESTDIR stages the files under a folder and leaves the system alone.
EOF
}
fail() { echo "install.sh: $1" >&2; exit 1; }
on_system() { [[ -n $root ]] || "$@"; }
with_systemd() { [[ -n $root || ! -d /run/systemd/system ]] || "$@"; }

here=$(cd "$(dirname "$0")" && pwd)
root=${DESTDIR:-}
program=$root/opt/opstate
settings=$root/etc/opstate
state=$root/var/lib/opstate
unit=$root/etc/systemd/system/opstate.service
rules=$root/etc/udev/rules.d/70-opstate.rules
command=$root/usr/local/bin/opstate

install_program() {
  [[ -x $program/venv/bin/pip ]] || "${PYTHON:-python3}" -m venv "$program/venv" ||
    fail "Python 3.10 to 3.13 with venv is needed: apt install python3-venv"
  "$program/venv/bin/pip" install --quiet --upgrade "$here/.."
  mkdir -p "$settings"
  if ! "$program/venv/bin/python" -c 'import pylsl' 2>/dev/null; then
    # On ARM, pylsl comes without liblsl. The mne-lsl wheel holds one.
    "$program/venv/bin/pip" install --quiet --upgrade --no-deps --target "$program/liblsl" 'mne-lsl>=1.14' ||
      fail "no liblsl for this machine; use Python 3.11 or later"
    touch "$settings/environment"
    sed -i '/^PYLSL_LIB=/d' "$settings/environment"
    echo "PYLSL_LIB=$(find "$program/liblsl" -name 'liblsl.so*' -print -quit)" >>"$settings/environment"
  fi
  install -D -m 755 /dev/stdin "$command" <<EOF
#!/bin/sh
# opstate, with the service's settings unless --config names others.
set -a
[ ! -r "$settings/environment" ] || . "$settings/environment"
: "\${OPSTATE_CONFIG:=$settings/station.toml}"
# As systemd tells the service. Without it, settings that name no state_dir would send \`forget\` to the caller's home.
[ "\$OPSTATE_CONFIG" != "$settings/station.toml" ] || STATE_DIRECTORY="$state"
[ ! -x "$program/tobii/bin/python" ] || : "\${OPSTATE_TOBII_PYTHON:=$program/tobii/bin/python}"
exec "$program/venv/bin/opstate" "\$@"
EOF
}

install_tobii() {
  [[ $(uname -m) == x86_64 ]] || fail "Tobii's SDK exists for x86-64 only"
  if [[ ! -x $program/tobii/bin/pip ]] && ! python3.10 -m venv "$program/tobii" 2>/dev/null; then
    "$program/venv/bin/pip" install --quiet uv
    UV_PYTHON_INSTALL_DIR=$program/pythons "$program/venv/bin/uv" venv --quiet --clear --seed \
      --managed-python --python 3.10 "$program/tobii"
  fi
  "$program/tobii/bin/pip" install --quiet 'tobii-research>=2.1'
  echo "Tobii's SDK is installed. \`opstate init\` will use it, or set [gaze] python = \"$program/tobii/bin/python\"."
}

install_service() {
  id opstate >/dev/null 2>&1 || on_system useradd --system --user-group --groups dialout \
    --home-dir /var/lib/opstate --shell /usr/sbin/nologin opstate
  install -d -m 700 "$state"
  on_system chown opstate: "$state"
  [[ -e $settings/station.toml ]] || install -m 644 "$here/station.toml" "$settings/station.toml"
  install -D -m 644 "$here/opstate.service" "$unit"
  install -D -m 644 "$here/70-opstate.rules" "$rules"
  with_systemd udevadm control --reload || true
  with_systemd systemctl daemon-reload
  with_systemd systemctl enable opstate
  with_systemd systemctl restart opstate
  echo "Installed. Name the devices in $settings/station.toml, then run: sudo systemctl restart opstate"
}

remove() {
  [[ ! -e $unit ]] || with_systemd systemctl disable --now opstate
  rm -rf "$program" "$unit" "$rules" "$command"
  with_systemd systemctl daemon-reload
  if $purge; then
    rm -rf "$settings" "$state"
    ! id opstate >/dev/null 2>&1 || on_system userdel opstate
    echo "Removed, with the settings and the operators' data."
  else
    echo "Removed. $settings and $state are kept; --uninstall --purge erases them."
  fi
}

tobii=false uninstall=false purge=false
for option; do
  case $option in
    --tobii) tobii=true ;;
    --uninstall) uninstall=true ;;
    --purge) purge=true ;;
    -h | --help) usage; exit ;;
    *) usage >&2; exit 2 ;;
  esac
done
[[ -n $root || $EUID == 0 ]] || fail "run it with sudo"
umask 022
if $uninstall; then
  remove
else
  ! $purge || fail "--purge goes with --uninstall"
  install_program
  ! $tobii || install_tobii
  install_service
fi
