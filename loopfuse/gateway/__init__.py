"""The running service: RPC, hooks and the lifecycle of the channels."""
