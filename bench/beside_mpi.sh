#!/usr/bin/env bash
# Builds all_reduce.cpp for the Open MPI or MPICH in a folder, such as one that micromamba has filled,
# and times MRC on loopback beside that MPI over TCP.
# Usage: beside_mpi.sh MPI_FOLDER BUILD_FOLDER SIZE...
set -euo pipefail
mpi=$(realpath "$1")
build=$(realpath "$2")
shift 2
here=$(dirname "$0")
program=$build/bench/all_reduce_$(basename "$mpi")

# The MPI's own folder may hold newer libraries than the system's, which only it is to load.
[[ $program -nt $here/all_reduce.cpp ]] ||
  c++ -std=c++20 -O2 -DOMPI_SKIP_MPICXX -DFMT_HEADER_ONLY -I"$here/../include" -isystem "$mpi/include" \
    "$here/all_reduce.cpp" -o "$program" "$build/libsennit.so" "$mpi/lib/libmpi.so" \
    -Wl,-rpath,"$build:$mpi/lib" -Wl,--allow-shlib-undefined

"$mpi/bin/mpiexec" --version | sed -n 1,2p
if [[ -x $mpi/bin/ompi_info ]]; then
  exec "$mpi/bin/mpiexec" --allow-run-as-root -n 2 --mca pml ob1 --mca btl tcp,self \
    --mca btl_tcp_if_include lo "$program" --sockets "$@"
fi
export MPIR_CVAR_NOLOCAL=1 MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp FI_TCP_IFACE=lo
exec "$mpi/bin/mpiexec" -n 2 -bind-to core "$program" --sockets "$@"
