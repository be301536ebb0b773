"""A real MPI program, whose ranks read a staged input and write outputs on their own nodes."""

import pytest
from support.nodes import THREE, names

PROGRAM = r"""
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    int rank, number, sum;
    char path[4096];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    FILE *input = fopen(getenv("NUMBER"), "r");
    if (!input || fscanf(input, "%d", &number) != 1)
        MPI_Abort(MPI_COMM_WORLD, 1);
    MPI_Allreduce(&number, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    snprintf(path, sizeof(path), "%s/out/%d", getenv("STAGE_DIR"), rank);
    FILE *output = fopen(path, "w");
    fprintf(output, "%d", sum);
    fclose(output);
    return MPI_Finalize();
}
"""


@pytest.mark.parametrize("launcher", ["srun --mpi=pmi2", "mpirun.mpich"])
def test_every_rank_reads_the_input_and_every_node_delivers(slurm, user, fake, launcher):
    user.write("sum.c", PROGRAM)
    assert user.run("mpicc.mpich", "-o", "sum", "sum.c").returncode == 0
    fake.put("in/number", "7")
    user.env["UCX_TLS"] = "self,sm"  # Over TCP, MPICH 4.0 sometimes hangs in MPI_Finalize.
    slurm.run(THREE, "--ntasks-per-node=2", "--stage-in=s3://bucket/in/",
              "--stage-out=out/,to=s3://bucket/out/%N/",
              script=f'export NUMBER="$STAGE_DIR/in/number"; {launcher} ./sum')
    assert fake.contents("out/") == {f"{names(slurm)[rank // 2]}/{rank}": b"42"
                                     for rank in range(6)}
    assert len(fake.requests("ListObjectsV2")) == len(fake.requests("GetObject")) == 1
