"""The guard's rules. They read no clock and do no I/O: state, facts and time go in, a verdict comes out."""
