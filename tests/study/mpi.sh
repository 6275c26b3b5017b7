#!/usr/bin/env bash
# A sweep and a planner under mpirun. Arguments: the program, and mpirun if the program was built with MPI.
set -euo pipefail
sennit=$1
mpirun=${2:-}
if [[ ! $mpirun ]] || [[ ! $("$mpirun" --version) =~ Open\ ?(MPI|RTE) ]]; then
  echo "the program was not built with Open MPI"
  exit 77
fi
cd "$(mktemp -d)"
trap 'rm -rf "$PWD"' EXIT
trap 'echo "failed at line $LINENO" >&2; cat said >&2' ERR

cat >mrc.toml <<'END'
fabric = { gpus = 4, planes = 2, radix = 4, link_rate = "100Gbps" }
job = [{ kind = "permutation", size = "100kB" }]
END
sweep=("$sennit" sweep "$PWD/mrc.toml" --vary "job.0.size=10kB,20kB" --vary seed=1..4)
mpi=("$mpirun" --allow-run-as-root --oversubscribe -n 3 --mca btl "self,vader" --mca oob_tcp_if_include lo)

"${sweep[@]}" --out alone >said 2>&1
"${mpi[@]}" "${sweep[@]}" --out ranks >said 2>&1
grep -qF "Ran 8 points" said
cmp alone/results.csv ranks/results.csv

plan=("$sennit" plan fabric "$PWD/mrc.toml" --set engine=flow --within 1 --runs 12)
"${plan[@]}" --json alone.json >said 2>&1
"${mpi[@]}" "${plan[@]}" --json ranks.json >said 2>&1
cmp alone.json ranks.json

status=0
"${mpi[@]}" "${sweep[@]}" --set fabric.plnes=1 --out ranks >said 2>&1 || status=$?
[[ $status == 2 ]]
grep -qF "did you mean" said
