"""The launchers. Each is a module with `build(request) -> Process`, which gives the command that starts this node."""

# `none` and `ranks` need no other program.
LAUNCHERS = {
    "none": "",
    "torchrun": "torchrun",
    "deepspeed": "deepspeed",
    "deepspeed-ssh": "deepspeed_ssh",
    "mpirun": "mpirun",
    "paddle": "paddle",
    "msrun": "msrun",
    "oneflow": "oneflow",
    "ranks": "",
}
# These run on node 0 alone, and reach the other nodes over ssh.
SSH_LAUNCHERS = ("deepspeed-ssh", "mpirun")
