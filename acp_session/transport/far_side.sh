# Runs the agent on the far side of a launcher. launcher.py sends this to `sh` on stdin, after the
# settings that it uses, and sends nothing more until it says "ready".
#
#   stdin -> acp_pump -> the agent -> stdout
#               |            | stderr
#               +--------> acp_relay -> stderr
#
# It needs only what BusyBox has, and works where nothing can be written. Its names start with acp_,
# so that none is among the agent's variables.

acp_say() {
  printf '%s%s\n' "$acp_sign" "$1"
}

# Passes messages to the agent, and our own lines to the relay. The shell reads a byte at a time,
# so a long message comes after its length, and dd copies it.
acp_pump() {
  trap '' PIPE
  while IFS= read -r acp_line; do
    case $acp_line in
      '{'*) printf '%s\n' "$acp_line" ;;
      [0-9]*) dd bs="$acp_line" count=1 iflag=fullblock ;;
      eof) exec >/dev/null ;;
      *) acp_say "$acp_line" >&4 ;;
    esac
  done
  acp_say 'exit 0' >&4
}

# This is the only writer on stderr, so the agent's own lines cannot get into one of our answers.
acp_relay() {
  trap '' HUP INT PIPE TERM
  acp_status=1
  while IFS= read -r acp_line; do
    case $acp_line in
      *"$acp_sign"*) printf %s "${acp_line%%"$acp_sign"*}" ;;
      *) printf '%s\n' "$acp_line" && continue || break ;;
    esac
    acp_line=${acp_line##*"$acp_sign"}
    case $acp_line in
      exit*) acp_status=${acp_line#exit } && break ;;
      beat) acp_say beat ;;
      *) acp_say begin && { eval "$acp_line" </dev/null; acp_say end; } ;;
    esac || break
  done
  acp_sweep
  [ -z "$acp_folder" ] || rm -rf "$acp_folder"
  return "$acp_status"
}

# Ends each process that bears the mark: with TERM, and with KILL once the patience is used up.
acp_sweep() {
  [ -d /proc/self ] || kill -s TERM 0
  acp_signal=TERM
  while [ "$acp_patience" -gt -100 ]; do
    acp_found=
    for acp_file in $(grep -ls -e "^Max file locks  *$acp_mark " -e "ACP_SESSION_MARK=$acp_mark" \
      /proc/[0-9]*/limits /proc/[0-9]*/environ); do
      # A dead process that no init reaps still has its mark.
      read -r acp_line <"${acp_file%/*}/stat" || continue
      case ${acp_line##*) } in Z*) continue ;; esac
      # Others may have joined a shared ssh connection, which ControlPersist will end.
      case $acp_line in *' (ssh) '*) grep -q '^ssh: .* \[mux\]' "${acp_file%/*}/cmdline" && continue ;; esac
      case "$acp_found " in *" ${acp_line%% *} "*) continue ;; esac
      acp_found="$acp_found ${acp_line%% *}"
    done
    [ -n "$acp_found" ] || return 0
    kill -s "$acp_signal" $acp_found
    [ $((acp_patience -= 1)) -gt 0 ] && acp_signal=0 || acp_signal=KILL
    sleep 0.02
  done
}

acp_main() {
  acp_tools=$PATH
  acp_export
  cd -- "$acp_cwd" 2>/dev/null
  echo # This ends the last line of a login banner.
  command -v -- "$1" >/dev/null || { acp_say missing >&2; return 127; }
  acp_path=$PATH PATH=$acp_tools
  acp_say ready >&2
  # A tmux server that the agent starts ends with it, so no one else may be using that server.
  acp_folder=/tmp/acp-session-$acp_mark
  mkdir -m 700 "$acp_folder" 2>/dev/null || acp_folder=
  [ -z "$acp_folder" ] || export TMUX_TMPDIR="${TMUX_TMPDIR:-$acp_folder}"
  {
    {
      # Shells differ in their letter for the limit on file locks, which holds the mark.
      ulimit -S -x "$acp_mark" || ulimit -S -w "$acp_mark"
      export ACP_SESSION_MARK="$acp_mark"
      # If the agent stops reading, the pump cannot see its input end. A write that fails shows it.
      while sleep 2; do acp_say beat; done 3>&- &
      acp_pump | {
        (PATH=$acp_path && exec "$@") 2>&4 >&3 3>&- 4>&-
        acp_say "exit $?"
      }
    } 4>&1 5>&- | acp_relay >&5
  } 3>&1 5>&2 2>/dev/null
}
