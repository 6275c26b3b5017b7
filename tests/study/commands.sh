#!/usr/bin/env bash
# The studies as a user runs them. Usage: commands.sh PROGRAM
set -euo pipefail
sennit=$1
cd "$(mktemp -d)"
trap 'rm -rf "$PWD"' EXIT
trap 'echo "failed at line $LINENO" >&2' ERR

# Checks a command's exit status, and that its output holds a text.
expect() {
  local status=0
  "${@:3}" >said 2>&1 || status=$?
  [[ $status == "$1" ]] && grep -qF -- "$2" said && return
  echo "wanted status $1 and \"$2\" of ${*:3}, but got status $status and:" >&2
  cat said >&2
  exit 1
}

cat >mrc.toml <<'END'
fabric = { gpus = 4, planes = 2, radix = 4, link_rate = "100Gbps" }
job = [{ kind = "permutation", size = "100kB" }]
END
printf 'include = ["mrc.toml"]\ntransport.kind = "roce"\n' >roce.toml

expect 0 "Prices are assumptions" "$sennit" compare mrc.toml roce.toml --json both.json
grep -qE '^  transport.kind +mrc +roce$' said
if grep -q fabric.gpus said; then exit 1; fi
grep -q '"cheapest"' both.json
expect 2 "name two scenarios" "$sennit" compare mrc.toml
expect 2 "also an input" "$sennit" compare mrc.toml roce.toml --json roce.toml
expect 3 UNFINISHED "$sennit" compare mrc.toml --vary time_limit=1ns,1s
grep -qF "Only 1s finishes." said
expect 3 REFUSED "$sennit" compare mrc.toml --vary fabric.planes=9,1,2 --report refused.html
grep -qF "Ruled out: planes=9 (refused)." said
expect 2 absent.toml "$sennit" compare mrc.toml absent.toml
printf 'include = ["mrc.toml"]\nfault = [{ kind = "slow", target = "gpu0", rate = "1Gbps" }]\n' >slow.toml
expect 0 "With its fault, slow takes" "$sennit" compare mrc.toml slow.toml
if grep -q "for the least" said; then exit 1; fi

# Only the write-off differs, and it goes as one over the years.
priced=("$sennit" compare mrc.toml --set prices.usd_per_kwh=0)
expect 0 "years=4 does the work for the least, 50% less than years=2." "${priced[@]}" --vary prices.years=1,2,4
grep -A1 ^Ranked said | grep -qE "^years=4 +prices.years=4.* -75%$"
expect 0 "#2 and #3 do the work for the least, 75% less than #1." "${priced[@]}" --vary prices.years=1,4,4
expect 0 "#1, #2 and 2 others do the work for the same cost." "${priced[@]}" --vary prices.years=4,4,4,4
grep -qF "prices.gpu: \$35,000" said

expect 0 Young-Daly "$sennit" goodput mrc.toml --set failures.days=1 --json month.json
grep -q '"best_interval_s"' month.json
expect 2 'did you mean "per_year"' "$sennit" run mrc.toml --set failures.gpu.per_yaer=1

sweep=("$sennit" sweep "$PWD/mrc.toml" --vary "job.0.size=10kB,20kB" --vary seed=1..4)
expect 0 "all 8 points" "${sweep[@]}" --out alone
if grep -q "job 0" said; then exit 1; fi
expect 0 "4 of 8 points" "${sweep[@]}" --out shards --shard 2/2
expect 0 "Ran 4 points" "${sweep[@]}" --out shards --shard 1/2
cmp alone/results.csv shards/results.csv
expect 2 "write I/N" "${sweep[@]}" --out shards --shard 3/2
expect 2 "choose another name" "${sweep[@]}" --out alone --json alone/results.csv
expect 3 bad-input "${sweep[@]}" --vary fabric.planes=1,9 --out some-bad
expect 0 "8 points (misses an SLA)" "${sweep[@]}" --vary job.0.sla.deadline=1ns,1s --out some-late
expect 0 "job 1" "$sennit" sweep mrc.toml --vary seed=1,2 --out jobs \
  --set 'job=[{kind="permutation",size="10kB"},{kind="incast",size="10kB"}]'

if ldd "$sennit" | grep libmpi; then exit 1; fi
cp "$sennit" without-plugin
expect 1 "without MPI" env OMPI_COMM_WORLD_SIZE=2 ./without-plugin "${sweep[@]:1}" --out none

cat >train.toml <<'END'
fabric = { gpus = 16, radix = 8, link_rate = "100Gbps" }
node = { gpu = "h100", gpus = 2 }
[[job]]
kind = "training"
model = { layers = 4, hidden = 1024, heads = 8, ffn = 4096, vocabulary = 8192 }
sequence = 2048
global_batch = 16
END
layout=("$sennit" plan layout train.toml --runs 2)
expect 0 "The fastest layout" "${layout[@]}" --export torchtitan --out titan.toml
grep -qxF "[parallelism]" titan.toml
# Standard output holds the arguments alone, so that a shell can take them.
"${layout[@]}" --export megatron >arguments 2>said
if grep -qv '^--' arguments; then exit 1; fi
expect 2 "also an input" "${layout[@]}" --export megatron --out train.toml
expect 2 "add --export" "${layout[@]}" --out titan.toml
expect 3 "No layout fits in memory" "${layout[@]}" --set node.memory=1GB
expect 0 "The cheapest fabric" "$sennit" plan fabric train.toml --runs 8 --within 50% --judge tidy
expect 2 "is not a share" "$sennit" plan fabric train.toml --within 2
