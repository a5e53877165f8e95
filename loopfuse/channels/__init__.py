"""The built-in channel plugins. They use only what `loopfuse.sdk` offers everyone."""
