#!/bin/sh
# Compares two outputs of scripts/describe_abi.py. Usage: abi.sh BASELINE CURRENT
baseline=$1 current=$2
[ -f "$baseline" ] || { echo "FAILED: $baseline is missing; run \`make abi-baseline\`" && exit 1; }
status=0
if lost=$(grep -vxFf "$current" "$baseline"); then
    echo "FAILED: programs that are already built rely on these, which were changed or removed:"
    echo "$lost" | sed 's/^/  - /'
    status=1
fi
if added=$(grep -vxFf "$baseline" "$current"); then
    echo "FAILED: these are new. If they are meant to be permanent, run \`make abi-baseline\`:"
    echo "$added" | sed 's/^/  + /'
    status=1
fi
[ $status != 0 ] || echo "abi: all $(wc -l <"$baseline") lines of $baseline hold"
exit $status
