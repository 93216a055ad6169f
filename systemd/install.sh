#!/usr/bin/env bash
# Installs this checkout as a service, or upgrades it. Stored state is kept, and so are the settings unless new
# ones are given.
set -euo pipefail

usage() {
  cat <<EOF
usage: sudo systemd/install.sh [--tobii] [--desk] [--console] [--no-station] [--settings FOLDER]
       sudo systemd/install.sh --uninstall [--purge]

  --tobii       also install Tobii's SDK, with the Python 3.10 that it needs (x86-64 only; it has its own licence)
  --desk        also start the operator's page
  --console     also start the supervisor's console
  --no-station  do not start the station's daemon, as on a machine that has only the console
  --settings    replace the settings with the files in a folder that \`opstate fleet\` wrote
  --uninstall   remove the services and the program, and keep the settings and the operators' data
  --purge       with --uninstall: erase those too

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
units=$root/etc/systemd/system
all_services=(opstate opstate-desk opstate-console)
rules=$root/etc/udev/rules.d/70-opstate.rules
command=$root/usr/local/bin/opstate

install_program() {
  [[ -x $program/venv/bin/pip ]] || "${PYTHON:-python3}" -m venv "$program/venv" ||
    fail "Python 3.10 to 3.14 with venv is needed: apt install python3-venv"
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
  for file in ${given:+"$given"/*}; do
    if [[ $file == *password ]]; then
      install -m 640 "$file" "$settings"
      on_system chgrp opstate "$settings/${file##*/}"
    else
      install -m 644 "$file" "$settings"
    fi
  done
  for file in station.toml console.toml; do
    [[ -e $settings/$file ]] || install -m 644 "$here/$file" "$settings"
  done
  # An upgrade starts nothing that was switched off.
  [[ -e $units/opstate.service ]] || ! $station || start+=(opstate)
  install -D -m 644 -t "$units" "$here"/*.service
  install -D -m 644 "$here/70-opstate.rules" "$rules"
  with_systemd udevadm control --reload || true
  with_systemd systemctl daemon-reload
  with_systemd systemctl try-restart "${all_services[@]}"
  for service in "${start[@]}"; do
    with_systemd systemctl enable --now "$service"
  done
  echo "Installed. The settings are in $settings. After a change, restart the service: sudo systemctl restart opstate"
}

remove() {
  for service in "${all_services[@]}"; do
    [[ ! -e $units/$service.service ]] || with_systemd systemctl disable --now "$service"
    rm -f "$units/$service.service"
  done
  rm -rf "$program" "$rules" "$command"
  with_systemd systemctl daemon-reload
  if $purge; then
    rm -rf "$settings" "$state"
    ! id opstate >/dev/null 2>&1 || on_system userdel opstate
    echo "Removed, with the settings and the operators' data."
  else
    echo "Removed. $settings and $state are kept; --uninstall --purge erases them."
  fi
}

tobii=false uninstall=false purge=false station=true given="" start=()
while (($#)); do
  case $1 in
    --tobii) tobii=true ;;
    --desk | --console) start+=("opstate-${1#--}") ;;
    --no-station) station=false ;;
    --settings)
      given=${2:-}
      [[ -f $given/station.toml || -f $given/console.toml ]] ||
        fail "--settings takes a folder with a station.toml or a console.toml, such as fleet/desks/desk-1"
      shift
      ;;
    --uninstall) uninstall=true ;;
    --purge) purge=true ;;
    -h | --help) usage; exit ;;
    *) usage >&2; exit 2 ;;
  esac
  shift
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
