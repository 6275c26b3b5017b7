#!/usr/bin/env bash
# Runs beside_gloo.py on two hosts made of private network namespaces: over a veth pair with an MTU of
# 1,500, or over a round trip of 50 ms that loses this share of the packets.
# Usage: beside_gloo.sh PYTHON [PATH_OF_DELAY_LINE LOSS]
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
[[ -n ${IN_NAMESPACES:-} ]] || IN_NAMESPACES=1 exec unshare -Urnm "$0" "$@"
python=$1

mount -t tmpfs none /run
if (($# > 1)); then
  "$2" 25 "$3" &
  timeout 5 sh -c 'until ip link show far1 >/dev/null 2>&1; do sleep 0.05; done'
  part=distance
else
  ip link add far0 type veth peer name far1
  part=cost
fi
for host in 0 1; do
  ip netns add h$host
  ip link set far$host netns h$host name p0 mtu 1500 txqueuelen 20000
  ip -n h$host link set lo up
  ip -n h$host address add 10.0.0.$((host + 1))/24 dev p0
  ip -n h$host link set p0 up
  ip -n h$host route replace 10.0.0.0/24 dev p0 congctl cubic
done

export WORLD_SIZE=2 MASTER_ADDR=10.0.0.1 MASTER_PORT=29500 OMP_NUM_THREADS=1
export GLOO_SOCKET_IFNAME=p0 TORCH_CPP_LOG_LEVEL=ERROR
run_rank() {
  RANK=$1 ip netns exec "h$1" timeout 300 "$python" "$(dirname "$0")/beside_gloo.py" $part
}
run_rank 1 &
run_rank 0
wait $!
