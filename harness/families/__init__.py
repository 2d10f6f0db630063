"""The built-in families. Each defines its data class, prior keys, examples, mistakes and simulator."""
