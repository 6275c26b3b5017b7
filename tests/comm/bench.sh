#!/usr/bin/env bash
# Drives `sennit bench` as a user would. Usage: bench.sh PROGRAM
set -euo pipefail
program=$1

# The command fails if any element is wrong; awk checks that it printed every row and column.
expect_rows() {
  local rows=$1
  shift
  "$program" bench "$@" -n 2 -w 1 |
    awk -v rows="$rows" '!/^#/ && NF == 13 && $9 == "0" && $13 == "0" { --rows } END { exit rows != 0 }'
}

expect_refusal() {
  local message=$1 status=0 output
  shift
  output=$("$program" bench "$@" 2>&1) || status=$?
  [[ $status == 2 && $output == *"$message"* ]] || { echo "$*: exit $status: $output" && false; }
}

for operation in all_reduce reduce-scatter all-gather alltoall broadcast reduce gather scatter; do
  expect_rows 4 "$operation" --ranks 3 -b 8 -e 256K -f 32
done
expect_rows 50 all-reduce --ranks 5 -b 1000 -e 1000 -d all -o all
expect_rows 6 scatter --ranks 3 -b 0 -e 64K -i 64K -r all -m 3 --buffers shared
expect_rows 2 all-reduce -b 32K -e 64K --precision fp8 -d bfloat16 -a 3 -z 0
expect_rows 1 all-reduce --ranks 1 -e 8 --algorithm ring
for algorithm in ring halving-doubling tree direct pairwise hierarchical; do
  expect_rows 2 reduce-scatter --ranks 3 -b 1K -e 256K -f 256 -o avg --algorithm "$algorithm"
done
[[ $("$program" bench all-reduce -e 8 --json -) == '{'*'"wrong": 0'*'}' ]]

export SENNIT_TIMEOUT=30s
launched=(env WORLD_SIZE=2 "SENNIT_ROOT=@sennit-bench-test-$$")
"${launched[@]}" RANK=1 "$program" bench all-gather -e 64 &
[[ $("${launched[@]}" RANK=0 "$program" bench all-gather -e 64) == *'nRanks 2'*': 0 OK'* ]]
wait $!

[[ $("$program" bench all-reduce -e 8 -d bf16 -o mean) == *bfloat16*avg* ]]
expect_refusal 'did you mean "all-reduce"' all-reduec
expect_refusal 'above the largest' all-reduce -b 2M -e 1M
expect_refusal '-e "big"' all-reduce -e big
expect_refusal 'from 0 to 1' broadcast -r 2
expect_refusal 'only the simulator has' all-reduce --algorithm in-switch
expect_refusal 'has no tree algorithm' all-to-all --algorithm tree
expect_refusal 'FP8 is for' broadcast --precision fp8
expect_refusal 'more than this machine has' all-reduce -e 1024G --ranks 64
SENNIT_TRANSPORT=tcp expect_refusal 'write auto, shm or mrc' all-reduce

export SENNIT_TRANSPORT=mrc
expect_rows 2 broadcast --ranks 4 -b 64K -e 8M -f 128 -r 2
[[ $("$program" bench all-reduce -e 8) == *'rtt (us)'*' lo '* ]]
[[ $("$program" bench all-reduce -e 8 --json -) == *'"paths"'*'"round_trip_s"'* ]]
SENNIT_INTERFACES=l0 expect_refusal 'names l0, which this host lacks' all-reduce
SENNIT_FABRIC_MAP=/nowhere expect_refusal '/nowhere' all-reduce
