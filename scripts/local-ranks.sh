#!/bin/sh
# Runs a program as MPI ranks on this machine alone, even with few cores or as root in a container.
# Usage: local-ranks.sh RANKS PROGRAM ARGUMENT...
ranks=$1
shift
# Settings of Open MPI 4 and 5, which other MPIs ignore.
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none
export OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_plm=isolated
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
export OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
exec "${MPIRUN:-mpirun}" -n "$ranks" "$@"
