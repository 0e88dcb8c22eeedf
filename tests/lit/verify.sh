# verify.sh ORIGINAL REWRITTEN OPTION...: verifies a rewrite that was made with these options.
# Options that ask for a different or an unsafe output allow findings, but no error.
original=$1 rewritten=$2 target= worst=0
shift 2
for option; do
  case $option in
    amdgcn-* | --strict-mode) target="$target $option" ;;
    *=off | trap | barrier-isfirst=always | sethalt-nop=on) worst=1 ;;
  esac
done
hotswap-rewrite "$original" $target --verify "$rewritten" -q
test $? -le $worst
